package core

import (
	"container/heap"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A class is all tasks that are alike to placement. They wait in one line, oldest job first, so that the cost of
// placing follows the number of classes and not of tasks.
type class struct {
	classKey
	// A gang's need is that of its shape, unless it is in a cluster.
	need        resource.Amount
	gang        *gang.Shape
	cluster     *cluster
	requirement *requirement

	line   queue[*lane]
	active bool
	// queued tasks are on nodes and have not started.
	queued      int
	recalledAt  int64
	reservation reservation
}

type classKey struct {
	milliCPUs, milliGPUs, memoryMiB int64
	named, pool, shape, require     string
	minTime, lead                   time.Duration
	priority                        int32
	atMostOnce                      bool
}

// A lane is one job's groups in a class's line. A job at its limit leaves the line in one step.
type lane struct {
	job    *job
	class  *class
	groups queue[*group]
	inLine bool
}

func (l *lane) rank() uint32  { return l.job.id }
func (g *group) rank() uint32 { return g.span.Start }

// spans reports whether the class's tasks may take several nodes.
func (class *class) spans() bool { return class.gang != nil && class.cluster == nil }

func keyOf(template *pb.Template) classKey {
	need := resource.From(template.Needs)
	key := classKey{
		milliCPUs: need.MilliCPUs, milliGPUs: need.MilliGPUs, memoryMiB: need.MemoryMiB,
		pool: template.Pool, require: template.Require, minTime: time.Duration(template.MinTime), lead: time.Duration(template.Warning.GetLead()),
		priority: template.Priority, atMostOnce: template.AtMostOnce,
	}
	if len(need.Named) > 0 {
		key.named = fmt.Sprint(need.Named)
	}
	return key
}

func (c *Core) classOf(template *pb.Template) *class {
	key := keyOf(template)
	var shape *gang.Shape
	if template.Gang != nil {
		shape = gang.ShapeOf(template.Gang)
		// An amount's own String rounds.
		key.shape = fmt.Sprintf("%#v %v %v", shape.Needs, shape.Sizes, shape.Nodes)
	}
	if c.classes[key] == nil {
		c.classes[key] = &class{classKey: key, need: resource.From(template.Needs), gang: shape, requirement: newRequirement(template.Require)}
	}
	return c.classes[key]
}

func headroom(limit uint32, held int) int {
	if limit == 0 {
		return resource.Plenty
	}
	return max(0, int(limit)-held)
}

// placeable is how many of the group's tasks may be placed now, leaving its job's limit aside.
func (g *group) placeable() int {
	if g.blockers > 0 || g.job.blockers > 0 {
		return 0
	}
	return min(g.unplacedCount(), headroom(g.spec.MaxRunning, g.held))
}

func (j *job) headroom() int { return headroom(j.spec.MaxRunning, j.held) }

// offer puts a group in line if it has tasks to place. Those that no longer have any leave when they reach the head.
func (c *Core) offer(g *group) {
	j := g.job
	if g.inLane || !c.runs(j) || g.placeable() == 0 {
		return
	}
	i := slices.IndexFunc(j.lanes, func(l *lane) bool { return l.class == g.class })
	if i < 0 {
		i, j.lanes = len(j.lanes), append(j.lanes, &lane{job: j, class: g.class})
	}
	g.inLane = true
	heap.Push(&j.lanes[i].groups, g)
	c.offerLane(j.lanes[i])
}

func (c *Core) offerLane(l *lane) {
	if l.inLine || len(l.groups) == 0 {
		return
	}
	// If others of its class are in line, no unchanged node has room for it either.
	c.lookAtAll = c.lookAtAll || len(l.class.line) == 0
	l.inLine = true
	heap.Push(&l.class.line, l)
	c.activate(l.class)
}

func (c *Core) offerJob(j *job) {
	if j.tasks[waiting] > 0 {
		for _, g := range j.groups {
			c.offer(g)
		}
	}
}

func (c *Core) activate(class *class) {
	if !class.active {
		class.active, c.active = true, append(c.active, class)
	}
}

// head returns the group whose turn it is, or nil.
func (class *class) head() *group {
	for len(class.line) > 0 {
		l := class.line[0]
		for len(l.groups) > 0 && l.groups[0].placeable() == 0 {
			l.groups[0].inLane = false
			heap.Pop(&l.groups)
		}
		if len(l.groups) > 0 && l.job.headroom() > 0 {
			return l.groups[0]
		}
		l.inLine = false
		heap.Pop(&class.line)
	}
	return nil
}

// backlog counts the tasks in line that could run now, and stops once it has reached enough.
func (class *class) backlog(enough int) int {
	total := 0
	for _, l := range class.line {
		limit, ready := min(l.job.headroom(), enough-total), 0
		for i := 0; i < len(l.groups) && ready < limit; i++ {
			ready += l.groups[i].placeable()
		}
		if total += min(ready, limit); total >= enough {
			break
		}
	}
	return total
}

// queue is a heap with the lowest rank first.
type queue[T interface{ rank() uint32 }] []T

func (q *queue[T]) Len() int           { return len(*q) }
func (q *queue[T]) Less(i, j int) bool { return (*q)[i].rank() < (*q)[j].rank() }
func (q *queue[T]) Swap(i, j int)      { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *queue[T]) Push(item any)      { *q = append(*q, item.(T)) }

func (q *queue[T]) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
