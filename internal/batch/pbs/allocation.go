package pbs

import (
	"context"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const nodeFile = "PBS_NODEFILE"

var jobVariablePrefixes = []string{
	"PBS_JOB", "PBS_O_", "PBS_ARRAY", "PBS_NODE", "PBS_QUEUE", "PBS_ENVIRONMENT", "PBS_MOMPORT", "PBS_TASKNUM",
}

func (System) Scope(name string) batch.Scope {
	if batch.HasPrefix(name, jobVariablePrefixes...) {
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

var (
	_ batch.Marked       = allocation{}
	_ batch.WithoutStdio = allocation{}
)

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
	lines, err := batch.ReadHostLines(nodeFile)
	if err != nil {
		return nil, err
	}
	job := a.describe(ctx)
	for _, part := range job.parts(lines, time.Now()) {
		launcher := batch.Directly(part.Wrap(words))
		// The script's host need not be the first in the node file, which leaves out chunks with mpiprocs=0.
		runsScript := batch.SameHost(part.Name, job.hosts()[0]) || batch.IsThisHost(part.Name)
		if !runsScript {
			line := slices.Index(lines, part.Name)
			launcher.Words = append([]string{"pbsdsh", "-n", strconv.Itoa(line), "--"}, launcher.Words...)
			launcher.Host = part.Name
			launcher.Direct = false
		}
		launchers = append(launchers, launcher)
	}
	return launchers, nil
}

func (a allocation) Here(ctx context.Context) (batch.Part, bool) {
	lines, err := batch.ReadHostLines(nodeFile)
	if err != nil {
		return batch.Part{}, false
	}
	return batch.OwnPart(a.describe(ctx).parts(lines, time.Now()))
}

// describe is empty where qstat does not answer.
func (a allocation) describe(ctx context.Context) description {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if found, _ := describe(ctx, a.id); len(found) == 1 {
		return found[0]
	}
	return nil
}

// parts has one for each host of the node file. Where qstat does not answer, a host has a CPU for each of its lines, or
// as many as NCPUS says.
func (d description) parts(lines []string, now time.Time) (parts []batch.Part) {
	ends := d.ends(now)
	lineCounts := map[string]int64{}
	for _, name := range lines {
		lineCounts[name]++
		if lineCounts[name] == 1 {
			parts = append(parts, batch.Part{Name: name, Ends: ends})
		}
	}
	chunks := d.chunks()
	for i := range parts {
		part := &parts[i]
		granted := totalOn(part.Name, chunks)
		if granted.cpus == 0 {
			ncpus, _ := strconv.ParseInt(os.Getenv("NCPUS"), 10, 32)
			granted.cpus = max(ncpus, lineCounts[part.Name])
		}
		part.Grant = resource.Grant{By: "PBS", MilliCPUs: granted.cpus * units.Milli, MemoryMiB: granted.memoryMiB}
		part.Grant.GPUs = int(granted.gpus)
	}
	return parts
}

// ends is zero if the job has no limit.
func (d description) ends(now time.Time) time.Time {
	limit, err := units.ParseTime(d["Resource_List.walltime"])
	if err != nil || limit <= 0 {
		return time.Time{}
	}
	used, _ := units.ParseTime(d["resources_used.walltime"])
	// The time used is renewed only every few minutes, and the start is in the time zone of qstat, which is ours.
	if started, err := time.ParseInLocation(time.ANSIC, d["stime"], time.Local); err == nil {
		used = max(used, now.Sub(started))
	}
	return now.Add(limit - used)
}
