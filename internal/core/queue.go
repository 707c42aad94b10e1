package core

import (
	"cmp"
	"container/heap"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A jobQueue is one job's groups of one class.
type jobQueue struct {
	sched.Queue
	job   *job
	class *class
	// groups have ready tasks.
	groups     groupHeap
	hasChanged bool
}

// makeQueues is for a job whose groups have their classes, and no task on a node.
func (j *job) makeQueues() {
	j.queues = nil
	byClass := map[*class]*jobQueue{}
	for _, g := range j.groups {
		g.path = 0
		g.queue = byClass[g.class]
		if g.queue == nil {
			g.queue = &jobQueue{job: j, class: g.class}
			g.queue.Queue = sched.Queue{Job: &j.standing, Class: &g.class.Class, Number: len(j.queues)}
			byClass[g.class] = g.queue
			j.queues = append(j.queues, g.queue)
		}
	}
}

func headroom(limit uint32, held int) int {
	if limit == 0 {
		return resource.Unlimited
	}
	return max(0, int(limit)-held)
}

func (j *job) headroom() int { return headroom(j.spec.MaxRunning, j.held) }

// ready is how many of the group's tasks wait for nothing but room, leaving its job's limit aside.
func (g *group) ready() int {
	if g.blockers+g.awaitedEnds+g.job.blockers+g.job.awaitedEnds > 0 {
		return 0
	}
	return min(g.runnableCount(), headroom(g.spec.MaxRunning, g.held))
}

// first returns the group whose turn it is, or nil.
func (q *jobQueue) first() *group {
	if len(q.groups) == 0 {
		return nil
	}
	return q.groups[0]
}

// recount must follow each change to a group's tasks, or to what they wait for.
func (c *Core) recount(g *group) {
	if c.runs(g.job) {
		c.setReady(g, g.ready())
	}
}

func (c *Core) recountJob(j *job) {
	if j.tasks[waiting] == 0 {
		return
	}
	for _, g := range j.groups {
		c.recount(g)
	}
}

// emptyQueues is for a job whose queues are about to go.
func (c *Core) emptyQueues(j *job) {
	for _, g := range j.groups {
		if g.counted > 0 {
			c.setReady(g, 0)
		}
	}
}

func (c *Core) setReady(g *group, ready int) {
	q := g.queue
	switch {
	case ready > 0 && g.counted == 0:
		g.findPath()
		heap.Push(&q.groups, g)
		c.activate(q.class)
	case ready == 0 && g.counted > 0:
		heap.Remove(&q.groups, g.position)
	}
	q.Ready += ready - g.counted
	q.class.ready += ready - g.counted
	g.counted = ready
	if !q.hasChanged {
		q.hasChanged = true
		c.changedQueues = append(c.changedQueues, q)
	}
}

func (c *Core) activate(class *class) {
	if !class.isActive {
		class.isActive = true
		c.activeClasses = append(c.activeClasses, class)
	}
}

// refresh brings up to date what the scheduler sees of the queue and its job.
func (q *jobQueue) refresh() {
	q.hasChanged = false
	j := q.job
	j.standing.Headroom = j.headroom()
	j.standing.QueueHeadroom = resource.Unlimited
	// What is queued ahead starts without asking, and would run past the limit on failures.
	if j.spec.MaxFails > 0 && j.tasks[failed] > 0 {
		j.standing.QueueHeadroom = headroom(j.spec.MaxFails, int(j.tasks[failed])+j.held)
	}
	j.standing.Typical = j.times.typical()
	q.Next = sched.Next{}
	if g := q.first(); g != nil {
		q.Next = sched.Next{Count: g.counted, Path: g.path, Typical: g.times.typical(), Longest: g.times.longest()}
		j.standing.IsAwaited = j.parent != 0 || g.spec.Template.Channel != nil
	}
}

// findPath works out how long the group and the longest chain after it may take.
func (g *group) findPath() time.Duration {
	const (
		// unknownTime stands for that of a task with no --time.
		unknownTime = time.Minute
		longestTime = math.MaxInt64 / 2
	)
	if g.path != 0 {
		return g.path
	}
	if g.job.spec.MaxRunning == 1 {
		// No order is quicker than another, so it is that of the file.
		g.path = -1 - time.Duration(g.span.Start)
		return g.path
	}
	var after time.Duration
	for _, dependent := range g.dependents {
		after = max(after, dependent.findPath())
	}
	for _, follower := range g.followers {
		after = max(after, follower.findPath())
	}
	for _, l := range g.links {
		if l.later.job == g.job {
			after = max(after, l.later.findPath())
		}
	}
	g.path = min(after, longestTime) + min(cmp.Or(g.class.Limit, unknownTime), longestTime)
	return g.path
}

// noteTime takes that of an attempt that has succeeded.
func (g *group) noteTime(duration int64) {
	g.job.times = g.job.times.with(duration)
	if g.span.Len() == 1 {
		return
	}
	g.times = g.times.with(duration)
	if g.counted > 0 && len(g.queue.groups) > 1 {
		heap.Fix(&g.queue.groups, g.position)
	}
}

// A groupHeap has the longest path first, then the longest tasks, and then the lowest slots. That leaves short tasks
// for the end of a job, when nodes fall idle. Tasks of unknown length count as the longest.
type groupHeap []*group

func (h *groupHeap) Len() int { return len(*h) }

func (h *groupHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	if a.path != b.path {
		return a.path > b.path
	}
	length := func(g *group) time.Duration { return cmp.Or(g.times.typical(), math.MaxInt64) }
	return cmp.Or(cmp.Compare(length(b), length(a)), cmp.Compare(a.span.Start, b.span.Start)) < 0
}

func (h *groupHeap) Swap(i, j int) {
	(*h)[i], (*h)[j] = (*h)[j], (*h)[i]
	(*h)[i].position, (*h)[j].position = i, j
}

func (h *groupHeap) Push(item any) {
	g := item.(*group)
	g.position = len(*h)
	*h = append(*h, g)
}

func (h *groupHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
