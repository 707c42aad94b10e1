package gang

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

func amount(cpus, gpus float64) resource.Amount {
	return resource.Amount{MilliCPUs: int64(cpus * 1000), MilliGPUs: int64(gpus * 1000)}
}

func memory(cpus, gib int64) resource.Amount {
	return resource.Amount{MilliCPUs: cpus * 1000, MemoryMiB: gib << 10}
}

func TestPlans(t *testing.T) {
	ps, trainer := amount(1, 0), amount(1, 1)
	for name, c := range map[string]struct {
		shape  Shape
		offers []resource.Amount
		want   []Part
	}{
		"one node if one will do": {Shape{[]resource.Amount{ps}, []uint32{3}, 0}, []resource.Amount{amount(2, 0), amount(4, 0)}, []Part{{1, []uint32{3}}}},
		"as few as will do": {
			Shape{[]resource.Amount{ps}, []uint32{6}, 0}, []resource.Amount{amount(1, 0), amount(3, 0), amount(4, 0)}, []Part{{1, []uint32{2}}, {2, []uint32{4}}},
		},
		"remainders take turns": {
			Shape{[]resource.Amount{ps, ps}, []uint32{1, 2}, 3}, slices.Repeat([]resource.Amount{ps}, 3),
			[]Part{{0, []uint32{1, 0}}, {1, []uint32{0, 1}}, {2, []uint32{0, 1}}},
		},
		"the node with GPUs is kept for them, and member 0 comes first": {
			Shape{[]resource.Amount{ps, trainer}, []uint32{1, 2}, 0}, []resource.Amount{amount(2, 2), amount(1, 0)}, []Part{{1, []uint32{1, 0}}, {0, []uint32{0, 2}}},
		},
		"the same when spread": {
			Shape{[]resource.Amount{ps, trainer}, []uint32{1, 1}, 2}, []resource.Amount{amount(2, 2), amount(1, 0)}, []Part{{1, []uint32{1, 0}}, {0, []uint32{0, 1}}},
		},
		"roles that fit only side by side": {
			Shape{[]resource.Amount{memory(2, 1), memory(1, 5)}, []uint32{2, 2}, 0}, []resource.Amount{memory(4, 8), memory(4, 8)},
			[]Part{{0, []uint32{1, 1}}, {1, []uint32{1, 1}}},
		},
		"the node with memory is kept for it": {
			Shape{[]resource.Amount{memory(4, 0), memory(1, 6)}, []uint32{1, 1}, 0}, []resource.Amount{memory(4, 8), memory(4, 2)},
			[]Part{{1, []uint32{1, 0}}, {0, []uint32{0, 1}}},
		},
		"no fraction spans two GPUs": {Shape{[]resource.Amount{amount(1, 0.6)}, []uint32{3}, 0}, []resource.Amount{amount(8, 2)}, nil},
		"too few nodes":              {Shape{[]resource.Amount{ps}, []uint32{2}, 2}, []resource.Amount{amount(8, 0)}, nil},
	} {
		var rooms []Room
		for _, offer := range c.offers {
			rooms = append(rooms, Empty(offer))
		}
		if difference := cmp.Diff(c.want, c.shape.Plan(rooms)); difference != "" {
			t.Errorf("%s:\n%s", name, difference)
		}
	}
}

func TestRandomPlansAreWholeAndFit(t *testing.T) {
	random, found := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		var shape Shape
		for range 1 + random.IntN(3) {
			shape.Needs = append(shape.Needs, amount(float64(1+random.IntN(4))/2, []float64{0, 0, 0.4, 1}[random.IntN(4)]))
			shape.Sizes = append(shape.Sizes, 1+random.Uint32N(4))
		}
		shape.Nodes = random.IntN(2) * random.IntN(shape.Size()+1)
		var rooms []Room
		for range 6 {
			rooms = append(rooms, Empty(amount(float64(random.IntN(8)), float64(random.IntN(3)))))
		}
		parts := shape.Plan(rooms)
		if parts == nil {
			continue
		}
		found++
		placed, used, sizes := make([]uint32, len(shape.Sizes)), map[int]bool{}, []int{}
		for _, part := range parts {
			if _, fits := shape.Take(rooms[part.Room], part.Counts); !fits || used[part.Room] {
				t.Fatalf("%+v does not fit %+v", parts, rooms)
			}
			used[part.Room], sizes = true, append(sizes, sum(part.Counts))
			for role, count := range part.Counts {
				placed[role] += count
			}
		}
		uneven := len(parts) != shape.Nodes || slices.Max(sizes)-slices.Min(sizes) > 1
		if !slices.Equal(placed, shape.Sizes) || parts[0].Counts[0] == 0 || shape.Nodes > 0 && uneven {
			t.Fatalf("%+v is no plan for %+v", parts, shape)
		}
	}
	if found < 1000 {
		t.Fatalf("only %d had a plan", found)
	}
}

func TestAddresses(t *testing.T) {
	host := func(via string, addresses ...string) *pb.Endpoint {
		return &pb.Endpoint{Via: via, Addresses: addresses}
	}
	for name, c := range map[string]struct {
		hosts []*pb.Endpoint
		want  []string
	}{
		"one host": {[]*pb.Endpoint{host("", "10.0.0.1/24", "10.1.0.1/24"), host("", "10.1.0.1/24", "10.0.0.1/24")}, []string{Loopback, Loopback}},
		"agents that reached the server on different networks": {
			[]*pb.Endpoint{host("", "10.1.0.1/24", "10.0.0.1/24"), host("", "10.0.0.2/24", "10.1.0.2/24")}, []string{"10.1.0.1", "10.1.0.2"},
		},
		"a bridge that every host has": {
			[]*pb.Endpoint{host("", "172.17.0.1/16", "10.0.0.1/24"), host("", "172.17.0.1/16", "10.0.0.2/24")}, []string{"10.0.0.1", "10.0.0.2"},
		},
		"routed racks, and an agent beside the server": {
			[]*pb.Endpoint{host("127.0.0.1", "192.168.0.9/24", "10.0.1.1/24"), host("10.0.1.1", "10.0.2.1/24")}, []string{"10.0.1.1", "10.0.2.1"},
		},
		"two nodes on one of the hosts": {
			[]*pb.Endpoint{host("", "10.0.0.1/24"), host("", "10.0.0.1/24"), host("", "fd00::2/64", "10.0.0.2/24")}, []string{"10.0.0.1", "10.0.0.1", "10.0.0.2"},
		},
	} {
		if got := Addresses(c.hosts); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
