package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Usage is what work has cost, and what to ask for next time.
type Usage struct {
	Jobs   []JobUsage  `json:"jobs"`
	Pools  []PoolUsage `json:"pools"`
	Advice []Advice    `json:"advice"`
	// Forgotten counts the jobs that are part of what was held, and of nothing else.
	Forgotten int `json:"forgotten"`
}

// Hours are amounts times their durations.
type Hours struct {
	Cores float64 `json:"core_hours"`
	// GPUs is nil where it is not known.
	GPUs      *float64 `json:"gpu_hours"`
	MemoryGiB float64  `json:"memory_gib_hours"`
}

// Cost is that of some attempts, whether or not they have succeeded.
type Cost struct {
	Attempts int64 `json:"attempts"`
	// Running attempts count in Booked, and not yet in Used.
	Running int64 `json:"running"`
	Booked  Hours `json:"booked"`
	Used    Hours `json:"used"`
	// Measured is the part of Booked whose use is known, and so is what to compare Used with.
	Measured Hours `json:"measured"`
}

// JobUsage leaves out the attempts that the job has taken over from an earlier one.
type JobUsage struct {
	Job  int    `json:"job"`
	Name string `json:"name"`
	Cost
}

// PoolUsage has "" as its Pool for the nodes of none.
type PoolUsage struct {
	Pool string `json:"pool"`
	Held Hours  `json:"held"`
	Cost
}

// Advice is what a step's tasks should ask for. It leaves out what has not been measured well enough.
type Advice struct {
	Job       int    `json:"job"`
	Step      string `json:"step"`
	Succeeded int64  `json:"succeeded"`
	CPUs      int    `json:"cpus,omitempty"`
	// Memory and Time are as --mem and --time take them.
	Memory string `json:"mem,omitempty"`
	Time   string `json:"time,omitempty"`
}

// UsageOf decodes one.
func UsageOf(u *pb.Usage) Usage {
	return Usage{
		Jobs:   All(u.Jobs, func(r *pb.UsageRow) JobUsage { return JobUsage{int(r.Job), r.Name, costOf(r)} }),
		Pools:  All(u.Pools, func(r *pb.UsageRow) PoolUsage { return PoolUsage{r.Name, hoursOf(r.Held), costOf(r)} }),
		Advice: All(u.Advice, adviceOf), Forgotten: int(u.Forgotten),
	}
}

func hoursOf(h *pb.Hours) Hours { return Hours{h.GetCores(), new(h.GetGpus()), h.GetMemoryGib()} }

func costOf(r *pb.UsageRow) Cost {
	cost := Cost{r.Attempts, r.Running, hoursOf(r.Booked), hoursOf(r.Used), hoursOf(r.Measured)}
	// How busy an attempt has kept its GPUs is not measured.
	cost.Used.GPUs, cost.Measured.GPUs = nil, nil
	return cost
}

func adviceOf(a *pb.Advice) Advice {
	advice := Advice{Job: int(a.Job), Step: a.Step, Succeeded: a.Succeeded, CPUs: int(a.Cpus)}
	advice.Memory = strings.Join(All(a.MemoryMib, sizeFlag), ",")
	if a.TimeLimit > 0 {
		advice.Time = units.FormatTime(time.Duration(a.TimeLimit))
	}
	return advice
}

// AdviceFlags writes advice as it is typed.
func AdviceFlags(advice Advice) string {
	var flags []string
	if advice.CPUs > 0 {
		flags = append(flags, fmt.Sprint("--cpus ", advice.CPUs))
	}
	if advice.Memory != "" {
		flags = append(flags, "--mem "+advice.Memory)
	}
	if advice.Time != "" {
		flags = append(flags, "--time "+advice.Time)
	}
	return strings.Join(flags, " ")
}

func sizeFlag(mib int64) string {
	if mib < 1024 {
		return fmt.Sprintf("%dM", mib)
	}
	return fmt.Sprintf("%gG", float64(mib)/1024)
}
