package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/gang"
)

// A gang is assigned only when all its room is free, so it never holds some while it waits for the rest, and no two
// can deadlock. Until then a reservation keeps other tasks from the room that it is waiting for.

// firstReservation is how long one stands before it is made anew. That doubles each time, so in the end a reservation
// outlasts the tasks that it waits for.
const firstReservation = time.Second

// ages are the steps by which a reservation prefers to wait for young tasks, which are the likeliest to end soon.
var ages = []time.Duration{time.Second, 10 * time.Second, 100 * time.Second, 1000 * time.Second, 10_000 * time.Second}

// placeGangs assigns as many of a class's gangs as there is room for. It may hold room for the next.
func (p *pass) placeGangs(q *queue, mayReserve bool) (hasReserved bool) {
	rooms := p.roomsWhere(func(r *room) bool { return p.admits(r, q) })
	for p.hasWaiting(q) {
		places := q.reservation.Places
		isTaken := func(place Place) bool { return !p.roomOf(place.Node).holds(q.Gang, place.Counts) }
		if !p.reservationStands(q) || slices.ContainsFunc(places, isTaken) {
			places = planNearby(q.Gang, rooms)
		}
		if places == nil {
			return p.reserve(q, rooms, mayReserve)
		}
		p.actions = append(p.actions, AssignGang{Tasks: p.take(q, 1), Places: places})
		for _, place := range places {
			p.roomOf(place.Node).book(q.Gang, place.Counts)
		}
		p.setReservation(q, Reservation{})
	}
	return false
}

func (p *pass) reservationStands(q *queue) bool {
	isLost := func(place Place) bool {
		r := p.roomOf(place.Node)
		return r == nil || !p.admits(r, q)
	}
	return q.reservation.Places != nil && !slices.ContainsFunc(q.reservation.Places, isLost)
}

func (p *pass) setReservation(q *queue, reservation Reservation) {
	hadOne := q.reservation.Places != nil || q.reservation.Until != 0
	if hadOne || reservation.Places != nil {
		q.reservation = reservation
		p.actions = append(p.actions, Reserve{q.Class, reservation})
	}
}

func (p *pass) reserve(q *queue, rooms []*room, mayReserve bool) (hasReserved bool) {
	if !mayReserve {
		p.setReservation(q, Reservation{})
		return false
	}
	next := q.reservation
	hasExpired := p.Now >= next.Until
	if hasExpired || !p.reservationStands(q) {
		next.Places = p.planSoonest(q.Gang, rooms)
		if hasExpired && next.Places != nil {
			next.Duration = max(firstReservation, 2*next.Duration)
			next.Until = p.Now + int64(next.Duration)
		}
		p.setReservation(q, next)
	}
	for _, place := range next.Places {
		r := p.roomOf(place.Node)
		r.book(q.Gang, place.Counts)
		p.hold(r, q.Priority)
	}
	return next.Places != nil
}

// planSoonest finds the room that is likely to be free first, or returns nil if the nodes could never hold the gang.
func (p *pass) planSoonest(shape *gang.Shape, rooms []*room) []Place {
	whenEmpty := func(r *room) gang.Room { return gang.EmptyRoom(r.Offer) }
	fallback := planOn(shape, rooms, whenEmpty)
	if fallback == nil {
		return nil
	}
	rooms = slices.Clone(rooms)
	slices.SortStableFunc(rooms, moreFreeFirst)
	outlooks := []outlook{(*room).forGang}
	for _, age := range ages {
		// A cluster stays, however young it is.
		outlooks = append(outlooks, func(r *room) gang.Room {
			return gang.EmptyRoom(r.Offer.Plus(-1, heldByClusters(r.parts)).Plus(-1, r.usedLongerThan(age, p.Now)))
		})
	}
	if places := planOn(shape, rooms, append(outlooks, whenEmpty)...); places != nil {
		return places
	}
	return fallback
}

func moreFreeFirst(a, b *room) int { return cmp.Compare(b.free.MilliCPUs, a.free.MilliCPUs) }

// planNearby prefers the nodes of one pilot, and then those of one pool, which are likelier to share a fast network.
func planNearby(shape *gang.Shape, rooms []*room) []Place {
	anywhere := planOn(shape, rooms, (*room).forGang)
	if len(anywhere) <= 1 {
		return anywhere
	}
	byPilot := groupBy(rooms, func(r *room) uint32 { return r.Pilot })
	byPool := groupBy(rooms, func(r *room) string { return r.Pool })
	for _, nearby := range slices.Concat(byPilot, byPool) {
		if places := planOn(shape, nearby, (*room).forGang); places != nil {
			return places
		}
	}
	return anywhere
}

// groupBy keeps the order in which keys first appear.
func groupBy[T any, Key comparable](items []T, keyOf func(T) Key) (groups [][]T) {
	positions := map[Key]int{}
	for _, item := range items {
		position, seen := positions[keyOf(item)]
		if !seen {
			position = len(groups)
			positions[keyOf(item)] = position
			groups = append(groups, nil)
		}
		groups[position] = append(groups[position], item)
	}
	return groups
}

// An outlook is what a node has free, now or at some later time.
type outlook func(*room) gang.Room

// planOn uses a later outlook only for the members that earlier ones cannot hold. It keeps the nodes of one host next
// to each other, as mpiexec numbers their ranks that way.
func planOn(shape *gang.Shape, rooms []*room, outlooks ...outlook) []Place {
	free := make([][]gang.Room, len(outlooks))
	for i, freeOn := range outlooks {
		free[i] = make([]gang.Room, len(rooms))
		for j, r := range rooms {
			free[i][j] = freeOn(r)
		}
	}
	var places []Place
	for _, part := range shape.Plan(free...) {
		places = append(places, Place{Node: rooms[part.Room].Node, Counts: part.Counts})
	}
	return slices.Concat(groupBy(places, func(place Place) string { return place.Node.Host })...)
}
