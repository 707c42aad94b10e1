// Package gang works out where a gang's members go, how they are numbered, and at which addresses they meet.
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
		s.Needs, s.Sizes = append(s.Needs, resource.From(role.Template.GetNeeds())), append(s.Sizes, role.Size)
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

// Room is what one node has free.
type Room struct {
	Free resource.Amount
	GPUs resource.GPUs
}

// Empty is the room of a node that runs nothing.
func Empty(offer resource.Amount) Room {
	// The offer of a pool that has had no pilot yet may be boundless.
	const mostDevices = 1024
	return Room{offer, resource.FreeGPUs(min(offer.MilliGPUs, mostDevices*units.Milli))}
}

func (r Room) fits(need resource.Amount) int {
	return min(r.Free.Fits(need), r.GPUs.Fits(need.MilliGPUs))
}

func (r Room) less(count int, need resource.Amount) Room {
	if r.Free = r.Free.Plus(-count, need); need.MilliGPUs > 0 {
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
			room = room.less(count, s.Needs[role])
		}
	}
	return room, fits
}

func harder(a, b resource.Amount) int {
	return cmp.Or(cmp.Compare(b.MilliGPUs, a.MilliGPUs), cmp.Compare(len(b.Named), len(a.Named)),
		cmp.Compare(b.MilliCPUs, a.MilliCPUs), cmp.Compare(b.MemoryMiB, a.MemoryMiB))
}

func indices(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

// HardestFirst is the order in which roles are given room.
func (s *Shape) HardestFirst() []int {
	roles := indices(len(s.Needs))
	slices.SortStableFunc(roles, func(a, b int) int { return harder(s.Needs[a], s.Needs[b]) })
	return roles
}

// Part is the members that go to one room.
type Part struct {
	Room   int
	Counts []uint32
}

// Plan finds room for all members, or returns nil. Each view lists the same rooms, and is more generous than the one
// before; a later view is used only for what the earlier ones cannot hold. The first part has member 0.
func (s *Shape) Plan(views ...[]Room) []Part {
	var parts []Part
	if s.Nodes > 0 {
		parts = s.spread(views, s.Nodes)
	} else if parts = s.pack(views, s.HardestFirst()); parts == nil && len(s.Sizes) > 1 {
		parts = s.mix(views)
	}
	firstRole := func(p Part) int { return slices.IndexFunc(p.Counts, func(count uint32) bool { return count > 0 }) }
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(firstRole(a), firstRole(b)) })
	return parts
}

// mix tries other ways for roles that need different things, where one has taken room that only another could use.
func (s *Shape) mix(views [][]Room) []Part {
	// mostTries bounds the work for a gang that does not fit.
	const mostTries = 32
	widest, total := views[len(views)-1], resource.Amount{}
	choice := make([]int, len(s.Sizes))
	for _, room := range widest {
		total = total.Plus(1, room.Free.Max(resource.Amount{}))
		for role, need := range s.Needs {
			choice[role] += min(room.fits(need), 1)
		}
	}
	if total.Fits(s.Need(s.Sizes)) == 0 {
		return nil
	}
	roles := s.HardestFirst()
	slices.SortStableFunc(roles, func(a, b int) int { return cmp.Compare(choice[a], choice[b]) })
	parts := s.pack(views, roles)
	most := min(s.Size(), len(widest))
	for nodes := 2; parts == nil && nodes <= most; nodes += 1 + most/mostTries {
		parts = s.spread(views, nodes)
	}
	return parts
}

// deal shares each role out evenly. Its remainder starts where the previous role's ended, so totals are even too.
func (s *Shape) deal(nodes int) []Part {
	parts, next := make([]Part, nodes), 0
	for i := range parts {
		for _, size := range s.Sizes {
			parts[i].Counts = append(parts[i].Counts, size/uint32(nodes))
		}
	}
	for role, size := range s.Sizes {
		for range int(size) % nodes {
			parts[next].Counts[role]++
			next = (next + 1) % nodes
		}
	}
	return parts
}

func (s *Shape) spread(views [][]Room, nodes int) []Part {
	if len(views[0]) < nodes {
		return nil
	}
	parts, taken := s.deal(nodes), make([]bool, len(views[0]))
	homeless := indices(len(parts))
	// The parts that have the least choice choose first.
	choice := make([]int, len(parts))
	for i, part := range parts {
		if i > 0 && slices.Equal(part.Counts, parts[i-1].Counts) {
			choice[i] = choice[i-1]
			continue
		}
		for _, room := range views[len(views)-1] {
			if _, fits := s.Take(room, part.Counts); fits {
				choice[i]++
			}
		}
	}
	slices.SortStableFunc(homeless, func(a, b int) int { return cmp.Compare(choice[a], choice[b]) })
	for _, rooms := range views {
		// A part that is like the previous one goes on from where that one's search ended.
		var previous []uint32
		room := 0
		homeless = slices.DeleteFunc(homeless, func(i int) bool {
			if !slices.Equal(previous, parts[i].Counts) {
				previous, room = parts[i].Counts, 0
			}
			for ; room < len(rooms); room++ {
				if _, fits := s.Take(rooms[room], previous); fits && !taken[room] {
					parts[i].Room, taken[room] = room, true
					return true
				}
			}
			return false
		})
	}
	if len(homeless) > 0 {
		return nil
	}
	return parts
}

func (s *Shape) pack(views [][]Room, roles []int) []Part {
	for i, room := range views[0] {
		if room.Free.MilliCPUs <= 0 {
			continue
		}
		if _, fits := s.Take(room, s.Sizes); fits {
			return []Part{{i, s.Sizes}}
		}
	}
	views = slices.Clone(views)
	for i := range views {
		views[i] = slices.Clone(views[i])
	}
	counts := make([][]uint32, len(views[0]))
	for _, role := range roles {
		need, left := s.Needs[role], int(s.Sizes[role])
		for v := 0; v < len(views) && left > 0; v++ {
			for _, room := range roomiestFirst(views[v], need, counts) {
				count := min(left, views[v][room].fits(need))
				if count == 0 {
					break
				}
				if counts[room] == nil {
					counts[room] = make([]uint32, len(s.Sizes))
				}
				counts[room][role], left = counts[room][role]+uint32(count), left-count
				for _, rooms := range views {
					rooms[room] = rooms[room].less(count, need)
				}
			}
		}
		if left > 0 {
			return nil
		}
	}
	var parts []Part
	for room, some := range counts {
		if some != nil {
			parts = append(parts, Part{room, some})
		}
	}
	return parts
}

// roomiestFirst lists the rooms that fit the need, starting with those that the gang has a part in.
func roomiestFirst(rooms []Room, need resource.Amount, counts [][]uint32) []int {
	useful := slices.DeleteFunc(indices(len(rooms)), func(i int) bool { return rooms[i].fits(need) == 0 })
	slices.SortStableFunc(useful, func(a, b int) int {
		return cmp.Or(cmp.Compare(len(counts[b]), len(counts[a])), cmp.Compare(rooms[b].fits(need), rooms[a].fits(need)))
	})
	return useful
}
