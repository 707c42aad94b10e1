package host

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// GPUQuery is the command whose output NvidiaReadings takes, and ProcessQuery that for MemoryByProcess.
var (
	GPUQuery = []string{
		"nvidia-smi", "--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits",
	}
	ProcessQuery = []string{"nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"}
)

// These are the columns of GPUQuery's output.
const (
	gpuIndex = iota
	gpuUUID
	gpuPercentBusy
	gpuUsedMiB
	gpuTotalMiB
	gpuColumns
)

// A GPUReading is how one GPU stands. A figure that its driver does not tell is nil.
type GPUReading struct {
	PercentBusy, UsedMiB, TotalMiB *uint32
}

// figure returns nil for what is no number, such as [N/A].
func figure(s string, unit uint64) *uint32 {
	value, err := strconv.ParseUint(strings.TrimSpace(s), 10, 64)
	if err != nil || value/unit > 1<<24 {
		return nil
	}
	return new(uint32(value / unit))
}

// rowsOf returns the lines of nvidia-smi's output that have so many columns.
func rowsOf(output string, columns int) (rows [][]string) {
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.ReplaceAll(strings.TrimSpace(line), " ", ""), ",")
		if len(fields) == columns {
			rows = append(rows, fields)
		}
	}
	return rows
}

// NvidiaReadings returns one for each of the share's GPUs, whose ids are indices or the starts of UUIDs.
func (s Share) NvidiaReadings(output string) []GPUReading {
	readings := make([]GPUReading, len(s.GPUs))
	for _, row := range rowsOf(output, gpuColumns) {
		position := slices.IndexFunc(s.GPUs, func(id string) bool {
			startsUUID := strings.HasPrefix(id, "GPU-") && strings.HasPrefix(row[gpuUUID], id)
			return id == row[gpuIndex] || startsUUID
		})
		if position >= 0 {
			readings[position] = GPUReading{
				figure(row[gpuPercentBusy], 1), figure(row[gpuUsedMiB], 1), figure(row[gpuTotalMiB], 1),
			}
		}
	}
	return readings
}

// CanTellGPUsApart is false if an index may mean one card to a task, and another to nvidia-smi.
func (s Share) CanTellGPUsApart() bool {
	isIndex := func(id string) bool { return figure(id, 1) != nil }
	cards := s.gpuList.driver.cards
	return len(cards) == 0 || !slices.ContainsFunc(s.GPUs, isIndex) || indicesAreSure(cards, s.GPUs)
}

// MemoryByProcess returns the MiB that each process holds on GPUs.
func MemoryByProcess(output string) map[int]uint32 {
	held := map[int]uint32{}
	for _, row := range rowsOf(output, 2) {
		if pid, mib := figure(row[0], 1), figure(row[1], 1); pid != nil && mib != nil {
			held[int(*pid)] += *mib
		}
	}
	return held
}

// HasAMDGPUs reports whether AMDReadings can say anything about the share's GPUs.
func (s Share) HasAMDGPUs() bool { return len(s.GPUs) > 0 && len(s.gpuList.driver.folders) > 0 }

// AMDReadings returns one for each of the share's GPUs. It blocks for as long as the driver does.
func (s Share) AMDReadings() []GPUReading {
	folders := s.gpuList.driver.folders
	readings := make([]GPUReading, len(s.GPUs))
	for position, id := range s.GPUs {
		index := figure(id, 1)
		if index == nil || int(*index) >= len(folders) {
			continue
		}
		read := func(name string, unit uint64) *uint32 {
			content, _ := os.ReadFile(folders[*index] + "/" + name)
			return figure(string(content), unit)
		}
		const mebibyte = 1 << 20
		readings[position] = GPUReading{
			read("gpu_busy_percent", 1), read("mem_info_vram_used", mebibyte), read("mem_info_vram_total", mebibyte),
		}
	}
	return readings
}

// AddGPUs fills in the figures of all the GPUs together.
func AddGPUs(g *pb.Gauges, readings []GPUReading) {
	var percent, count uint32
	for _, r := range readings {
		if r.PercentBusy != nil {
			count++
			percent += min(*r.PercentBusy, 100)
		}
		if r.UsedMiB != nil && r.TotalMiB != nil {
			g.GpuMemoryUsedMib += *r.UsedMiB
			g.GpuMemoryMib += *r.TotalMiB
		}
	}
	g.GpuBusy = float32(percent) / float32(100*max(count, 1))
}

// Use is what the reading shows of a task that has the whole GPU. It is nil if it shows nothing.
func (r GPUReading) Use() *pb.GpuUse {
	if r.PercentBusy != nil {
		return &pb.GpuUse{BusyReadings: 1, BusyPercentSum: uint64(min(*r.PercentBusy, 100)), PeakMemoryMib: r.UsedMiB}
	}
	if r.UsedMiB != nil {
		return &pb.GpuUse{PeakMemoryMib: r.UsedMiB}
	}
	return nil
}
