package core

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	waiting   = pb.TaskState_TASK_STATE_WAITING
	running   = pb.TaskState_TASK_STATE_RUNNING
	succeeded = pb.TaskState_TASK_STATE_SUCCEEDED
	failed    = pb.TaskState_TASK_STATE_FAILED
	cancelled = pb.TaskState_TASK_STATE_CANCELLED
)

// counts has the number of tasks in each state. A task that is queued on a node still waits.
type counts [cancelled + 1]int64

func (n *counts) unfinished() int64 { return n[waiting] + n[running] }

func (n *counts) hasAny(states []pb.TaskState) bool {
	for state, count := range n {
		if count > 0 && slices.Contains(states, pb.TaskState(state)) {
			return true
		}
	}
	return false
}

func (n *counts) state() pb.TaskState {
	switch {
	case n[running] > 0:
		return running
	case n[waiting] > 0:
		return waiting
	case n[failed] > 0:
		return failed
	case n[cancelled] > 0:
		return cancelled
	}
	return succeeded
}

// endedBadly means that what depends on these tasks cannot run.
func (n *counts) endedBadly() bool { return n.unfinished() == 0 && n.state() != succeeded }

type job struct {
	id     uint32
	spec   *pb.JobSpec
	layout *spec.Layout
	groups []*group
	tasks  counts
	ledger ledger
	// held is how many of its tasks nodes have, queued or running.
	held  int
	gangs map[uint32]*placedGang
	// briefed nodes have been sent its context.
	briefed []*node
	// parent is the job whose task submitted it, or 0.
	parent   uint32
	children []*job
	// cluster is nil for any other job.
	cluster *cluster
	// blockers is how many of the jobs in after have yet to succeed.
	after, dependents []*job
	blockers          int
	// awaits has the numbers of those in after, and of those that had succeeded already.
	awaits            []uint32
	cancellations     []cancellation
	userCancellations []userCancellation
	// droppingOutput has the tasks that were cancelled on a full disk.
	droppingOutput ranges.Set
	collection     collection
	forgotten      bool
	// overran is set once a task has been interrupted after using nearly all of a node's time.
	overran bool

	submitted, started, finished int64
	// firstFinished stays as it is after a retry.
	firstFinished int64
	// Its output lies between these positions of the log.
	outputStart, outputEnd int64
	writers                writers

	// own marks the work of a temporary server.
	own   bool
	lanes []*lane
}

type group struct {
	job   *job
	spec  *pb.Group
	span  ranges.Span
	class *class
	tasks counts
	// unplaced tasks wait, and are on no node.
	unplaced          ranges.Set
	held              int
	after, dependents []*group
	blockers          int

	inLane bool
	// These are as in package spec.
	collects, collectsLive bool
	// earlierMilliCPUs are what its tasks needed before each resume that changed that.
	earlierMilliCPUs []int64
	// failures counts the tasks that this server has seen fail.
	failures int
}

func (g *group) describe(c *Core, described *pb.Group) {
	task := described.Template
	if spec.Collects(task) {
		spec.UnmarkNodeFiles(task)
	}
	g.spec, g.class, g.collects, g.collectsLive = described, c.classOf(task), spec.Collects(task), spec.CollectsLive(task)
}

func (g *group) unplacedCount() int { return int(g.tasks.unfinished()) - g.held }

func (j *job) groupOf(slot uint32) *group { return j.groups[j.layout.Group(slot)] }

func (j *job) state() pb.TaskState {
	if j.cluster != nil && j.tasks.unfinished() == 0 {
		return j.cluster.outcome()
	}
	return j.tasks.state()
}

func (j *job) endedBadly() bool { return j.tasks.unfinished() == 0 && j.state() != succeeded }

func (j *job) all() ranges.Span { return ranges.Span{End: j.layout.Size()} }

// parts cuts a set of slots at the borders between groups.
func (j *job) parts(slots ranges.Set) iter.Seq2[*group, ranges.Span] {
	return func(yield func(*group, ranges.Span) bool) {
		for _, span := range slots {
			for span.Start < min(span.End, j.layout.Size()) {
				g := j.groupOf(span.Start)
				part := ranges.Span{Start: span.Start, End: min(span.End, g.span.End)}
				if !yield(g, part) {
					return
				}
				span.Start = part.End
			}
		}
	}
}

func (j *job) stateOf(slot uint32) pb.TaskState {
	if state := j.ledger.peek(slot).state; state != 0 {
		return pb.TaskState(state)
	}
	if j.groupOf(slot).unplaced.Contains(slot) {
		return waiting
	}
	return cancelled
}

func (j *job) cancelReason(slot uint32) string {
	for _, cancellation := range slices.Backward(j.cancellations) {
		if cancellation.slots.Contains(slot) {
			return cancellation.reason
		}
	}
	return ""
}

// move changes the state of n tasks of a group, and follows what that finishes.
func (c *Core) move(g *group, n int, from, to pb.TaskState, when int64) {
	if n == 0 || from == to {
		return
	}
	j := g.job
	for _, tasks := range [...]*counts{&g.tasks, &j.tasks, &c.tasks} {
		tasks[from] -= int64(n)
		tasks[to] += int64(n)
	}
	if j.finished = 0; g.tasks.unfinished() == 0 {
		c.groupFinished(g)
	}
	if j.tasks.unfinished() == 0 {
		j.finished, j.firstFinished = when, cmp.Or(j.firstFinished, when)
		c.jobFinished(j)
	}
}

// Nothing undoes a success, so each dependency stops blocking exactly once.
func (c *Core) groupFinished(g *group) {
	if g.tasks.state() == succeeded {
		for _, dependent := range g.dependents {
			dependent.blockers--
			c.offer(dependent)
		}
	} else if c.serving && len(g.dependents) > 0 {
		c.doomedGroups = append(c.doomedGroups, g)
	}
}

func (c *Core) jobFinished(j *job) {
	if j.collection.unwritten != nil {
		c.toCollect[j] = true
	}
	if j.state() == succeeded {
		for _, dependent := range j.dependents {
			dependent.blockers--
			c.offerJob(dependent)
		}
	} else if c.serving {
		c.doomedJobs = append(c.doomedJobs, j)
	}
}
