package core

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A jobQueue is one job's groups of one class that have tasks to place. A class's Waiting is a list of them, so a job
// that is at its limit leaves in one step. Groups and queues that have run dry leave when they come first.
type jobQueue struct {
	job    *job
	class  *class
	groups groupHeap
	// isListed is set while it is in its class's Waiting.
	isListed bool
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
	if g.blockers > 0 || g.job.blockers > 0 {
		return 0
	}
	return min(g.unplacedCount(), headroom(g.spec.MaxRunning, g.held))
}

// Job is part of sched.Waiting.
func (q *jobQueue) Job() sched.Job {
	j := q.job
	limits := sched.Job{ID: j.id, Headroom: j.headroom(), HasGangOnNodes: len(j.gangs) > 0}
	limits.QueueHeadroom = resource.Unlimited
	// What is queued ahead starts without asking, and would run past the limit on failures.
	if j.spec.MaxFails > 0 && j.tasks[failed] > 0 {
		limits.QueueHeadroom = headroom(j.spec.MaxFails, int(j.tasks[failed])+j.held)
	}
	return limits
}

// Ready is part of sched.Waiting.
func (q *jobQueue) Ready(enough int) (total int) {
	for i := 0; i < len(q.groups) && total < enough; i++ {
		total += q.groups[i].ready()
	}
	return total
}

// first returns the group whose turn it is, or nil.
func (q *jobQueue) first() *group {
	for len(q.groups) > 0 {
		g := q.groups[0]
		if g.ready() > 0 {
			return g
		}
		g.isEnqueued = false
		heap.Pop(&q.groups)
	}
	return nil
}

// first returns the group whose turn it is, or nil.
func (class *class) first() *group {
	for len(class.Waiting) > 0 {
		q := class.Waiting[0].(*jobQueue)
		if g := q.first(); g != nil && q.job.headroom() > 0 {
			return g
		}
		q.isListed = false
		class.Waiting[0] = nil
		class.Waiting = class.Waiting[1:]
	}
	return nil
}

// queueFor returns nil if there is none.
func (j *job) queueFor(class *class) *jobQueue {
	for _, q := range j.queues {
		if q.class == class {
			return q
		}
	}
	return nil
}

// enqueue makes a group's tasks wait for room, if they wait for nothing else.
func (c *Core) enqueue(g *group) {
	j := g.job
	if g.isEnqueued || !c.runs(j) || g.ready() == 0 {
		return
	}
	q := j.queueFor(g.class)
	if q == nil {
		q = &jobQueue{job: j, class: g.class}
		j.queues = append(j.queues, q)
	}
	g.isEnqueued = true
	heap.Push(&q.groups, g)
	c.list(q)
}

func (c *Core) enqueueJob(j *job) {
	if j.tasks[waiting] == 0 {
		return
	}
	for _, g := range j.groups {
		c.enqueue(g)
	}
}

func (j *job) emptyQueues() {
	for _, q := range j.queues {
		q.groups = nil
	}
	for _, g := range j.groups {
		g.isEnqueued = false
	}
}

// list puts a queue among its class's, in the order of their jobs.
func (c *Core) list(q *jobQueue) {
	if q.isListed || len(q.groups) == 0 {
		return
	}
	class := q.class
	// If others of its class wait already, no unchanged node has room for it either.
	if len(class.Waiting) == 0 {
		c.lookAtAll = true
	}
	position, _ := slices.BinarySearchFunc(class.Waiting, q.job.id, func(other sched.Waiting, id uint32) int {
		return cmp.Compare(other.(*jobQueue).job.id, id)
	})
	class.Waiting = slices.Insert(class.Waiting, position, sched.Waiting(q))
	q.isListed = true
	c.activate(class)
}

func (c *Core) activate(class *class) {
	if !class.isActive {
		class.isActive = true
		c.activeClasses = append(c.activeClasses, class)
	}
}

// A groupHeap has the group with the lowest slots first.
type groupHeap []*group

func (h *groupHeap) Len() int           { return len(*h) }
func (h *groupHeap) Less(i, j int) bool { return (*h)[i].span.Start < (*h)[j].span.Start }
func (h *groupHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *groupHeap) Push(item any)      { *h = append(*h, item.(*group)) }

func (h *groupHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
