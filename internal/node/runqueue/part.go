package runqueue

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A PartBooking is the room that a part holds: that of a gang's members on one node.
type PartBooking struct {
	// Members has the booking of each member, by role. The members of a cluster all have the same one.
	Members [][]Booking
	// All has each booking once. These are what to release when the part leaves.
	All []Booking
}

type waitingPart[P any] struct {
	assigned *pb.PartAssignment
	data     P
}

// AddPart queues a part of a gang, ahead of all tasks.
func (q *Queue[A, P]) AddPart(assigned *pb.PartAssignment, data P) {
	q.parts = append(q.parts, waitingPart[P]{assigned, data})
}

// RemovePart takes a part out of the queue. It does nothing to one that already has its room.
func (q *Queue[A, P]) RemovePart(data P) {
	q.parts = slices.DeleteFunc(q.parts, func(p waitingPart[P]) bool { return p.data == data })
}

// bookParts reports whether all parts have their room. It goes in the order of their arrival, which is the same on all
// nodes, so no two gangs wait for each other.
func (q *Queue[A, P]) bookParts() bool {
	for len(q.parts) > 0 {
		next := q.parts[0]
		booking, fits := q.room.bookPart(next.assigned)
		if !fits {
			return false
		}
		q.parts = slices.Delete(q.parts, 0, 1)
		q.hooks.PartBooked(next.data, booking)
	}
	return true
}

// bookPart books room for all of a part's members, or for none.
func (r *room) bookPart(assigned *pb.PartAssignment) (booked PartBooking, fits bool) {
	if assigned.Need != nil {
		return r.bookShared(resource.From(assigned.Need), len(assigned.Counts))
	}
	whole := assigned.Task.Template.Gang
	shape := gang.ShapeOf(whole)
	booked.Members = make([][]Booking, len(assigned.Counts))
	for _, role := range shape.HardestFirst() {
		for range assigned.Counts[role] {
			b, fits := r.book(shape.Needs[role], whole.Roles[role].Template.Pin)
			if !fits {
				for _, earlier := range booked.All {
					r.release(earlier)
				}
				return PartBooking{}, false
			}
			booked.Members[role] = append(booked.Members[role], b)
			booked.All = append(booked.All, b)
		}
	}
	return booked, true
}

// bookShared makes the one booking of a cluster's part, which has at most one member of each role.
func (r *room) bookShared(need resource.Amount, roles int) (booked PartBooking, fits bool) {
	b, fits := r.book(need, false)
	if !fits {
		return PartBooking{}, false
	}
	shared := []Booking{b}
	return PartBooking{Members: slices.Repeat([][]Booking{shared}, roles), All: shared}, true
}
