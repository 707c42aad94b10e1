package slurm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
)

// termsVariable carries a job's terms to the agents, so that a thousand nodes do not each ask the controller.
const termsVariable = "SLURM_MUSTER_TERMS"

// terms say what a job has been given. Memory is in MiB, and 0 is no limit, or not known.
type terms struct {
	// Ends is in seconds since 1970.
	Ends int64
	// HostsByMemory has what Slurm has booked, which with threads is not the request times the CPUs.
	HostsByMemory map[int64][]string
	// The requests count where Slurm books no memory.
	PerNode, PerCPU, PerGPU int64

	// hostsByGPUs is set if a step would get only one task's GPUs.
	hostsByGPUs map[int][]string
}

func (t terms) encode() string {
	// It holds only numbers and text.
	encoded, _ := json.Marshal(t)
	// Linux takes no longer variable.
	if len(encoded) > 100_000 {
		t.HostsByMemory = nil
		return t.encode()
	}
	return string(encoded)
}

func givenTerms() (t terms, isGiven bool) {
	err := json.Unmarshal([]byte(os.Getenv(termsVariable)), &t)
	return t, err == nil
}

func (c component) terms(ctx context.Context) terms {
	// Before 23.02 Slurm exports no end time, and it may not export the memory that a job gets by default.
	t := terms{
		Ends:    envNumber("SLURM_JOB_END_TIME"),
		PerNode: envNumber("SLURM_MEM_PER_NODE" + c.suffix),
		PerCPU:  envNumber("SLURM_MEM_PER_CPU" + c.suffix),
		PerGPU:  envNumber("SLURM_MEM_PER_GPU" + c.suffix),
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	asked := time.Now()
	out, _ := batch.Run(ctx, withoutStepVariables(), "", "scontrol", "--details", "show", "job", "--oneliner", c.id)
	for description := range strings.Lines(out) {
		// The first job of a heterogeneous one, or of an array, is shown with all the others.
		if strings.HasPrefix(description, "JobId="+c.id+" ") {
			t.complete(description, asked)
		}
	}
	return t
}

var (
	bookedNodes = lazy.Regexp(`\sNodes=(\S+) CPU_IDs=\S* Mem=(\d+) GRES=(\S*)`)
	bookedGPUs  = lazy.Regexp(`(?:^|,)gpu(?::[^:,(]+)?(?::|\(CNT:)(\d+)`)
)

// complete reads scontrol's description. It adds up durations, since a date would depend on the time zone. Words
// such as UNLIMITED, INVALID and Partition_Limit do not parse, and change nothing.
func (t *terms) complete(description string, now time.Time) {
	fields := map[string]string{}
	for field := range strings.FieldsSeq(description) {
		if name, value, ok := strings.Cut(field, "="); ok {
			fields[name] = value
		}
	}
	if limit, err := units.ParseTime(fields["TimeLimit"]); err == nil && limit > 0 {
		used, _ := units.ParseTime(fields["RunTime"])
		t.Ends = now.Add(limit - used).Unix()
	}
	if t.PerNode == 0 && t.PerCPU == 0 && t.PerGPU == 0 {
		t.PerNode, _ = units.ParseSize(fields["MinMemoryNode"])
		t.PerCPU, _ = units.ParseSize(fields["MinMemoryCPU"])
	}
	t.HostsByMemory, t.hostsByGPUs = map[int64][]string{}, map[int][]string{}
	for _, booked := range bookedNodes().FindAllStringSubmatch(description, -1) {
		memory, _ := strconv.ParseInt(booked[2], 10, 64)
		t.HostsByMemory[memory] = append(t.HostsByMemory[memory], booked[1])
		gpus := countGPUs(booked[3])
		t.hostsByGPUs[gpus] = append(t.hostsByGPUs[gpus], booked[1])
	}
	if !strings.Contains(fields["TresPerTask"], "gpu") && fields["NtasksPerTRES"] == "" {
		t.hostsByGPUs = nil
	}
}

// countGPUs reads a list such as gpu:a100:2(IDX:0,2),scratch:1.
func countGPUs(gres string) (gpus int) {
	for _, match := range bookedGPUs().FindAllStringSubmatch(gres, -1) {
		count, _ := strconv.Atoi(match[1])
		gpus += count
	}
	return gpus
}

// steps returns srun's options for each of those that together reach all nodes.
func (t terms) steps(nodes int) (steps [][]string) {
	onEach := func(nodes int) []string {
		return []string{fmt.Sprint("--nodes=", nodes), fmt.Sprint("--ntasks=", nodes)}
	}
	if len(t.hostsByGPUs) == 0 {
		return [][]string{onEach(nodes)}
	}
	for i, gpus := range slices.Sorted(maps.Keys(t.hostsByGPUs)) {
		list := strings.Join(t.hostsByGPUs[gpus], ",")
		hosts := hostlist.Expand(list)
		if i == 0 {
			steps = append(steps, append(onEach(len(hosts)), "--nodelist="+list, gresOf(gpus), "--gpu-bind=none"))
			continue
		}
		// 22.05 may refuse a --gres that some of the job's nodes lack, and --gpus is dealt out unevenly among several.
		for _, host := range hosts {
			steps = append(steps, append(onEach(1), "--nodelist="+host, fmt.Sprint("--gpus=", gpus), "--gpu-bind=none"))
		}
	}
	return steps
}

func gresOf(gpus int) string {
	if gpus == 0 {
		return "--gres=none"
	}
	return fmt.Sprint("--gres=gpu:", gpus)
}

func (t terms) memoryOf(host string, cpus, gpus int64) int64 {
	for memory, hosts := range t.HostsByMemory {
		if memory > 0 && slices.Contains(hostlist.Expand(strings.Join(hosts, ",")), host) {
			return memory
		}
	}
	return cmp.Or(t.PerNode, t.PerCPU*cpus, t.PerGPU*gpus)
}
