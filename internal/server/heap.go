package server

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets a heap double between collections. A large one, which a login node can ill afford, grows only by half.
const (
	largeHeap       = 256 << 20
	usualGrowth     = 100
	largeHeapGrowth = 50
)

func (s *Server) limitHeapGrowth() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := usualGrowth
	for s.sleep(tickInterval) {
		metrics.Read(live)
		wanted := usualGrowth
		if live[0].Value.Uint64() > largeHeap {
			wanted = largeHeapGrowth
		}
		// Setting it stops all goroutines for a moment.
		if wanted != current {
			debug.SetGCPercent(wanted)
			current = wanted
		}
	}
}
