package sched

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// Between reviews, so many nodes' queues are looked at for each idle node, and at least so many in all.
const (
	queuesPerIdleNode = 4
	leastQueuesAsked  = 16
)

func (p *pass) noteQueuing(r *room) {
	if !r.isListedAsQueuing && r.hasAhead() {
		r.isListedAsQueuing = true
		p.queuing = append(p.queuing, r)
	}
}

// recallForIdle asks for tasks that are queued on busy nodes while others have room for them.
func (p *pass) recallForIdle(rooms []*room) {
	for _, r := range p.seen {
		p.noteQueuing(r)
	}
	if len(p.queuing) == 0 {
		return
	}
	var idle []idleRoom
	for _, r := range rooms {
		if p.see(r.Node).takesWork && r.free.MilliCPUs > 0 && len(r.claims) == 0 && r.Doubt == nil {
			idle = append(idle, idleRoom{r, r.free})
		}
	}
	asked := len(p.queuing)
	if !p.IsReview {
		asked = min(asked, max(leastQueuesAsked, queuesPerIdleNode*len(idle)))
	}
	// Those that have been asked go to the back, and those that have no queue any more leave.
	for ; asked > 0 && (len(idle) > 0 || p.IsReview); asked-- {
		busy := p.queuing[0]
		p.queuing = p.queuing[1:]
		busy.isListedAsQueuing = false
		p.noteQueuing(busy)
		for _, l := range busy.loads {
			idle = p.recallLoad(busy, l, idle)
		}
	}
}

// An idleRoom has what would be left of a room once the recalled tasks have moved there.
type idleRoom struct {
	*room
	left resource.Amount
}

// recallLoad goes by the busy node as it was last seen. It returns the rooms that are still idle.
func (p *pass) recallLoad(busy *room, l load, idle []idleRoom) []idleRoom {
	ahead, c := l.ahead(), l.Class.main()
	if ahead <= 0 || p.startsBeforeRecall(busy, l) {
		return idle
	}
	moving := 0
	for i := 0; i < len(idle) && moving < ahead; i++ {
		to := &idle[i]
		for as := c; as != nil && to.room != busy; as = as.Or {
			if count := min(to.fits(as), to.left.Fits(as.Need), ahead-moving); count > 0 && to.Admits(c, p.Now) {
				to.left = to.left.Plus(-count, as.Need)
				moving += count
			}
		}
	}
	if moving == 0 {
		return idle
	}
	isAsked := p.recall(l.Class, busy, max(moving, ahead/2))
	if !isAsked && len(p.queuing) <= leastQueuesAsked {
		// With few queues to choose from, the idle rooms wait for this one's answer and not for the next review.
		p.hasNewWork = true
	}
	for len(idle) > 0 && idle[0].left.MilliCPUs <= 0 {
		idle = idle[1:]
	}
	return idle
}

// startsBeforeRecall reports whether a node is working off its queue faster than an order could reach it.
func (p *pass) startsBeforeRecall(r *room, l load) bool {
	// A busy server hears from each node less often than once in a round trip.
	const silentRoundTrips = 10
	isMoving := r.Pace.Samples > 0 && p.since(r.Pace.Updated) < silentRoundTrips*p.RoundTrip
	return isMoving && r.Pace.Mean*time.Duration(l.ahead()) < p.RoundTrip*time.Duration(l.busy())
}

// recallKeptOut empties a node's queue of the tasks that would take room that is held.
func (p *pass) recallKeptOut(r *room) {
	for _, l := range r.loads {
		if l.ahead() > 0 && r.keepsOut(l.Class.main()) {
			p.recall(l.Class, r, l.ahead())
		}
	}
}

// recallStale takes back tasks that are queued behind long ones, so that they take their turn in the line.
func (p *pass) recallStale(r *room) {
	for _, l := range r.loads {
		if l.ahead() > 0 && p.isStale(l) {
			p.recall(l.Class, r, l.ahead())
		}
	}
}

// recall does nothing while the node has yet to answer an earlier pass's.
func (p *pass) recall(c *Class, r *room, count int) (isAsked bool) {
	if r.recalledIn != 0 && r.recalledIn != p.number {
		return false
	}
	if r.recalledIn == 0 {
		r.recalled = r.recalled[:0]
	}
	if !slices.Contains(r.recalled, c) {
		r.recalledIn = p.number
		r.recalled = append(r.recalled, c)
		p.actions = append(p.actions, Recall{Class: c, Node: r.Node, Count: count})
	}
	return true
}
