package sched

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// A Scheduler is what lasts from one pass to the next. Its zero value is ready.
type Scheduler struct {
	line line
	// jobs have ready tasks, or have had since the last review. waitingJobs counts the former.
	jobs        []*Job
	waitingJobs int
	rankedTotal resource.Amount
	cohort      cohort
	// holders are the classes that hold room, and some that have since the last review.
	holders []*Class

	// spare has the nodes that had a CPU free when they were last seen, and queuing those that had tasks queued ahead.
	spare, queuing []*room
	kinds          []kind
	// hasNewWork means that a node which has not changed may have room for something that waits.
	hasNewWork bool
	// hasNewNode is set if one has begun to take work since the gangs that are tooLarge were tried.
	hasNewNode bool
	tooLarge   []*Class

	// serial gives out numbers that only grow.
	serial uint64
}

// A pass is one call of Plan, with what it has decided so far.
type pass struct {
	*Scheduler
	View
	// number tells it from other passes, and round one call of fill from another.
	number, round uint64
	actions       []Action
	// rooms are those that it fills, in their order. They are brought up to date when their turn comes.
	rooms []*room
	// seen are all the rooms that are up to date, and served the queues that have got something.
	seen   []*room
	served []*Queue
	// freed are the rooms of which something was held, and no longer is.
	freed []*room
	// mayHoldFullNodes is set for new work that should not wait for a node to change before it holds room there.
	mayHoldFullNodes bool
	// These count searches, which are bounded.
	passersAsked, earnersAsked, failedGangs int
	// isOnlyAsking is set for an explanation.
	isOnlyAsking bool
}

// progress is how far a round has come with a class.
type progress struct {
	round uint64
	// nextRoom is the first of the pass's that may still fit it, and nextGap the same for backfill.
	nextRoom, nextGap int
	// hasFailed is set for a gang that has been tried.
	hasFailed bool
}

// Plan places what can be placed. The caller must carry out the actions, and name their queues in the next View.
func (s *Scheduler) Plan(view View) []Action {
	p := s.newPass(view)
	for _, n := range view.Nodes {
		n.room.recalledIn = 0
		p.see(n)
	}
	for _, q := range view.Queues {
		p.update(q)
	}
	if view.IsReview || p.hasNewNode {
		p.retryTooLarge()
	}
	if view.IsReview {
		p.promoteOverdue(p.rankAll())
		p.reviewHolds()
	}
	rooms := p.roomsToFill()
	p.fill(rooms)
	for len(p.freed) > 0 {
		p.fill(p.takeFreed())
	}
	p.recallForIdle(rooms)
	p.finish()
	return p.actions
}

func (s *Scheduler) newPass(view View) *pass {
	return &pass{Scheduler: s, View: view, number: s.nextSerial()}
}

// roomsToFill relies on the last pass having left no room that a waiting task fits in.
func (p *pass) roomsToFill() []*room {
	hasNewWork := p.hasNewWork
	p.hasNewWork = false
	p.freed = p.freed[:0]
	switch {
	case p.IsReview || p.mayHoldFullNodes:
		p.kinds = p.kinds[:0]
		rooms := p.allRooms()
		for _, r := range rooms {
			p.noteKind(r)
		}
		return rooms
	case hasNewWork:
		rooms := slices.Clone(p.spareRooms())
		for _, r := range p.seen {
			if !r.isSpare {
				rooms = append(rooms, r)
			}
		}
		return inOrder(rooms)
	}
	return inOrder(slices.Clone(p.seen))
}

func (p *pass) takeFreed() []*room {
	rooms := slices.Compact(inOrder(p.freed))
	p.freed = nil
	return rooms
}

func (p *pass) fill(rooms []*room) {
	p.rooms, p.round = rooms, p.nextSerial()
	wanted := p.serveFirstInLine()
	p.holdSoonest(wanted)
	for _, r := range wanted {
		p.backfill(r)
	}
	for _, r := range wanted {
		p.queueAhead(r)
	}
}

func (p *pass) finish() {
	for _, r := range p.seen {
		p.noteSpare(r)
		p.noteQueuing(r)
	}
	for _, q := range p.served {
		q.taken, q.Job.taken, q.Job.given = 0, 0, resource.Amount{}
	}
}

func (p *pass) progressOf(c *Class) *progress {
	if c.round != p.round {
		c.progress = progress{round: p.round}
	}
	return &c.progress
}

func (p *pass) since(instant int64) time.Duration { return time.Duration(p.Now - instant) }
