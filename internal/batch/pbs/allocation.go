package pbs

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const nodeFile = "PBS_NODEFILE"

func (System) Scope(name string) batch.Scope {
	if batch.HasPrefix(name, "PBS_JOB", "PBS_O_", "PBS_ARRAY", "PBS_NODE", "PBS_QUEUE", "PBS_ENVIRONMENT", "PBS_MOMPORT", "PBS_TASKNUM") {
		return batch.OfAllocation
	}
	return batch.Unrelated
}

func (System) SetByBatchSystem(env map[string]string) []string {
	if env["PBS_JOBID"] != "" && env["OMP_NUM_THREADS"] == env["NCPUS"] {
		return []string{"OMP_NUM_THREADS", "NCPUS"}
	}
	return nil
}

type allocation struct{ id string }

func (System) Current() batch.Allocation {
	if id := os.Getenv("PBS_JOBID"); id != "" && os.Getenv(nodeFile) != "" {
		return allocation{id}
	}
	return nil
}

func (allocation) System() string { return System{}.Name() }
func (a allocation) ID() string   { return a.id }
func (allocation) Mark() string   { return os.Getenv(nodeFile) }
func (allocation) WithoutStdio()  {}

func (allocation) Nodes() (int, error) {
	hosts, err := batch.ReadHosts(nodeFile)
	return len(hosts), err
}

// Spread uses pbsdsh, which needs no ssh and counts the lines of the node file.
func (a allocation) Spread(ctx context.Context, words []string) (launchers []batch.Launcher, _ error) {
	parts, lines, err := a.parts(ctx)
	for _, part := range parts {
		launcher := batch.Directly(part.Around(words))
		if line := slices.Index(lines, part.Name); line > 0 {
			launcher.Words = append([]string{"pbsdsh", "-n", strconv.Itoa(line), "--"}, launcher.Words...)
			launcher.Host, launcher.Direct = part.Name, false
		}
		launchers = append(launchers, launcher)
	}
	return launchers, err
}

func (a allocation) Here(ctx context.Context) (batch.Part, bool) {
	parts, _, _ := a.parts(ctx)
	return batch.OwnPart(parts)
}

func (a allocation) parts(ctx context.Context) (parts []batch.Part, lines []string, err error) {
	if lines, err = batch.ReadHostLines(nodeFile); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	job := description{}
	if found, _ := describe(ctx, a.id); len(found) == 1 {
		job = found[0]
	}
	return job.parts(lines, time.Now()), lines, nil
}

var (
	chunkCPUs   = lazy.Regexp(`:ncpus=(\d+)`)
	chunkMemory = lazy.Regexp(`:mem=(\d+)([kmgt]?)b`)
)

// parts adds up each host's chunks. exec_host and exec_vnode list them in the same order; a chunk may span vnodes.
// Where qstat does not answer, a host has a CPU for each of its lines, or as many as NCPUS says.
func (d description) parts(lines []string, now time.Time) (parts []batch.Part) {
	var ends time.Time
	if limit, err := units.ParseTime(d["Resource_List.walltime"]); err == nil && limit > 0 {
		used, _ := units.ParseTime(d["resources_used.walltime"])
		// The time used is renewed only every few minutes, and the start is in the time zone of qstat, which is ours.
		if started, err := time.ParseInLocation(time.ANSIC, d["stime"], time.Local); err == nil {
			used = max(used, now.Sub(started))
		}
		ends = now.Add(limit - used)
	}
	hosts, chunks := strings.Split(d["exec_host"], "+"), strings.Split(d["exec_vnode"], ")+(")
	lineCounts := map[string]int64{}
	for _, name := range lines {
		if lineCounts[name]++; lineCounts[name] == 1 {
			parts = append(parts, batch.Part{Name: name, Ends: ends, Grant: resource.Grant{By: "PBS"}})
		}
	}
	for i := range parts {
		part := &parts[i]
		for n := range min(len(hosts), len(chunks)) {
			if name, _, _ := strings.Cut(hosts[n], "/"); batch.SameHost(name, part.Name) {
				addChunk(&part.Grant, strings.ToLower(chunks[n]))
			}
		}
		if part.Grant.MilliCPUs == 0 {
			ncpus, _ := strconv.ParseInt(os.Getenv("NCPUS"), 10, 32)
			part.Grant.MilliCPUs = milli(max(ncpus, lineCounts[part.Name]))
		}
	}
	return parts
}

func addChunk(grant *resource.Grant, chunk string) {
	for _, match := range chunkCPUs().FindAllStringSubmatch(chunk, -1) {
		cpus, _ := strconv.ParseInt(match[1], 10, 32)
		grant.MilliCPUs += milli(cpus)
	}
	for _, match := range chunkMemory().FindAllStringSubmatch(chunk, -1) {
		mib, _ := units.ParseSize(fmt.Sprint(match[1], match[2], "b"))
		grant.MemoryMiB += mib
	}
}
