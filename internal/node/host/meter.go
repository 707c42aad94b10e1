package host

import (
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// A Meter reads how busy the whole host is. What it cannot read stays at 0.
type Meter struct{ busy, total float64 }

// Read gives the CPUs' use since the previous call, or at first since the host started.
func (m *Meter) Read() *pb.Gauges {
	g := &pb.Gauges{Cpus: uint32(runtime.NumCPU())}
	if each, err := cpu.Times(true); err == nil && len(each) > 0 {
		var busy, total float64
		for _, t := range each {
			working := t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
			busy, total = busy+working, total+working+t.Idle+t.Iowait
		}
		if g.Cpus = uint32(len(each)); total > m.total {
			g.CpuBusy = float32(min(max((busy-m.busy)/(total-m.total), 0), 1))
		}
		m.busy, m.total = busy, total
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		g.MemoryMib, g.MemoryUsedMib = uint32(memory.Total>>20), uint32((memory.Total-min(memory.Available, memory.Total))>>20)
	}
	if average, err := load.Avg(); err == nil {
		g.Load = float32(average.Load1)
	}
	return g
}

// GPUQuery is the command whose output AddGPUs reads.
var GPUQuery = []string{"nvidia-smi", "--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits"}

// AddGPUs fills in the figures of the GPUs with the given ids, which are indices or the starts of UUIDs.
func AddGPUs(g *pb.Gauges, output string, ids []string) {
	var busy, count float64
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.ReplaceAll(strings.TrimSpace(line), " ", ""), ",")
		if len(fields) != 5 || !slices.ContainsFunc(ids, func(id string) bool {
			return id == fields[0] || strings.HasPrefix(id, "GPU-") && strings.HasPrefix(fields[1], id)
		}) {
			continue
		}
		// A figure that a card lacks reads [N/A].
		number := func(i int) uint32 {
			value, _ := strconv.ParseUint(fields[i], 10, 31)
			return uint32(value)
		}
		busy, count = busy+float64(min(number(2), 100))/100, count+1
		g.GpuMemoryUsedMib, g.GpuMemoryMib = g.GpuMemoryUsedMib+number(3), g.GpuMemoryMib+number(4)
	}
	g.GpuBusy = float32(busy / max(count, 1))
}
