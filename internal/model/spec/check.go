package spec

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// MaxTasks bounds one job.
	MaxTasks = 100_000_000
	// MaxValueBytes is a little under what Linux allows one argument or variable.
	MaxValueBytes = 128<<10 - 64
	// MaxRetries bounds --retries.
	MaxRetries = 10_000
	maxNameLen = 128
)

// GroupError is a fault in one group of a job.
type GroupError struct {
	Group int
	Name  string
	// Key is the setting at fault, if that is known.
	Key string
	Err error
}

func (e *GroupError) Error() string {
	if e.Name == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("task %q: %v", e.Name, e.Err)
}

func (e *GroupError) Unwrap() error { return e.Err }

// Check returns the first fault in a job, as a *GroupError if it lies in one group.
func Check(job *pb.JobSpec) error {
	if len(job.GetGroups()) == 0 {
		return errors.New("the job has no tasks")
	}
	if err := CheckJobName(job.Name); err != nil {
		return err
	}
	if !path.IsAbs(string(job.Directory)) {
		return fmt.Errorf("the job's folder %q is not an absolute path", job.Directory)
	}
	if len(job.EnvironmentHash) > 0 {
		return errUnknownEnvironment
	}
	if err := checkArguments(job.Environment, [][]byte{job.Directory}); err != nil {
		return fmt.Errorf("the environment: %w", err)
	}
	if err := CheckValue(job.OnFinish); err != nil {
		return fmt.Errorf("--on-finish: %w", err)
	}
	if job.FinishRunning && job.MaxFails == 0 {
		return errors.New(`"finish-running" needs "max-fails", which says when to stop`)
	}
	if job.IfFailed && len(job.AfterAny) == 0 && job.ReplayOf == "" {
		return errors.New(`"if-failed" needs "after-any", which names the job that must fail`)
	}
	var size int64
	for number, group := range job.Groups {
		if err := checkGroup(group, len(job.Groups) > 1); err != nil {
			return &GroupError{Group: number, Name: group.GetName(), Err: err}
		}
		if err := checkAlternatives(group.Template, job.Cluster != nil); err != nil {
			return &GroupError{Group: number, Name: group.Name, Key: "or", Err: err}
		}
		size += groupSize(group)
		if size > MaxTasks {
			return fmt.Errorf("a job may have at most %s tasks: split it", text.Number(MaxTasks))
		}
	}
	if err := checkDependencies(job); err != nil {
		return err
	}
	return checkCluster(job)
}

// CheckJobName accepts "" too.
func CheckJobName(name string) error {
	isPrintable := utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
	switch {
	case name == "":
		return nil
	case name == "last" || strings.Trim(name, "0123456789.") == "":
		return fmt.Errorf("a job cannot be named %q, which would read as another job: choose another name", name)
	case len(name) > maxNameLen || !isPrintable:
		return fmt.Errorf("the name %q must be at most %d bytes of printable text", text.Shorten(name, 40), maxNameLen)
	}
	return nil
}

var plainName = lazy.Regexp(`^[\pL\pN_][\pL\pN_.-]*$`)

// CheckName accepts the name of a task, a pool, a node, a resource or an attribute.
func CheckName(kind, name string) error {
	if len(name) > maxNameLen || !plainName().MatchString(name) {
		return fmt.Errorf(`%q cannot name %s: use up to %d letters, digits, "_", "-" and "."`,
			text.Shorten(name, 40), kind, maxNameLen)
	}
	return nil
}

func checkGroup(group *pb.Group, inGraph bool) error {
	if inGraph && group.Name == "" {
		return errors.New("every task of a graph needs a name")
	}
	if group.Name != "" {
		if err := CheckName("a task", group.Name); err != nil {
			return err
		}
		if strings.Trim(group.Name, "0123456789") == "" {
			return errors.New("a number would read as an index: put a letter in the name")
		}
	}
	if err := checkTasks(group); err != nil {
		return err
	}
	if err := checkKey(group); err != nil {
		return err
	}
	if err := checkTemplate(group.Template); err != nil {
		return err
	}
	if _, err := CommandTemplates(group.Template, group.Items); err != nil {
		return err
	}
	if err := checkSizing(group); err != nil {
		return err
	}
	return checkStaging(group)
}

// checkTasks checks a group's array and its items.
func checkTasks(group *pb.Group) error {
	previous := int64(-1)
	for _, r := range group.Array {
		isValid := r.First <= r.Last && r.Last <= largestIndex && r.Step >= 1
		if !isValid || r.First <= previous {
			return errors.New("the array's ranges must ascend without overlapping")
		}
		previous = r.Last
	}
	items := group.Items
	switch {
	case items == nil:
		return nil
	case len(group.Array) > 0 && groupSize(group) != groupSize(&pb.Group{Array: group.Array}):
		return errors.New("the items must have a row for each index")
	case len(items.Rows) == 0:
		return errors.New("there are no items to run the command for")
	}
	return checkRows(items)
}

func checkTemplate(t *pb.Template) error {
	switch {
	case t == nil:
		return errors.New("there is no command to run")
	case min(t.TimeLimit, t.MinTime, t.Grace, t.Warning.GetLead()) < 0:
		return errors.New("a time cannot be negative")
	case t.Retries > MaxRetries:
		return fmt.Errorf("a task may have 0 to %s retries", text.Number(MaxRetries))
	case t.AtMostOnce && t.Warning != nil:
		return errors.New(`"at-most-once" and "signal" contradict each other, as a task that is warned runs again: ` +
			"choose one")
	case t.AtMostOnce && t.Retries > 0:
		return errors.New(`"at-most-once" and "retries" contradict each other: choose one`)
	}
	if t.Pool != "" {
		if err := checkPoolName(t.Pool); err != nil {
			return err
		}
	}
	if t.Require != "" {
		if _, err := attribute.Parse(t.Require); err != nil {
			return fmt.Errorf("require: %w", err)
		}
	}
	if t.Gang != nil {
		if err := checkGang(t.Gang); err != nil {
			return err
		}
	}
	for role, process := range Templates(t) {
		if err := checkProcess(process); err != nil {
			return aboutRole(t, role, err)
		}
	}
	return nil
}

func checkProcess(t *pb.Template) error {
	if len(t.GetCommand()) == 0 || len(t.Command[0]) == 0 {
		return errors.New("there is no command to run")
	}
	if err := checkNeeds(t.Needs); err != nil {
		return err
	}
	for _, variable := range t.Env {
		if bytes.IndexByte(variable, '=') < 1 {
			return fmt.Errorf("the variable %q must be written NAME=VALUE", variable)
		}
	}
	if err := checkContainer(t.Container); err != nil {
		return err
	}
	return checkArguments(t.Command, t.Env, t.Creates, [][]byte{t.Cwd, t.Stdout.GetPath(), t.Stderr.GetPath()})
}

func checkNeeds(needs *pb.Resources) error {
	switch {
	case needs.GetMilliCpus() == 0:
		return errors.New("a task needs more than 0 CPUs")
	case needs.MilliGpus > units.Milli && needs.MilliGpus%units.Milli != 0:
		return fmt.Errorf("%s GPUs: ask for a fraction of one, or for whole ones", units.FormatMilli(needs.MilliGpus))
	}
	return CheckResources(needs)
}

func checkContainer(container *pb.Container) error {
	if container == nil {
		return nil
	}
	if len(container.Image) == 0 {
		return errors.New(`a volume needs an "image" to be mounted in`)
	}
	if bytes.HasPrefix(container.Image, []byte("-")) {
		return fmt.Errorf("%q is no image", container.Image)
	}
	values := [][]byte{container.Image}
	for _, volume := range container.Volumes {
		if len(volume.Host) == 0 || !path.IsAbs(string(volume.Inside)) {
			return fmt.Errorf("the volume %s:%s must be written HOST:INSIDE, and INSIDE must be an absolute path",
				volume.Host, volume.Inside)
		}
		values = append(values, volume.Host, volume.Inside)
	}
	return checkArguments(values)
}

// CheckResources accepts what a task needs or a node offers.
func CheckResources(r *pb.Resources) error {
	outOfRange := func(n int64) bool { return n < 0 || n > units.Largest }
	if slices.ContainsFunc([]int64{r.GetMilliCpus(), r.GetMilliGpus(), r.GetMemoryMib()}, outOfRange) {
		return errors.New("the amount of CPUs, GPUs or memory is negative or too large")
	}
	for name, count := range r.GetNamed() {
		if err := CheckName("a resource", name); err != nil {
			return err
		}
		if slices.Contains([]string{"cpus", "gpus", "mem"}, name) {
			return fmt.Errorf("%q is not a named resource: use --%s", name, name)
		}
		if outOfRange(count) {
			return fmt.Errorf("the amount of resource %s is negative or too large", name)
		}
	}
	return nil
}

// CheckValue accepts what can be passed to a program.
func CheckValue(value []byte) error {
	if bytes.IndexByte(value, 0) >= 0 {
		return fmt.Errorf("%q holds a NUL byte, which no program can be given", text.Shorten(string(value), 40))
	}
	if len(value) > MaxValueBytes {
		return fmt.Errorf("%q is %s bytes long, and a program can be given at most %s",
			text.Shorten(string(value), 40), text.Number(len(value)), text.Number(MaxValueBytes))
	}
	return nil
}

func checkArguments(lists ...[][]byte) error {
	for _, list := range lists {
		for _, value := range list {
			if err := CheckValue(value); err != nil {
				return err
			}
		}
	}
	return nil
}
