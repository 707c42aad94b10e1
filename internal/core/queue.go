package core

import (
	"cmp"
	"container/heap"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A jobQueue is one job's demands of one class.
type jobQueue struct {
	sched.Queue
	job   *job
	class *class
	// demands have ready tasks.
	demands    demandHeap
	hasChanged bool
}

func (j *job) queueFor(shared *class) *jobQueue {
	if len(j.queues) > 0 && j.queues[0].class == shared {
		return j.queues[0]
	}
	if q := j.queueOfClass[shared]; q != nil {
		return q
	}
	q := &jobQueue{job: j, class: shared}
	q.Queue = sched.Queue{Job: &j.standing, Class: &shared.Class, Number: len(j.queues)}
	j.queues = append(j.queues, q)
	// Most jobs have one queue, and need no map.
	if len(j.queues) == 2 {
		j.queueOfClass = map[*class]*jobQueue{}
	}
	if len(j.queues) > 1 {
		j.queueOfClass[shared] = q
	}
	return q
}

func headroom(limit uint32, held int) int {
	if limit == 0 {
		return resource.Unlimited
	}
	return max(0, int(limit)-held)
}

func (j *job) headroom() int { return headroom(j.spec.MaxRunning, j.held) }

// limit is how many more of the group's tasks may be placed, leaving its job's limit aside.
func (g *group) limit() int {
	if g.blockers+g.awaitedEnds+g.job.blockers+g.job.awaitedEnds > 0 {
		return 0
	}
	return headroom(g.spec.MaxRunning, g.held)
}

// ready is how many of the demand's tasks wait for nothing but room.
func (d *demand) ready() int { return min(d.count, d.group.limit()) }

// first returns the demand whose turn it is, or nil.
func (q *jobQueue) first() *demand {
	if len(q.demands) == 0 {
		return nil
	}
	return q.demands[0]
}

// recount must follow each change to a group's tasks, or to what they wait for.
func (c *Core) recount(g *group) {
	if !c.runs(g.job) {
		return
	}
	c.setReady(g.first(), g.first().ready())
	v := g.variety
	if v == nil {
		return
	}
	changed := v.changed
	if v.limit != g.limit() {
		v.limit = g.limit()
		changed = g.demands
	}
	for _, d := range changed {
		d.hasChanged = false
		c.setReady(d, d.ready())
	}
	v.changed = v.changed[:0]
}

func (c *Core) recountJob(j *job) {
	if j.tasks[waiting] == 0 {
		return
	}
	for _, g := range j.groups {
		c.recount(g)
	}
}

// emptyQueues is for a job that is about to go, or to get another order.
func (c *Core) emptyQueues(j *job) {
	for _, g := range j.groups {
		for _, d := range g.demands {
			if d.counted > 0 {
				c.setReady(d, 0)
				d.noteChange()
			}
		}
	}
}

func (c *Core) setReady(d *demand, ready int) {
	q := d.queue
	switch {
	case ready > 0 && d.counted == 0:
		d.group.findPath()
		heap.Push(&q.demands, d)
		c.activate(q.class)
	case ready == 0 && d.counted > 0:
		heap.Remove(&q.demands, d.position)
	}
	q.Ready += ready - d.counted
	q.class.ready += ready - d.counted
	d.counted = ready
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
	if d := q.first(); d != nil {
		g := d.group
		q.Next = sched.Next{Count: d.counted, Path: g.path, Typical: g.times.typical(), Longest: g.times.longest()}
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
	g.path = min(after, longestTime) + min(cmp.Or(g.demandOf(g.span.Start).class.Limit, unknownTime), longestTime)
	return g.path
}

// noteTime takes that of an attempt that has succeeded.
func (d *demand) noteTime(duration int64) {
	g := d.group
	g.job.times = g.job.times.with(duration)
	if g.span.Len() == 1 {
		return
	}
	g.times = g.times.with(duration)
	if d.counted > 0 && len(d.queue.demands) > 1 {
		heap.Fix(&d.queue.demands, d.position)
	}
}

// A demandHeap has the longest path first, then the longest tasks, and then the lowest slots. That leaves short tasks
// for the end of a job, when nodes fall idle. Tasks of unknown length count as the longest.
type demandHeap []*demand

func (h *demandHeap) Len() int { return len(*h) }

func (h *demandHeap) Less(i, j int) bool {
	a, b := (*h)[i].group, (*h)[j].group
	if a.path != b.path {
		return a.path > b.path
	}
	length := func(g *group) time.Duration { return cmp.Or(g.times.typical(), math.MaxInt64) }
	return cmp.Or(cmp.Compare(length(b), length(a)), cmp.Compare(a.span.Start, b.span.Start)) < 0
}

func (h *demandHeap) Swap(i, j int) {
	(*h)[i], (*h)[j] = (*h)[j], (*h)[i]
	(*h)[i].position, (*h)[j].position = i, j
}

func (h *demandHeap) Push(item any) {
	d := item.(*demand)
	d.position = len(*h)
	*h = append(*h, d)
}

func (h *demandHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
