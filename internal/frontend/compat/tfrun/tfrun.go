// Package tfrun translates tfmesos into a gang: the command line of its tfrun, and the arguments of its cluster().
package tfrun

import (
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
	workerRole       = "worker"
	serverRole       = "ps"
	defaultMemoryMiB = 1024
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
func Parse(words []string) (Invocation, error) {
	a, err := parse(words)
	if err != nil {
		return Invocation{}, err
	}
	if err := a.check(); err != nil {
		return Invocation{}, err
	}
	in := Invocation{Workspace: a.value("--workspace", ""), Here: a.has("--here"), Verbose: a.has("--verbose")}
	in.Job, in.Pilots, err = a.job()
	if err != nil {
		return Invocation{}, err
	}
	if a.has("--volume") && os.Getenv("DOCKER_IMAGE") == "" {
		in.Warnings = append(in.Warnings, "-V is ignored, as DOCKER_IMAGE is not set")
	}
	in.logged, err = readWorkerLogs(a.value("--worker-logs", "0"))
	if err != nil {
		return Invocation{}, err
	}
	return in, spec.CheckValues(in.Job)
}

func (a *arguments) check() error {
	containerizer := a.value("--containerizer_type", "")
	switch {
	case !a.has("--nworker") || !a.has("--nserver"):
		return errors.New("both -w and -s are required, as in -w 2 -s 1")
	case len(a.command) == 0:
		return errors.New("there is no command to run")
	case a.has("--master") && a.saysWhere():
		return errors.New("-m cannot be given with --pool or --here; put -- before a command that has its own")
	case !slices.Contains([]string{"", "MESOS", "DOCKER"}, strings.ToUpper(containerizer)):
		return fmt.Errorf("-C takes MESOS or DOCKER, not %q", containerizer)
	}
	return nil
}

// job also returns the pilots to submit, if it is to run on Mesos.
func (a *arguments) job() (job *pb.JobSpec, pilots []*pb.PoolSpec, _ error) {
	roles, err := a.roles()
	if err != nil {
		return nil, nil, err
	}
	d, err := newDraft(a.command, a.value("--pool", ""), a.values["--volume"], a.has("--force_pull_image"))
	if err != nil {
		return nil, nil, err
	}
	if a.master() != "" {
		pilots, err = a.onMesos(d, roles)
		if err != nil {
			return nil, nil, err
		}
	}
	job, err = finishJob(d, jobName(a.value("--name", "")), roles)
	return job, pilots, err
}

// jobName keeps a name from reading as another job's number.
func jobName(name string) string {
	isNumber := name != "" && strings.Trim(name, "0123456789.") == ""
	if isNumber || name == "last" {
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

func (a *arguments) roles() (_ []role, err error) {
	var h hooks
	if a.has("--extra_config") {
		h, err = readHooks(a.value("--extra_config", ""))
		if err != nil {
			return nil, err
		}
	}
	worker, err := a.role(workerRole, "--nworker", "--worker-", 1)
	if err != nil {
		return nil, err
	}
	server, err := a.role(serverRole, "--nserver", "--server-", 0)
	if err != nil {
		return nil, err
	}
	source, err := script(strings.Join(a.command, " "), h)
	if err != nil {
		return nil, err
	}
	worker.command = []string{"/bin/sh", "-c", source}
	server.command = worker.command
	server.Service = true
	return []role{worker, server}, nil
}

// role reads the size from countFlag, and the resources from the flags that start with prefix.
func (a *arguments) role(name, countFlag, prefix string, least int) (role, error) {
	size, err := option.Count(least)(a.value(countFlag, ""))
	if err != nil {
		return role{}, fmt.Errorf("%s: %w", countFlag, err)
	}
	cpus, err := amount(a.value(prefix+"cpus", "1"))
	if err != nil {
		return role{}, fmt.Errorf("%scpus: %w", prefix, err)
	}
	gpus, err := amount(a.value(prefix+"gpus", "0"))
	if err != nil {
		return role{}, fmt.Errorf("%sgpus: %w", prefix, err)
	}
	memory, err := amount(a.value(prefix+"mem", strconv.Itoa(defaultMemoryMiB)))
	if err != nil {
		return role{}, fmt.Errorf("%smem, in MB: %w", prefix, err)
	}
	return role{
		Role:  option.Role{Name: name, Size: size, SoftMemory: !a.has(prefix + "mem")},
		needs: needsOf(cpus, gpus, math.Ceil(memory)),
	}, nil
}
