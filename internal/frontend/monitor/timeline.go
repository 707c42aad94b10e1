package monitor

import (
	"fmt"
	"math"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// timeline is drawn by static/timeline.js. Times are in milliseconds.
type timeline struct {
	Job   int     `json:"job"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
	Lanes []lane  `json:"lanes"`
}

// A lane is a node, or several. It has a bar for each attempt or, in a large job, a count for each column.
type lane struct {
	Name string `json:"name"`
	Node uint32 `json:"node"`
	// A bar is a task's index, its start and end, and its state.
	Bars    [][]any   `json:"bars"`
	Running []float64 `json:"running"`
	Failed  []uint32  `json:"failed"`
}

// newTimeline returns nil if nothing has run.
func newTimeline(job int, t *pb.Timeline) *timeline {
	if len(t.GetLanes()) == 0 {
		return nil
	}
	// This gives milliseconds, to a tenth.
	at := func(nanoseconds int64) float64 { return math.Round(float64(nanoseconds)/1e5) / 10 }
	drawn := &timeline{Job: job, Start: at(t.Start), End: at(t.End)}
	for _, l := range t.Lanes {
		converted := lane{Name: l.First, Node: l.Node, Failed: l.Failed}
		if l.Nodes > 1 {
			converted.Name += fmt.Sprintf(" +%d", l.Nodes-1)
		}
		for _, bar := range l.Bars {
			state := strings.ToLower(strings.TrimPrefix(bar.State.String(), "TASK_STATE_"))
			converted.Bars = append(converted.Bars, []any{fmt.Sprint(bar.Index), at(bar.Start), at(bar.End), state})
		}
		for _, running := range l.Running {
			converted.Running = append(converted.Running, rounded(float64(running)))
		}
		drawn.Lanes = append(drawn.Lanes, converted)
	}
	return drawn
}
