package slurm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// onlyUnfinished is for a query's EndedFrom.
const onlyUnfinished = math.MaxInt64

// A state has Slurm's word, and its short form.
type state struct{ name, code string }

var (
	pending     = state{"PENDING", "PD"}
	running     = state{"RUNNING", "R"}
	completing  = state{"COMPLETING", "CG"}
	completed   = state{"COMPLETED", "CD"}
	failed      = state{"FAILED", "F"}
	cancelled   = state{"CANCELLED", "CA"}
	timedOut    = state{"TIMEOUT", "TO"}
	outOfMemory = state{"OUT_OF_MEMORY", "OOM"}
	nodeFailed  = state{"NODE_FAIL", "NF"}

	// states also has those that no job comes to, and that scripts ask for.
	states = []state{
		pending, running, completing, completed, failed, cancelled, timedOut, outOfMemory, nodeFailed,
		{"BOOT_FAIL", "BF"}, {"CONFIGURING", "CF"}, {"DEADLINE", "DL"}, {"PREEMPTED", "PR"}, {"REQUEUED", "RQ"},
		{"REQUEUE_HOLD", "RH"}, {"RESIZING", "RS"}, {"REVOKED", "RV"}, {"SPECIAL_EXIT", "SE"}, {"STOPPED", "ST"},
		{"SUSPENDED", "S"},
	}
)

func (s state) hasEnded() bool  { return s != pending && s != running && s != completing }
func (s state) isFailure() bool { return s.hasEnded() && s != completed && s != cancelled }

func parseStates(names []string) (wanted []state, _ error) {
	for _, name := range names {
		name = strings.ToUpper(name)
		i := slices.IndexFunc(states, func(s state) bool { return s.name == name || s.code == name })
		switch {
		case name == "ALL":
			wanted = append(wanted, states...)
		case i < 0:
			return nil, fmt.Errorf("%q is no state of a job", name)
		default:
			wanted = append(wanted, states[i])
		}
	}
	return wanted, nil
}

func stateOf(task *pb.Task) state {
	switch task.State {
	case pb.TaskState_TASK_STATE_RUNNING:
		return running
	case pb.TaskState_TASK_STATE_SUCCEEDED:
		return completed
	case pb.TaskState_TASK_STATE_CANCELLED:
		return cancelled
	}
	switch task.Attempts[len(task.Attempts)-1].Outcome {
	case pb.Outcome_OUTCOME_TIMED_OUT, pb.Outcome_OUTCOME_OUTLASTED:
		return timedOut
	case pb.Outcome_OUTCOME_OUT_OF_MEMORY:
		return outOfMemory
	case pb.Outcome_OUTCOME_LOST, pb.Outcome_OUTCOME_EVICTED:
		return nodeFailed
	}
	return failed
}

// A row is one task that has begun, or some of one job that have not.
type row struct {
	*pb.ScriptJob
	state state
	slots ranges.Set
	// indices are written as in an array's option. They are "" for a job that is none.
	indices string
	// attempt is nil if it has not begun.
	attempt *pb.Attempt
	// isStep is set for the row that sacct adds for the script itself.
	isStep bool
}

// rows lists the jobs that a query finds. Unless isExpanded is set, an array's tasks that have not begun share a row.
func (c *Call) rows(ctx context.Context, query *pb.ScriptQuery, isExpanded bool) ([]row, error) {
	// A job that asks at once may be quicker than its node's word that it has started.
	const mostTries, pause = 100, 20 * time.Millisecond
	own := c.Folder.Job()
	for tries := 1; ; tries++ {
		jobs, err := c.Client.Scripts(ctx, query)
		var rows []row
		for _, job := range jobs {
			rows = appendRows(rows, job, isExpanded)
		}
		isOwnAndPending := func(r row) bool { return r.state == pending && r.has(own.ID) }
		if own == nil || tries == mostTries || !slices.ContainsFunc(rows, isOwnAndPending) {
			return rows, err
		}
		time.Sleep(pause)
	}
}

func appendRows(rows []row, job *pb.ScriptJob, isExpanded bool) []row {
	layout := spec.NewLayout(&pb.JobSpec{Groups: []*pb.Group{{Array: job.Array}}})
	add := func(s state, slots ranges.Set, attempt *pb.Attempt) {
		r := row{ScriptJob: job, state: s, slots: slots, attempt: attempt}
		if job.Script.IsArray {
			var array []*pb.IndexRange
			for slot := range slots.All() {
				array = spec.AppendIndex(array, layout.Index(slot))
			}
			r.indices = spec.FormatArray(array)
		}
		rows = append(rows, r)
	}
	ending := ranges.From(job.Ending)
	for _, task := range job.Tasks {
		s := stateOf(task)
		if ending.Contains(task.Slot) {
			s = completing
		}
		add(s, ranges.Set{ranges.One(task.Slot)}, task.Attempts[len(task.Attempts)-1])
	}
	addUnbegun := func(s state, slots ranges.Set) {
		if !isExpanded && len(slots) > 0 {
			add(s, slots, nil)
			return
		}
		for slot := range slots.All() {
			add(s, ranges.Set{ranges.One(slot)}, nil)
		}
	}
	addUnbegun(cancelled, ranges.From(job.Withdrawn))
	addUnbegun(pending, ranges.From(job.Waiting))
	return rows
}

// has reports whether a task's own id is among the row's.
func (r *row) has(id uint32) bool {
	if !r.Script.IsArray {
		return id == r.Script.Id
	}
	return id > r.Script.Id && r.slots.Contains(id-r.Script.Id-1)
}

// rawID is that of a task itself, and for several that of their array.
func (r *row) rawID() uint32 {
	if !r.Script.IsArray || r.slots.Len() > 1 {
		return r.Script.Id
	}
	return r.Script.Id + 1 + r.slots[0].Start
}

// indexList has the limit of an array too, if it is of several tasks.
func (r *row) indexList() string {
	if r.slots.Len() > 1 && r.MaxRunning > 0 {
		return fmt.Sprint(r.indices, "%", r.MaxRunning)
	}
	return r.indices
}

func (r *row) id() string {
	switch {
	case !r.Script.IsArray:
		return fmt.Sprint(r.Script.Id)
	case r.slots.Len() == 1:
		return fmt.Sprint(r.Script.Id, "_", r.indices)
	}
	return fmt.Sprintf("%d_[%s]", r.Script.Id, r.indexList())
}

// exitCode has one of its two results at 0.
func (r *row) exitCode() (code, signal int) {
	// This is how Slurm writes a kill for memory.
	const outOfMemorySignal = 125
	code = int(r.attempt.GetExitCode())
	wasStopped := r.state == timedOut || r.state == cancelled
	switch {
	case r.state == outOfMemory:
		return 0, outOfMemorySignal
	case wasStopped && !r.isStep:
		return 0, 0
	case code > 128 && (wasStopped || r.attempt.GetOutcome() == pb.Outcome_OUTCOME_SIGNALED):
		return 0, code - 128
	case code == 0 && r.state.isFailure():
		return 1, 0
	}
	return code, 0
}

func (r *row) ended() int64 {
	if !r.state.hasEnded() {
		return 0
	}
	return cmp.Or(r.attempt.GetFinished(), r.Job.Finished)
}

func (r *row) elapsed() time.Duration {
	if r.attempt.GetStarted() == 0 {
		return 0
	}
	return time.Duration(max(0, cmp.Or(r.ended(), time.Now().UnixNano())-r.attempt.Started))
}

func (r *row) nodeList() string {
	return cmp.Or(strings.Join(r.attempt.GetNodes(), ","), r.attempt.GetNode())
}

func (r *row) reason() string {
	switch {
	case r.state == failed:
		return "NonZeroExitCode"
	case r.state == timedOut:
		return "TimeLimit"
	case r.state == outOfMemory:
		return "OutOfMemory"
	case r.state != pending:
		return "None"
	case r.Blocked:
		return "Dependency"
	case r.MaxRunning > 0 && r.Job.Tasks.Running >= int64(r.MaxRunning):
		return "JobArrayTaskLimit"
	}
	return "Resources"
}

// A filter has the options by which several commands choose jobs. Each is empty if it does not matter.
type filter struct {
	names, users, partitions, accounts, nodes []string
	states                                    []state
}

func (f *filter) query(ids []string) (*pb.ScriptQuery, error) {
	targets, err := parseIDs(ids)
	return &pb.ScriptQuery{Targets: targets, Names: view.All(f.names, text.Valid)}, err
}

func (f *filter) apply(rows []row) []row {
	allows := func(wanted []string, values ...string) bool {
		return len(wanted) == 0 || slices.ContainsFunc(values, func(v string) bool { return slices.Contains(wanted, v) })
	}
	if !allows(f.users, batch.UserName(), fmt.Sprint(os.Getuid())) {
		return nil
	}
	return slices.DeleteFunc(rows, func(r row) bool {
		s := r.Script
		return !allows(f.names, string(s.Name)) || !allows(f.accounts, string(s.Account)) ||
			!allows(f.partitions, splitList(string(s.Partition))...) || !allows(f.nodes, splitList(r.nodeList())...) ||
			len(f.states) > 0 && !slices.Contains(f.states, r.state)
	})
}
