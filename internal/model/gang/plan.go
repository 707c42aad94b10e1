package gang

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// Part is the members that go to one room.
type Part struct {
	Room int
	// Counts has the number of members of each role.
	Counts []uint32
}

func (p Part) firstRole() int {
	return slices.IndexFunc(p.Counts, func(count uint32) bool { return count > 0 })
}

// Plan finds room for all members, or returns nil. Each view lists the same rooms, and is more generous than the one
// before; a later view is used only for what the earlier ones cannot hold. The first part has member 0.
func (s *Shape) Plan(views ...[]Room) []Part {
	parts := s.place(views)
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(a.firstRole(), b.firstRole()) })
	return parts
}

func (s *Shape) place(views [][]Room) []Part {
	if s.Nodes > 0 {
		return s.spread(views, s.Nodes)
	}
	parts := s.pack(views, s.HardestFirst())
	if parts == nil && len(s.Sizes) > 1 {
		return s.tryOtherWays(views)
	}
	return parts
}

// tryOtherWays is for roles that need different things, where pack has given one the room that only another could use.
func (s *Shape) tryOtherWays(views [][]Room) []Part {
	// mostTries bounds the work for a gang that does not fit.
	const mostTries = 32
	widest := views[len(views)-1]
	var total resource.Amount
	// choices has, for each role, the number of rooms that can hold a member.
	choices := make([]int, len(s.Sizes))
	for _, room := range widest {
		total = total.Plus(1, room.Free.AtLeastZero())
		for role, need := range s.Needs {
			choices[role] += min(room.fits(need), 1)
		}
	}
	if total.Fits(s.Need(s.Sizes)) == 0 {
		return nil
	}
	roles := s.HardestFirst()
	slices.SortStableFunc(roles, func(a, b int) int { return cmp.Compare(choices[a], choices[b]) })
	if parts := s.pack(views, roles); parts != nil {
		return parts
	}
	mostNodes := min(s.Size(), len(widest))
	for nodes := 2; nodes <= mostNodes; nodes += 1 + mostNodes/mostTries {
		if parts := s.spread(views, nodes); parts != nil {
			return parts
		}
	}
	return nil
}

// spread puts even parts into exactly so many rooms, or returns nil.
func (s *Shape) spread(views [][]Room, nodes int) []Part {
	if len(views[0]) < nodes {
		return nil
	}
	parts := s.splitEvenly(nodes)
	unplaced := s.fewestChoicesFirst(parts, views[len(views)-1])
	taken := make([]bool, len(views[0]))
	for _, rooms := range views {
		unplaced = s.assignRooms(parts, unplaced, rooms, taken)
	}
	if len(unplaced) > 0 {
		return nil
	}
	return parts
}

// splitEvenly shares each role out. Its remainder starts where the previous role's ended, so totals are even too.
func (s *Shape) splitEvenly(nodes int) []Part {
	parts := make([]Part, nodes)
	for i := range parts {
		for _, size := range s.Sizes {
			parts[i].Counts = append(parts[i].Counts, size/uint32(nodes))
		}
	}
	next := 0
	for role, size := range s.Sizes {
		for range int(size) % nodes {
			parts[next].Counts[role]++
			next = (next + 1) % nodes
		}
	}
	return parts
}

// fewestChoicesFirst returns the indices of the parts, ordered by how many of the rooms can hold each.
func (s *Shape) fewestChoicesFirst(parts []Part, rooms []Room) []int {
	choices := make([]int, len(parts))
	for i, part := range parts {
		if i > 0 && slices.Equal(part.Counts, parts[i-1].Counts) {
			choices[i] = choices[i-1]
			continue
		}
		for _, room := range rooms {
			if s.fitsIn(room, part.Counts) {
				choices[i]++
			}
		}
	}
	order := indices(len(parts))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(choices[a], choices[b]) })
	return order
}

// assignRooms gives each unplaced part the first room that holds it and is not taken. It returns those still unplaced.
func (s *Shape) assignRooms(parts []Part, unplaced []int, rooms []Room, taken []bool) (left []int) {
	var previous []uint32
	room := 0
	for _, i := range unplaced {
		counts := parts[i].Counts
		// A part that is like the previous one goes on from where that one's search ended.
		if !slices.Equal(previous, counts) {
			previous = counts
			room = 0
		}
		isUsable := func(room int) bool { return !taken[room] && s.fitsIn(rooms[room], counts) }
		for room < len(rooms) && !isUsable(room) {
			room++
		}
		if room == len(rooms) {
			left = append(left, i)
			continue
		}
		parts[i].Room = room
		taken[room] = true
	}
	return left
}

// pack uses as few rooms as it can, or returns nil. The roles choose in the given order.
func (s *Shape) pack(views [][]Room, roles []int) []Part {
	for i, room := range views[0] {
		// The first test is the cheap one, and rules out most rooms of a busy fleet.
		if room.Free.MilliCPUs > 0 && s.fitsIn(room, s.Sizes) {
			return []Part{{i, s.Sizes}}
		}
	}
	views = slices.Clone(views)
	for i := range views {
		views[i] = slices.Clone(views[i])
	}
	// counts has the Counts of each room's part, or nil if it has none.
	counts := make([][]uint32, len(views[0]))
	for _, role := range roles {
		if !s.packRole(role, views, counts) {
			return nil
		}
	}
	var parts []Part
	for room, members := range counts {
		if members != nil {
			parts = append(parts, Part{room, members})
		}
	}
	return parts
}

// packRole adds a role's members to counts, and takes their room out of all views. It reports whether all have fitted.
func (s *Shape) packRole(role int, views [][]Room, counts [][]uint32) bool {
	need := s.Needs[role]
	left := int(s.Sizes[role])
	for _, view := range views {
		if left == 0 {
			break
		}
		for _, room := range largestFirst(view, need, counts) {
			count := min(left, view[room].fits(need))
			if count == 0 {
				break
			}
			if counts[room] == nil {
				counts[room] = make([]uint32, len(s.Sizes))
			}
			counts[room][role] += uint32(count)
			left -= count
			for _, rooms := range views {
				rooms[room] = rooms[room].minus(count, need)
			}
		}
	}
	return left == 0
}

// largestFirst lists the rooms that fit the need: first those that the gang has a part in, and then by how often the
// need fits.
func largestFirst(rooms []Room, need resource.Amount, counts [][]uint32) []int {
	useful := slices.DeleteFunc(indices(len(rooms)), func(i int) bool { return rooms[i].fits(need) == 0 })
	slices.SortStableFunc(useful, func(a, b int) int {
		return cmp.Or(cmp.Compare(len(counts[b]), len(counts[a])), cmp.Compare(rooms[b].fits(need), rooms[a].fits(need)))
	})
	return useful
}
