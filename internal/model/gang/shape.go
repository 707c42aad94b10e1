// Package gang works out where a gang's members go, how they are numbered, and at which addresses they meet.
//
// A gang has roles, and each role has members that all need the same. The members on one node are a part.
package gang

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// Shape is all that placement knows of a gang.
type Shape struct {
	// Needs and Sizes have an entry for each role.
	Needs []resource.Amount
	Sizes []uint32
	// Nodes is as in pb.Gang.
	Nodes int
}

// ShapeOf reads a gang that spec.Check has accepted.
func ShapeOf(gang *pb.Gang) *Shape {
	s := &Shape{Nodes: int(gang.Nodes)}
	for _, role := range gang.Roles {
		s.Needs = append(s.Needs, resource.From(role.Template.GetNeeds()))
		s.Sizes = append(s.Sizes, role.Size)
	}
	return s
}

// Size is the number of members.
func (s *Shape) Size() int { return sum(s.Sizes) }

func sum(counts []uint32) (total int) {
	for _, count := range counts {
		total += int(count)
	}
	return total
}

// Need is what so many members of each role need together.
func (s *Shape) Need(counts []uint32) (total resource.Amount) {
	for role, count := range counts {
		total = total.Plus(int(count), s.Needs[role])
	}
	return total
}

func (s *Shape) String() string {
	description := fmt.Sprintf("%s for %s", s.Need(s.Sizes), text.Count(s.Size(), "member"))
	if s.Nodes > 0 {
		description += " on " + text.Count(s.Nodes, "node")
	}
	return description
}

// HardestFirst is the order in which roles are given room: by GPUs, named resources, CPUs and then memory.
func (s *Shape) HardestFirst() []int {
	roles := indices(len(s.Needs))
	slices.SortStableFunc(roles, func(a, b int) int { return largerFirst(s.Needs[a], s.Needs[b]) })
	return roles
}

func largerFirst(a, b resource.Amount) int {
	return cmp.Or(cmp.Compare(b.MilliGPUs, a.MilliGPUs), cmp.Compare(len(b.Named), len(a.Named)),
		cmp.Compare(b.MilliCPUs, a.MilliCPUs), cmp.Compare(b.MemoryMiB, a.MemoryMiB))
}

// indices returns 0 to n-1.
func indices(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

// Room is what one node has free.
type Room struct {
	Free resource.Amount
	GPUs resource.GPUs
}

// EmptyRoom is the room of a node that runs nothing.
func EmptyRoom(offer resource.Amount) Room {
	// The offer of a pool that has had no pilot yet may be boundless.
	const mostDevices = 1024
	return Room{offer, resource.FreeGPUs(min(offer.MilliGPUs, mostDevices*units.Milli))}
}

// fits returns how many times a need fits.
func (r Room) fits(need resource.Amount) int {
	return min(r.Free.Fits(need), r.GPUs.Fits(need.MilliGPUs))
}

// minus returns what is left after count times the need. It does not change r.
func (r Room) minus(count int, need resource.Amount) Room {
	r.Free = r.Free.Plus(-count, need)
	if need.MilliGPUs > 0 {
		r.GPUs = slices.Clone(r.GPUs)
		for range min(count, r.GPUs.Fits(need.MilliGPUs)) {
			r.GPUs.Take(need.MilliGPUs)
		}
	}
	return r
}

// Take returns what is left of a room after some members of each role, and whether they fit.
func (s *Shape) Take(room Room, counts []uint32) (left Room, fits bool) {
	fits = true
	for _, role := range s.HardestFirst() {
		if count := int(counts[role]); count > 0 {
			fits = fits && room.fits(s.Needs[role]) >= count
			room = room.minus(count, s.Needs[role])
		}
	}
	return room, fits
}

func (s *Shape) fitsIn(room Room, counts []uint32) bool {
	_, fits := s.Take(room, counts)
	return fits
}
