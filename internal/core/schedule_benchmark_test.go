package core

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// BenchmarkCommit times one task's end and the next one's placement, on busy nodes with as many unlike jobs. No kind of
// work that waits beside them should cost much more than none, and no size much more than another.
func BenchmarkCommit(b *testing.B) {
	besides := []struct {
		name  string
		group func(nodes int) *pb.Group
	}{
		{"nothing", func(int) *pb.Group { return array(1, 1) }},
		{"lower priority", func(int) *pb.Group { return array(1_000_000, 1, priority(-1)) }},
		{"higher priority", func(int) *pb.Group { return array(1_000_000, 32, priority(1)) }},
		{"gang", func(nodes int) *pb.Group { return gangOf(uint32(nodes/2), uint32(nodes/2), 32) }},
		{"gang that is too large", func(nodes int) *pb.Group { return gangOf(uint32(2*nodes), 0, 32) }},
	}
	for _, size := range []int{100, 1000} {
		for _, beside := range besides {
			b.Run(fmt.Sprint(size, "/", beside.name), func(b *testing.B) {
				w := busyWorld(b, size)
				w.submit(beside.group(size))
				for i := 0; b.Loop(); i++ {
					w.turnOver(w.agents[i%size])
				}
			})
		}
	}
}

func busyWorld(b *testing.B, size int) *world {
	w := newWorld(b)
	w.SetRoundTrip(0)
	for i := range int64(size) {
		need := resource.Amount{MilliCPUs: 1000 * (1 + i%8), MemoryMiB: 1000 + i}
		w.submit(array(1_000_000, 1, needing(need)))
	}
	for range size {
		w.newAgent(resource.Amount{MilliCPUs: 32_000, MemoryMiB: 128 << 10}, 0).connect()
	}
	w.settle()
	return w
}

// turnOver passes only one agent's messages on, and stores nothing.
func (w *world) turnOver(a *fakeAgent) {
	if len(a.running) > 0 {
		a.finish(0)
	}
	a.report()
	for session, orders := range w.Take(nil).Orders {
		w.agents[session-1].obey(orders)
	}
}
