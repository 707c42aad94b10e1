package view

import (
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// End is a task that has succeeded, failed or been cancelled.
type End struct {
	Task
	// Outcome is a word for how it ended, such as "exited", "timed_out", "out_of_memory" or "cancelled".
	Outcome string `json:"outcome"`
	// Tasks that were cancelled together, on no node, come as one End: the job's Count tasks from Index to LastIndex.
	Count     int64 `json:"count"`
	LastIndex int64 `json:"last_index"`
	// Cursor leaves out this end, and all before it.
	Cursor string `json:"cursor"`
}

// EndOf decodes one.
func EndOf(e *pb.End) End {
	outcome := strings.ToLower(strings.TrimPrefix(e.Outcome.String(), "OUTCOME_"))
	return End{Task: TaskOf(e.Task), Outcome: outcome, Count: e.Count, LastIndex: e.LastIndex, Cursor: e.Cursor}
}
