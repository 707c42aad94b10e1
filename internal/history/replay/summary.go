package replay

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
)

// mostDifferences is how many differences a summary spells out.
const mostDifferences = 20

// Counts start the JSON of a replay, a plan and a simulation.
type Counts struct {
	Tasks           int64   `json:"tasks"`
	Succeeded       int64   `json:"succeeded"`
	Failed          int64   `json:"failed"`
	Cancelled       int64   `json:"cancelled"`
	Batches         int     `json:"batches"`
	MakespanSeconds float64 `json:"makespan_s"`
}

// Summary is how a replay has ended. The recorded figures are of the tasks that ran again.
type Summary struct {
	Counts
	// These two are nil for a record with no outcomes.
	RecordedMakespanSeconds *float64 `json:"recorded_makespan_s"`
	Different               *int     `json:"different"`
	Workspace               string   `json:"workspace"`

	work, recordedWork time.Duration
	differences        []string
}

func summarise(outcomes []*Outcome) Summary {
	s := Summary{Counts: Counts{Batches: len(outcomes)}}
	different := 0
	var spans, recordedSpans []record.Span
	for _, o := range outcomes {
		s.Tasks += o.Counts.Tasks
		s.Succeeded += o.Counts.Succeeded
		s.Failed += o.Counts.Failed
		s.Cancelled += o.Counts.Cancelled
		s.work += o.replayed.work
		s.recordedWork += o.recorded.work
		s.differences = append(s.differences, o.differences...)
		different += o.different
		if o.replayed.ran {
			spans = append(spans, o.replayed.span)
		}
		if o.recorded.ran {
			recordedSpans = append(recordedSpans, o.recorded.span)
		}
	}
	s.MakespanSeconds = record.Makespan(spans).Seconds()
	if len(outcomes) > 0 && outcomes[0].hasOutcomes {
		s.RecordedMakespanSeconds = new(record.Makespan(recordedSpans).Seconds())
		s.Different = &different
	}
	return s
}

func formatSeconds(seconds float64) string {
	return units.FormatTime(time.Duration(seconds * float64(time.Second)))
}

// Batches writes "1 batch" or "2 batches".
func Batches(n int) string { return strings.Replace(text.Count(n, "batch"), "batchs", "batches", 1) }

// String is for people.
func (s Summary) String() string {
	counts := fmt.Sprintf("%s in %s: %s succeeded, %s failed, %s cancelled",
		text.Count(s.Tasks, "task"), Batches(s.Batches),
		text.Number(s.Succeeded), text.Number(s.Failed), text.Number(s.Cancelled))
	makespan := "makespan " + formatSeconds(s.MakespanSeconds)
	if s.Different == nil {
		return counts + "\n" + makespan + "; the record has no outcomes or times to compare with"
	}
	lines := []string{counts, makespan + ", recorded " + formatSeconds(*s.RecordedMakespanSeconds)}
	if s.recordedWork > 0 {
		lines = append(lines, fmt.Sprintf("tasks took %s in all, %.2f times the recorded %s",
			units.FormatTime(s.work), s.work.Seconds()/s.recordedWork.Seconds(), units.FormatTime(s.recordedWork)))
	}
	if *s.Different == 0 {
		return strings.Join(append(lines, "every outcome is as recorded"), "\n")
	}
	lines = append(lines, fmt.Sprintf("%s ended differently:", text.Count(*s.Different, "task")))
	for _, difference := range s.differences[:min(len(s.differences), mostDifferences)] {
		lines = append(lines, "  "+difference)
	}
	if more := *s.Different - mostDifferences; more > 0 {
		lines = append(lines, "  and "+text.Number(more)+" more")
	}
	return strings.Join(lines, "\n")
}
