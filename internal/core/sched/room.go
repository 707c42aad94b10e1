package sched

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A room is what the Scheduler knows of a node: above all, what is free on it once all that can start has started.
type room struct {
	*Node
	wealth wealth
	// claims are in the order of Hold.compare.
	claims []claim
	// recalledIn is the pass that has recalled some classes' tasks, until the node answers.
	recalledIn                                  uint64
	recalled                                    []*Class
	isSpare, isListedAsSpare, isListedAsQueuing bool

	// The rest is as of a pass.
	pass      uint64
	takesWork bool
	free      resource.Amount
	gpus      resource.GPUs
	loads     []load
	parts     []Part
	// newParts are those of the gangs that the pass has placed.
	newParts []Running
	// refused classes get nothing more here.
	refused []*Class
	// soonest is for sorting.
	soonest int64
}

// A load also knows how many of its queued tasks there is room for.
type load struct {
	Load
	starting int
}

// busy tasks have room, and those that are ahead wait for it.
func (l load) busy() int  { return l.Running + l.starting }
func (l load) ahead() int { return l.Queued - l.starting }

// foresee works out which of the queued tasks the agent can start, and what is free after that.
func (r *room) foresee() {
	r.free = r.Offer
	r.gpus = append(r.gpus[:0], r.FreeGPUs...)
	r.loads, r.newParts, r.refused = r.loads[:0], r.newParts[:0], r.refused[:0]
	r.parts = slices.Clip(r.Parts)
	for _, l := range r.Loads {
		r.free = r.free.Plus(-l.Running, l.Class.Need)
		r.loads = append(r.loads, load{Load: l})
	}
	for _, part := range r.Parts {
		if part.IsBooked {
			r.free = r.free.Plus(-1, part.Need)
		} else {
			r.book(part.Shape, part.Counts)
		}
	}
	for _, l := range r.loads {
		r.expectStart(l.Class, min(l.Queued, r.fits(l.Class)))
	}
	for _, l := range r.loads {
		r.keepPlace(l.Class)
	}
}

// fits is how many more tasks of a class the node could start at once.
func (r *room) fits(class *Class) int {
	return min(r.free.Fits(class.Need), r.gpus.Fits(class.Need.MilliGPUs))
}

// loadOf is empty for a class that has no task on the node.
func (r *room) loadOf(class *Class) load {
	for _, l := range r.loads {
		if l.Class == class {
			return l
		}
	}
	return load{}
}

func (r *room) changeLoad(class *Class) *load {
	for i := range r.loads {
		if r.loads[i].Class == class {
			return &r.loads[i]
		}
	}
	r.loads = append(r.loads, load{Load: Load{Class: class}})
	return &r.loads[len(r.loads)-1]
}

// expectStart gives room to some of a class's queued tasks.
func (r *room) expectStart(class *Class, count int) {
	r.changeLoad(class).starting += count
	r.free = r.free.Plus(-count, class.Need)
	for i := 0; i < count && class.Need.MilliGPUs > 0; i++ {
		r.gpus.Take(class.Need.MilliGPUs)
	}
}

// keepPlace holds room for a task that is queued behind other classes, since it counts on what is free now too.
func (r *room) keepPlace(class *Class) {
	if l := r.loadOf(class); l.busy() == 0 && l.ahead() > 0 {
		r.free = r.free.Plus(-1, class.Need)
	}
}

func (r *room) hasAhead() bool {
	return slices.ContainsFunc(r.loads, func(l load) bool { return l.ahead() > 0 })
}

// besideClusters is the most that can come free, as a cluster stays.
func (r *room) besideClusters() resource.Amount { return r.Offer.Plus(-1, heldByClusters(r.parts)) }

// book takes the room of some members, even if it is not free yet.
func (r *room) book(shape *gang.Shape, counts []uint32) {
	left, _ := shape.Take(gang.Room{Free: r.free, GPUs: r.gpus}, counts)
	r.free, r.gpus = left.Free, left.GPUs
}

// usedLongerThan leaves out clusters.
func (n *Node) usedLongerThan(age time.Duration, now int64) (used resource.Amount) {
	for task := range n.Running {
		if time.Duration(now-task.Started) > age {
			used = used.Plus(1, task.Need)
		}
	}
	return used
}

// QueuedAhead counts, by class, the tasks that are queued on the nodes and have no room there yet.
func QueuedAhead(nodes []*Node) map[*Class]int {
	counts := map[*Class]int{}
	var r room
	for _, r.Node = range nodes {
		r.foresee()
		for _, l := range r.loads {
			counts[l.Class.main()] += l.ahead()
		}
	}
	return counts
}
