package core

import (
	"cmp"
	"iter"
	"time"

	"github.com/muster-hpc/muster/internal/core/memory"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

type job struct {
	id uint32
	// request is the one that submitted it.
	request string
	spec    *pb.JobSpec
	layout  *spec.Layout
	groups  []*group
	tasks   counts
	ledger  ledger
	// held is how many of its tasks are queued, running or writing.
	held  int
	gangs map[uint32]*placedGang
	// environments are all that it has had, and namesake is the job that had its name before it, or nil.
	environments []*spec.Environment
	namesake     *job
	// reopenings are for the log of ends.
	reopenings []reopening
	// cluster is nil for any other job.
	cluster *cluster

	// parent is the job whose task submitted it, or 0.
	parent   uint32
	children []*job
	// awaits has the numbers that --after named. after has those jobs, and blockers is how many have not succeeded.
	awaits            []uint32
	after, dependents []*job
	blockers          int
	// These have the numbers that --after-each and --after-any named. awaitedEnds is how many of the latter have
	// unfinished tasks, and followers are the jobs that name this one so.
	awaitsEach, awaitsAny []uint32
	awaitedEnds           int
	followers             []*job

	// outdated has the tasks that began before work of an earlier job, which they come after, was run again.
	outdated ranges.Set
	// overwritten has the tasks whose results a job that has been forgotten made anew.
	overwritten ranges.Set
	// amendments has what retries have changed and still holds, oldest first.
	amendments []PastAmendment
	inheritance
	hook hook

	userCancellations []userCancellation
	// droppingOutput has the tasks that were cancelled on a full disk.
	droppingOutput ranges.Set
	isForgotten    bool
	// hasOverrun is set once a task has been interrupted after using nearly all of a node's time.
	hasOverrun bool

	submitted, started, finished int64
	// firstFinished stays as it is after a retry.
	firstFinished int64

	// Its output lies between these positions of the log.
	outputStart, outputEnd int64
	writers                writers
	collection             collection

	// times is nil until a task has succeeded.
	times *times
	rate  *rate

	// The rest is not stored. isOwn marks the work of a temporary server.
	isOwn            bool
	queues           []*jobQueue
	queueOfClass     map[*class]*jobQueue
	standing         sched.Job
	nodesWithContext []*node
}

// A group is the tasks of a job that share a template: an array, or one task of a job file.
type group struct {
	job   *job
	spec  *pb.Group
	span  ranges.Span
	tasks counts
	// demands only grow, as records have their numbers. variety is nil while there is one.
	demands []*demand
	variety *variety
	// unplaced tasks wait, and are on no node.
	unplaced      ranges.Set
	cancellations []cancellation
	// held and blockers are as in a job.
	held              int
	after, dependents []*group
	blockers          int
	// awaitedEnds and followers are as in a job too.
	awaitedEnds int
	followers   []*group
	// links lead to later groups, item by item, and inLinks to this one.
	links, inLinks []*itemLink
	// These are as in package spec.
	collects, collectsLive bool
	// times is nil until a task of an array has succeeded.
	times  *times
	rate   *rate
	effort effort

	// The rest is not stored. path is as in sched.Next, and 0 until it is needed.
	path time.Duration
	// memory is nil until --mem auto has needed it.
	memory *memory.Use
	// failures counts the tasks that this server has seen fail.
	failures int
}

func (g *group) setSpec(described *pb.Group) {
	if spec.Collects(described.Template) {
		spec.UnmarkNodeFiles(described.Template)
	}
	g.spec = described
	g.collects = spec.Collects(described.Template)
	g.collectsLive = spec.CollectsLive(described.Template)
}

func (g *group) unplacedCount() int { return int(g.tasks.unfinished()) - g.held }

// hasSignal is true of tasks that have asked to be warned before an eviction, and go on from pilot to pilot.
func (g *group) hasSignal() bool { return g.spec.Template.Warning != nil }

// endedWithoutSuccess means that what depends on it cannot run.
func (g *group) endedWithoutSuccess() bool {
	return g.tasks.areFinished() && g.tasks.state() != succeeded
}

func (j *job) endedWithoutSuccess() bool { return j.tasks.areFinished() && j.state() != succeeded }

func (j *job) state() pb.TaskState {
	if j.cluster != nil && j.tasks.areFinished() {
		return j.cluster.outcome()
	}
	return j.tasks.state()
}

func (j *job) groupOf(slot uint32) *group { return j.groups[j.layout.Group(slot)] }

func (j *job) span() ranges.Span { return ranges.Span{End: j.layout.Size()} }

func (j *job) allSlots() ranges.Set { return ranges.Set{j.span()} }

// byGroup cuts a set of slots at the borders between groups.
func (j *job) byGroup(slots ranges.Set) iter.Seq2[*group, ranges.Span] {
	return func(yield func(*group, ranges.Span) bool) {
		for _, span := range slots {
			for span.Start < min(span.End, j.layout.Size()) {
				g := j.groupOf(span.Start)
				piece := ranges.Span{Start: span.Start, End: min(span.End, g.span.End)}
				if !yield(g, piece) {
					return
				}
				span.Start = piece.End
			}
		}
	}
}

func (c *Core) addToCounts(g *group, state pb.TaskState, count int) {
	g.tasks[state] += int64(count)
	g.job.tasks[state] += int64(count)
	c.tasks[state] += int64(count)
}

// move changes the state of some tasks of a group, and sees to what that finishes.
func (c *Core) move(g *group, count int, from, to pb.TaskState, when int64) {
	if count == 0 || from == to {
		return
	}
	if g.tasks.areFinished() {
		c.groupReopens(g)
	}
	if g.job.tasks.areFinished() {
		c.jobReopens(g.job)
	}
	c.addToCounts(g, from, -count)
	c.addToCounts(g, to, count)
	j := g.job
	j.finished = 0
	if g.tasks.areFinished() {
		g.rate = nil
		c.groupFinished(g)
	}
	if j.tasks.areFinished() {
		j.finished = when
		j.rate = nil
		j.firstFinished = cmp.Or(j.firstFinished, when)
		c.jobFinished(j)
	}
}

// groupReopens undoes groupFinished.
func (c *Core) groupReopens(g *group) {
	for _, d := range g.demands {
		d.class.unfinishedGroups++
	}
	c.changeAwaitedEnds(g, +1)
	if g.tasks.state() == succeeded {
		for _, dependent := range g.dependents {
			dependent.blockers++
			c.recount(dependent)
		}
	}
}

// jobReopens undoes jobFinished.
func (c *Core) jobReopens(j *job) {
	c.changeAwaitedJobEnds(j, +1)
	c.dropHook(j)
	if j.state() == succeeded {
		for _, dependent := range j.dependents {
			dependent.blockers++
			c.recountJob(dependent)
		}
	}
}

func (c *Core) groupFinished(g *group) {
	for _, d := range g.demands {
		c.releaseClass(d.class)
	}
	c.changeAwaitedEnds(g, -1)
	if g.tasks.state() == succeeded {
		for _, dependent := range g.dependents {
			dependent.blockers--
			c.recount(dependent)
		}
	} else if c.isServing && len(g.dependents) > 0 {
		c.failedGroups = append(c.failedGroups, g)
	}
}

func (c *Core) jobFinished(j *job) {
	c.changeAwaitedJobEnds(j, -1)
	c.oweHook(j)
	if j.collection.unwritten != nil {
		c.toCollect[j] = true
	}
	if j.state() == succeeded {
		for _, dependent := range j.dependents {
			dependent.blockers--
			c.recountJob(dependent)
		}
		if c.isServing && len(j.followers) > 0 {
			c.succeededJobs = append(c.succeededJobs, j)
		}
	} else if c.isServing {
		c.failedJobs = append(c.failedJobs, j)
	}
}
