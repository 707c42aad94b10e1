package host

import (
	"runtime"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// A Meter reads how busy the whole host is. What it cannot read stays at 0.
type Meter struct {
	// These are the seconds that all CPUs together had counted at the previous reading.
	busy, total float64
}

// Read gives the CPUs' use since the previous call, or at first since the host started.
func (m *Meter) Read() *pb.Gauges {
	g := &pb.Gauges{Cpus: uint32(runtime.NumCPU())}
	if cpus, err := cpu.Times(true); err == nil && len(cpus) > 0 {
		g.Cpus = uint32(len(cpus))
		g.CpuBusy = m.busySince(cpus)
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		used := memory.Total - min(memory.Available, memory.Total)
		g.MemoryMib = uint32(memory.Total >> 20)
		g.MemoryUsedMib = uint32(used >> 20)
	}
	if average, err := load.Avg(); err == nil {
		g.Load = float32(average.Load1)
	}
	return g
}

// busySince takes a new reading, and returns the share of the time since the previous one in which the CPUs were busy.
func (m *Meter) busySince(cpus []cpu.TimesStat) float32 {
	var now Meter
	for _, t := range cpus {
		busy := t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
		now.busy += busy
		now.total += busy + t.Idle + t.Iowait
	}
	previous := *m
	*m = now
	if now.total <= previous.total {
		return 0
	}
	share := (now.busy - previous.busy) / (now.total - previous.total)
	return float32(min(max(share, 0), 1))
}
