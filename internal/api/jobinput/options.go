// Package jobinput turns job flags and job files into a job. Both use one table of options.
package jobinput

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A draft is a job's own settings, and one entry's.
type draft struct {
	job        client.JobSpec
	task       client.TaskSpec
	each       string
	eachFormat each.Format
	// lines has the line of each item in its file.
	lines []int
	gang  gangDraft
}

// Option is a job flag, and a key of a job file.
type Option struct {
	Name string
	// Value names the value in help. It is "" for a switch.
	Value, Help string
	// Repeats is set if values add up, and Keyed if they are NAME=VALUE.
	Repeats, Keyed bool
	// ofJob options cannot differ between a job's entries.
	ofJob bool
	set   func(*draft, string) error
}

// Check returns the fault in a value.
func (o Option) Check(value string) error { return o.set(&draft{}, value) }

// Setting is an option with one value.
type Setting struct {
	Option Option
	Value  string
}

// parsed makes a setter from a parser and a place to put what it reads.
func parsed[T any](parse func(string) (T, error), store func(*draft, T)) func(*draft, string) error {
	return func(d *draft, s string) error {
		value, err := parse(s)
		if err == nil {
			store(d, value)
		}
		return err
	}
}

func word(s string) (string, error) {
	if s == "" {
		return s, errors.New("it is empty")
	}
	return s, nil
}

func yesOrNo(s string) (bool, error) {
	value, err := strconv.ParseBool(s)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", s)
	}
	return value, nil
}

// Count returns a parser of whole numbers from least up.
func Count(least int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 32)
		if err != nil {
			return 0, fmt.Errorf("%q is not a whole number of up to nine digits", s)
		}
		if int(n) < least {
			return 0, fmt.Errorf("it must be %d or more", least)
		}
		return int(n), nil
	}
}

// ParseCPUs reads an amount above 0.
func ParseCPUs(s string) (float64, error) {
	amount, err := units.ParseAmount(s)
	if err == nil && amount == 0 {
		err = errors.New("it must be more than 0")
	}
	return amount, err
}

// AddResource reads NAME=N into a copy of resources.
func AddResource(resources *client.Resources, s string) error {
	name, digits, _ := strings.Cut(s, "=")
	count, err := strconv.ParseUint(digits, 10, 36)
	if err != nil {
		return fmt.Errorf("%q must be written NAME=N, with a whole number", s)
	}
	named := map[string]int64{}
	maps.Copy(named, resources.Named)
	named[name], resources.Named = int64(count), named
	return spec.CheckName("a resource", name)
}

func setArray(d *draft, s string) error {
	_, _, err := spec.ParseArray(s)
	d.task.Array = s
	return err
}

func addTransfer(list *[]string, s string) error {
	_, err := spec.ParseTransfer(s)
	*list = append(slices.Clip(*list), s)
	return err
}

func addRequirement(d *draft, s string) error {
	_, err := attribute.Parse(s)
	if d.task.Require != "" {
		s = "(" + d.task.Require + ") && (" + s + ")"
	}
	d.task.Require = s
	return err
}

func addVariable(d *draft, s string) error {
	if !strings.Contains(s, "=") {
		value, set := os.LookupEnv(s)
		if !set {
			return fmt.Errorf("%q must be written NAME=VALUE, or name a variable that is set", s)
		}
		s += "=" + value
	}
	d.task.Env = append(slices.Clip(d.task.Env), s)
	return nil
}

// Options lists the job flags in the order of their help.
var Options = []Option{
	{Name: "array", Value: "RANGES", Help: "a task for each index of 1-1000[:STEP],...[%N]: {index}", set: setArray},
	{Name: "each", Value: "FILE", Help: "a task for each line ({}) or table row ({column}); - is standard input",
		set: parsed(word, func(d *draft, v string) { d.each = v })},
	{Name: "each-format", Value: "FORMAT", Help: strings.Join(each.Kinds, ", ") + " (default: by the file's extension)",
		set: parsed(each.ParseFormat, func(d *draft, v each.Format) { d.eachFormat = v })},
	{Name: "shell", Help: "run the command with bash -eo pipefail; values travel in variables",
		set: parsed(yesOrNo, func(d *draft, v bool) { d.task.Shell = v })},

	{Name: "cpus", Value: "N", Help: "CPUs for each task or member; may be a fraction (default 1)",
		set: parsed(ParseCPUs, func(d *draft, v float64) { d.task.Needs.CPUs = v })},
	{Name: "gpus", Value: "N", Help: "GPUs for each task: whole ones, or a fraction of one",
		set: parsed(units.ParseAmount, func(d *draft, v float64) { d.task.Needs.GPUs = v })},
	{Name: "mem", Value: "SIZE", Help: "memory for each task, such as 4G; a task that outgrows it fails",
		set: parsed(units.ParseSize, func(d *draft, v int64) { d.task.Needs.MemoryMiB = v })},
	{Name: "resource", Value: "NAME=N", Help: "a named resource for each task; repeats", Repeats: true, Keyed: true,
		set: func(d *draft, s string) error { return AddResource(&d.task.Needs, s) }},
	{Name: "pin", Help: "bind each task to its own CPUs", set: parsed(yesOrNo, func(d *draft, v bool) { d.task.Pin = v })},

	{Name: "ranks", Value: "N", Help: "a gang of N members, which start together and end as one: {rank}",
		set: parsed(Count(1), func(d *draft, v int) { d.gang.ranks = v })},
	{Name: roleKey, Value: "NAME=N", Help: "a gang with N members in that role: {role}, {NAME_hosts}; repeats",
		Repeats: true, Keyed: true, set: addRole},
	{Name: "service", Value: "ROLE", Help: "stop that role when the others have succeeded; repeats", Repeats: true,
		set: parsed(word, func(d *draft, v string) { d.gang.services = append(slices.Clip(d.gang.services), v) })},
	{Name: "nodes", Value: "N", Help: "spread the gang evenly over N nodes; alone, one member on each",
		set: parsed(Count(1), func(d *draft, v int) { d.gang.nodes = v })},
	{Name: "mpi", Help: "start the gang's members with your mpiexec", set: parsed(yesOrNo, func(d *draft, v bool) { d.gang.mpi = v })},
	{Name: "own-mpiexec", Help: "with --mpi: the command calls mpiexec itself, and runs once (default: as it looks)",
		set: parsed(yesOrNo, func(d *draft, v bool) { d.gang.ownMpiexec = &v })},
	{Name: "own-gpus", Help: "show a member only its own GPUs, as TensorFlow expects",
		set: parsed(yesOrNo, func(d *draft, v bool) { d.gang.ownGPUs = v })},

	{Name: "image", Value: "IMAGE", Help: "run in a container, with Apptainer, Podman or Docker",
		set: parsed(word, func(d *draft, v string) { d.task.Image = v })},
	{Name: "volume", Value: "HOST:INSIDE", Help: "mount a folder in the container; add :ro for read-only; repeats", Repeats: true,
		set: parsed(word, func(d *draft, v string) { d.task.Volumes = append(slices.Clip(d.task.Volumes), v) })},
	{Name: "pull", Help: "fetch the image even if the node has a copy", set: parsed(yesOrNo, func(d *draft, v bool) { d.task.Pull = v })},

	{Name: "stage-in", Value: "SRC[:DST]", Help: "run in a sandbox on the node, and carry this file or folder into it; repeats", Repeats: true,
		set: func(d *draft, s string) error { return addTransfer(&d.task.StageIn, s) }},
	{Name: "stage-out", Value: "SRC[:DST]", Help: "carry only this out of the sandbox after a success; repeats", Repeats: true,
		set: func(d *draft, s string) error { return addTransfer(&d.task.StageOut, s) }},

	{Name: "time", Value: "TIME", Help: "the limit of an attempt, such as 90m or 1-00:00:00",
		set: parsed(units.ParseTime, func(d *draft, v time.Duration) { d.task.Time = v })},
	{Name: "min-time", Value: "TIME", Help: "the time that a node must have left (default: --time)",
		set: parsed(units.ParseTime, func(d *draft, v time.Duration) { d.task.MinTime = &v })},
	{Name: "grace", Value: "TIME", Help: "the time from SIGTERM to SIGKILL (default 5s)",
		set: parsed(units.ParseTime, func(d *draft, v time.Duration) { d.task.Grace = &v })},
	{Name: "signal", Value: "NAME@TIME", Help: "the warning before its pilot ends, such as USR1@5m; after it the task waits again",
		set: func(d *draft, s string) error {
			_, err := spec.ParseWarning(s)
			d.task.Signal = s
			return err
		}},
	{Name: "retries", Value: "N", Help: "run a failed task again, up to N times",
		set: parsed(Count(0), func(d *draft, v int) { d.task.Retries = v })},
	{Name: "max-fails", Value: "N", Help: "cancel the rest once N tasks have failed", ofJob: true,
		set: parsed(Count(0), func(d *draft, v int) { d.job.MaxFails = max(v, 1) })},
	{Name: "at-most-once", Help: "fail a task whose node is lost, instead of running it again",
		set: parsed(yesOrNo, func(d *draft, v bool) { d.task.AtMostOnce = v })},

	{Name: "after", Value: "JOB", Help: "start only when that job has succeeded; repeats", Repeats: true,
		set: parsed(word, func(d *draft, v string) { d.job.After = append(d.job.After, v) })},
	{Name: "priority", Value: "N", Help: "higher goes first (default 0)",
		set: parsed(Count(-math.MaxInt32), func(d *draft, v int) { d.task.Priority = v })},
	{Name: "max-running", Value: "N", Help: "run at most N tasks at once",
		set: parsed(Count(1), func(d *draft, v int) { d.job.MaxRunning = v })},
	{Name: "pool", Value: "NAME", Help: "run only on that pool's nodes", set: parsed(word, func(d *draft, v string) { d.task.Pool = v })},
	{Name: "require", Value: "EXPR", Help: "run only on nodes for which this ClassAd expression holds; repeats", Repeats: true, set: addRequirement},

	{Name: "name", Value: "NAME", Help: "the job's name", set: parsed(word, func(d *draft, v string) { d.job.Name = v })},
	{Name: "env", Value: "NAME=VALUE", Help: "set a variable; repeats", Repeats: true, Keyed: true, set: addVariable},
	{Name: "clean-env", Help: "do not pass on this shell's variables", ofJob: true,
		set: parsed(yesOrNo, func(d *draft, v bool) { d.job.CleanEnv = v })},
	{Name: "cwd", Value: "DIR", Help: "the tasks' folder (default: this one)", set: parsed(word, func(d *draft, v string) { d.task.Cwd = v })},
	{Name: "stdout", Value: "FILE", Help: "write standard output to this file",
		set: parsed(word, func(d *draft, v string) { d.task.Stdout = v })},
	{Name: "stderr", Value: "FILE", Help: "write standard error to this file",
		set: parsed(word, func(d *draft, v string) { d.task.Stderr = v })},
}
