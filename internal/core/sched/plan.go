package sched

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// A pass is one call of Plan, with what it has decided so far.
type pass struct {
	View
	actions []Action
	queues  map[*Class]*queue
	rooms   []*room
	// roomsByNode is made when it is first needed.
	roomsByNode map[*Node]*room
	// assigned counts tasks by job.
	assigned map[uint32]int
}

// NeedsAllNodes reports whether a pass may hold room. That is found anew each time, and stays on the same nodes only if
// all are compared.
func NeedsAllNodes(classes []*Class) bool {
	return slices.ContainsFunc(classes, func(c *Class) bool { return c.Gang != nil || c.Priority != classes[0].Priority })
}

// Plan places what can be placed. Within a priority older jobs go first, but a smaller task may use room that an older
// one cannot. A waiting task holds room against lower priorities. One gang in each priority holds room against all
// that come after it.
func Plan(view View) []Action {
	p := &pass{View: view, queues: map[*Class]*queue{}, rooms: roomsOf(view.Nodes), assigned: map[uint32]int{}}
	queues := p.queuesInOrder()
	open := slices.Clone(p.rooms)
	least := leastNeed(view.Classes)
	for len(queues) > 0 {
		var level []*queue
		level, queues = splitAtPriority(queues)
		open = p.placeLevel(level, open, least)
		single := slices.DeleteFunc(level, func(q *queue) bool { return q.Gang != nil })
		p.queueAhead(single)
		if len(queues) > 0 {
			for _, q := range single {
				p.holdRoom(q)
			}
		}
	}
	return p.actions
}

// placeLevel gives the free room to the classes of one priority. open has the rooms that some single task may still
// fit in, and what is left of it is returned.
func (p *pass) placeLevel(level []*queue, open []*room, least resource.Amount) []*room {
	mayReserve := true
	for _, q := range level {
		switch {
		case q.Cluster != nil:
			p.placeCluster(q)
		case q.Gang != nil:
			if hasReserved := p.placeGangs(q, mayReserve); hasReserved {
				mayReserve = false
			}
		default:
			open = p.placeTasks(q, open, least)
			p.recallForIdle(q, open)
		}
	}
	return open
}

func (p *pass) since(instant int64) time.Duration { return time.Duration(p.Now - instant) }

func (p *pass) admits(r *room, q *queue) bool { return r.Admits(q.Class, p.Now) }

func (p *pass) suits(r *room, q *queue) bool { return r.Suits(q.Class, p.Now) }

// roomOf returns nil for a node that is not among the view's.
func (p *pass) roomOf(n *Node) *room {
	if p.roomsByNode == nil {
		p.roomsByNode = make(map[*Node]*room, len(p.rooms))
		for _, r := range p.rooms {
			p.roomsByNode[r.Node] = r
		}
	}
	return p.roomsByNode[n]
}

func (p *pass) roomsWhere(keep func(*room) bool) (rooms []*room) {
	for _, r := range p.rooms {
		if keep(r) {
			rooms = append(rooms, r)
		}
	}
	return rooms
}
