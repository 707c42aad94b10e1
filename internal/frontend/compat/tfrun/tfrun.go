package tfrun

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	workerRole, serverRole = "worker", "ps"
	defaultMemoryMiB       = 1024
)

// Invocation is what a command line asks for.
type Invocation struct {
	Job           *pb.JobSpec
	Workspace     string
	Here, Verbose bool
	Warnings      []string
	// Pilots are to be submitted for the job, which then runs on them alone.
	Pilots []*pb.PoolSpec
	// logged lists the workers whose output is printed, or is nil for all.
	logged []int
}

// Prints reports whether a member's standard output is tfrun's own.
func (in Invocation) Prints(member string) bool {
	rank, isWorker := strings.CutPrefix(member, workerRole+":")
	number, _ := strconv.Atoi(rank)
	return isWorker && (in.logged == nil || slices.Contains(in.logged, number))
}

// Parse returns a job that has been checked.
func Parse(words []string) (in Invocation, _ error) {
	a, err := parse(words)
	switch {
	case err != nil:
		return in, err
	case !a.has("--nworker") || !a.has("--nserver"):
		return in, errors.New("both -w and -s are required, as in -w 2 -s 1")
	case len(a.command) == 0:
		return in, errors.New("there is no command to run")
	case a.has("--master") && (a.has("--pool") || a.has("--here")):
		return in, errors.New("-m cannot be given with --pool or --here; put -- before a command that has its own")
	case !slices.Contains([]string{"", "MESOS", "DOCKER"}, strings.ToUpper(a.last("--containerizer_type", ""))):
		return in, fmt.Errorf("-C takes MESOS or DOCKER, not %q", a.last("--containerizer_type", ""))
	}
	d, roles, err := a.task()
	var pilots []*pb.PoolSpec
	if err == nil && a.master() != "" {
		pilots, err = a.onMesos(d, roles)
	}
	if err != nil {
		return in, err
	}
	job, err := finish(d, jobName(a.last("--name", "")), roles)
	if err != nil {
		return in, err
	}
	in = Invocation{
		Job:       job,
		Workspace: a.last("--workspace", ""), Here: a.has("--here"), Verbose: a.has("--verbose"), Pilots: pilots,
	}
	if a.has("--volume") && os.Getenv("DOCKER_IMAGE") == "" {
		in.Warnings = append(in.Warnings, "-V is ignored, as DOCKER_IMAGE is not set")
	}
	in.logged, err = readWorkerLogs(a.last("--worker-logs", "0"))
	return in, cmp.Or(err, spec.CheckValues(job))
}

// jobName keeps a name from reading as another job's number.
func jobName(name string) string {
	if name == "last" || name != "" && strings.Trim(name, "0123456789.") == "" {
		return "tfrun-" + name
	}
	return name
}

// amount reads a number as Python's float does.
func amount(s string) (float64, error) {
	if number, err := strconv.ParseFloat(strings.TrimSpace(s), 64); err == nil {
		s = strconv.FormatFloat(number, 'f', -1, 64)
	}
	return units.ParseAmount(s)
}

func readWorkerLogs(list string) (ranks []int, _ error) {
	if list == "*" {
		return nil, nil
	}
	for word := range strings.SplitSeq(list, ",") {
		rank, err := option.Count(0)(word)
		if err != nil {
			return nil, fmt.Errorf("--worker-logs takes numbers such as 0,2, or '*': %w", err)
		}
		ranks = append(ranks, rank)
	}
	return ranks, nil
}

func (a *arguments) task() (_ *option.Draft, _ []role, err error) {
	var h hooks
	if a.has("--extra_config") {
		if h, err = readHooks(a.last("--extra_config", "")); err != nil {
			return nil, nil, err
		}
	}
	worker, err := a.role(workerRole, "--nworker", "--worker-", 1)
	if err != nil {
		return nil, nil, err
	}
	server, err := a.role(serverRole, "--nserver", "--server-", 0)
	if err != nil {
		return nil, nil, err
	}
	source, err := script(strings.Join(a.command, " "), h)
	if err != nil {
		return nil, nil, err
	}
	worker.command = []string{"/bin/sh", "-c", source}
	server.command = worker.command
	server.Service = true
	d, err := newDraft(a.command, a.last("--pool", ""), a.values["--volume"], a.has("--force_pull_image"))
	return d, []role{worker, server}, err
}

func (a *arguments) role(name, countFlag, prefix string, least int) (role, error) {
	size, err := option.Count(least)(a.last(countFlag, ""))
	if err != nil {
		return role{}, fmt.Errorf("%s: %w", countFlag, err)
	}
	cpus, err := amount(a.last(prefix+"cpus", "1"))
	if err != nil {
		return role{}, fmt.Errorf("%scpus: %w", prefix, err)
	}
	gpus, err := amount(a.last(prefix+"gpus", "0"))
	if err != nil {
		return role{}, fmt.Errorf("%sgpus: %w", prefix, err)
	}
	memory, err := amount(a.last(prefix+"mem", strconv.Itoa(defaultMemoryMiB)))
	if err != nil {
		return role{}, fmt.Errorf("%smem, in MB: %w", prefix, err)
	}
	return role{
		Role:  option.Role{Name: name, Size: size, SoftMemory: !a.has(prefix + "mem")},
		needs: needsOf(cpus, gpus, math.Ceil(memory)),
	}, nil
}
