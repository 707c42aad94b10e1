package gang

import (
	"flag"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// TestMain makes rapid's checks few and repeatable, unless flags say otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "1000")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

func amount(cpus, gpus float64) resource.Amount {
	return resource.Amount{MilliCPUs: int64(cpus * 1000), MilliGPUs: int64(gpus * 1000)}
}

func memory(cpus, gib int64) resource.Amount {
	return resource.Amount{MilliCPUs: cpus * 1000, MemoryMiB: gib << 10}
}

func TestPlans(t *testing.T) {
	type amounts = []resource.Amount
	ps, trainer := amount(1, 0), amount(1, 1)
	for name, test := range map[string]struct {
		shape  Shape
		offers amounts
		want   []Part
	}{
		"one node if one will do": {
			shape:  Shape{Needs: amounts{ps}, Sizes: []uint32{3}},
			offers: amounts{amount(2, 0), amount(4, 0)},
			want:   []Part{{1, []uint32{3}}},
		},
		"as few as will do": {
			shape:  Shape{Needs: amounts{ps}, Sizes: []uint32{6}},
			offers: amounts{amount(1, 0), amount(3, 0), amount(4, 0)},
			want:   []Part{{1, []uint32{2}}, {2, []uint32{4}}},
		},
		"remainders take turns": {
			shape:  Shape{Needs: amounts{ps, ps}, Sizes: []uint32{1, 2}, Nodes: 3},
			offers: amounts{ps, ps, ps},
			want:   []Part{{0, []uint32{1, 0}}, {1, []uint32{0, 1}}, {2, []uint32{0, 1}}},
		},
		"the node with GPUs is kept for them, and member 0 comes first": {
			shape:  Shape{Needs: amounts{ps, trainer}, Sizes: []uint32{1, 2}},
			offers: amounts{amount(2, 2), amount(1, 0)},
			want:   []Part{{1, []uint32{1, 0}}, {0, []uint32{0, 2}}},
		},
		"the same when spread": {
			shape:  Shape{Needs: amounts{ps, trainer}, Sizes: []uint32{1, 1}, Nodes: 2},
			offers: amounts{amount(2, 2), amount(1, 0)},
			want:   []Part{{1, []uint32{1, 0}}, {0, []uint32{0, 1}}},
		},
		"roles that fit only side by side": {
			shape:  Shape{Needs: amounts{memory(2, 1), memory(1, 5)}, Sizes: []uint32{2, 2}},
			offers: amounts{memory(4, 8), memory(4, 8)},
			want:   []Part{{0, []uint32{1, 1}}, {1, []uint32{1, 1}}},
		},
		"the node with memory is kept for it": {
			shape:  Shape{Needs: amounts{memory(4, 0), memory(1, 6)}, Sizes: []uint32{1, 1}},
			offers: amounts{memory(4, 8), memory(4, 2)},
			want:   []Part{{1, []uint32{1, 0}}, {0, []uint32{0, 1}}},
		},
		"no fraction spans two GPUs": {
			shape:  Shape{Needs: amounts{amount(1, 0.6)}, Sizes: []uint32{3}},
			offers: amounts{amount(8, 2)},
		},
		"too few nodes": {
			shape:  Shape{Needs: amounts{ps}, Sizes: []uint32{2}, Nodes: 2},
			offers: amounts{amount(8, 0)},
		},
	} {
		var rooms []Room
		for _, offer := range test.offers {
			rooms = append(rooms, EmptyRoom(offer))
		}
		if difference := cmp.Diff(test.want, test.shape.Plan(rooms)); difference != "" {
			t.Errorf("%s:\n%s", name, difference)
		}
	}
}

func drawShape(t *rapid.T) (shape Shape) {
	for range rapid.IntRange(1, 3).Draw(t, "roles") {
		cpus := rapid.SampledFrom([]float64{0.5, 1, 1.5, 2}).Draw(t, "cpus")
		gpus := rapid.SampledFrom([]float64{0, 0, 0.4, 1}).Draw(t, "gpus")
		shape.Needs = append(shape.Needs, amount(cpus, gpus))
		shape.Sizes = append(shape.Sizes, rapid.Uint32Range(1, 4).Draw(t, "size"))
	}
	if rapid.Bool().Draw(t, "isSpread") {
		shape.Nodes = rapid.IntRange(1, shape.Size()).Draw(t, "nodes")
	}
	return shape
}

func drawRoom(t *rapid.T) Room {
	cpus := rapid.IntRange(0, 7).Draw(t, "cpus")
	gpus := rapid.IntRange(0, 2).Draw(t, "gpus")
	return EmptyRoom(amount(float64(cpus), float64(gpus)))
}

func TestEveryPlanIsWholeAndFits(t *testing.T) {
	var tried, planned int
	rapid.Check(t, func(t *rapid.T) {
		shape := drawShape(t)
		rooms := rapid.SliceOfN(rapid.Custom(drawRoom), 6, 6).Draw(t, "rooms")
		tried++
		if parts := shape.Plan(rooms); parts != nil {
			planned++
			checkPlan(t, shape, rooms, parts)
		}
	})
	if planned < tried/5 {
		t.Fatalf("only %d of %d had a plan", planned, tried)
	}
}

func checkPlan(t *rapid.T, shape Shape, rooms []Room, parts []Part) {
	placed := make([]uint32, len(shape.Sizes))
	used := map[int]bool{}
	var partSizes []int
	for _, part := range parts {
		if used[part.Room] || !shape.fitsIn(rooms[part.Room], part.Counts) {
			t.Fatalf("%+v does not fit", parts)
		}
		used[part.Room] = true
		partSizes = append(partSizes, sum(part.Counts))
		for role, count := range part.Counts {
			placed[role] += count
		}
	}
	if !slices.Equal(placed, shape.Sizes) {
		t.Fatalf("%+v does not have each member once", parts)
	}
	if parts[0].Counts[0] == 0 {
		t.Fatalf("%+v does not start with member 0", parts)
	}
	isEven := len(parts) == shape.Nodes && slices.Max(partSizes)-slices.Min(partSizes) <= 1
	if shape.Nodes > 0 && !isEven {
		t.Fatalf("%+v is not spread evenly", parts)
	}
}

func TestAddresses(t *testing.T) {
	node := func(via string, addresses ...string) *pb.Endpoint {
		return &pb.Endpoint{Via: via, Addresses: addresses}
	}
	for name, test := range map[string]struct {
		nodes []*pb.Endpoint
		want  []string
	}{
		"one host": {
			[]*pb.Endpoint{node("", "10.0.0.1/24", "10.1.0.1/24"), node("", "10.1.0.1/24", "10.0.0.1/24")},
			[]string{Loopback, Loopback},
		},
		"agents that reached the server on different networks": {
			[]*pb.Endpoint{node("", "10.1.0.1/24", "10.0.0.1/24"), node("", "10.0.0.2/24", "10.1.0.2/24")},
			[]string{"10.1.0.1", "10.1.0.2"},
		},
		"a bridge that every host has": {
			[]*pb.Endpoint{node("", "172.17.0.1/16", "10.0.0.1/24"), node("", "172.17.0.1/16", "10.0.0.2/24")},
			[]string{"10.0.0.1", "10.0.0.2"},
		},
		"routed racks, and an agent beside the server": {
			[]*pb.Endpoint{node("127.0.0.1", "192.168.0.9/24", "10.0.1.1/24"), node("10.0.1.1", "10.0.2.1/24")},
			[]string{"10.0.1.1", "10.0.2.1"},
		},
		"two nodes on one of the hosts": {
			[]*pb.Endpoint{node("", "10.0.0.1/24"), node("", "10.0.0.1/24"), node("", "fd00::2/64", "10.0.0.2/24")},
			[]string{"10.0.0.1", "10.0.0.1", "10.0.0.2"},
		},
	} {
		if got := Addresses(test.nodes); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
