package client

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const defaultGrace = 5 * time.Second

// JobSpec describes a job. Its fields, and those of TaskSpec, mean what the job flags of the same names do.
type JobSpec struct {
	Name string
	// Tasks has one entry for a lone task or an array, and several, with names, for a graph.
	Tasks []TaskSpec
	// Cluster takes the place of Tasks.
	Cluster *ClusterSpec
	// After names jobs that must succeed first.
	After []string
	// MaxRunning and MaxFails are no limit at 0.
	MaxRunning, MaxFails int
	// Tasks get this process's folder and umask and, unless CleanEnv is set, its environment.
	CleanEnv bool
	// Resume continues the newest job of the same name, if there is one.
	Resume bool
	// MustFit refuses the job if no node or pool can hold one of its tasks. Otherwise that is a warning.
	MustFit bool
}

// TaskSpec describes one task or, with Array or Each, many.
type TaskSpec struct {
	Name    string
	Command []string
	Shell   bool
	// Array is written as for --array.
	Array string
	Each  *Items
	// After names other entries of the job, whose tasks must all succeed first.
	After      []string
	MaxRunning int
	// Needs with no CPUs stands for one.
	Needs Resources
	Pin   bool
	// Time is no limit at 0. MinTime defaults to Time, and Grace to five seconds.
	Time           time.Duration
	MinTime, Grace *time.Duration
	Retries        int
	AtMostOnce     bool
	Priority       int
	Pool           string
	// Require is a ClassAd expression, and Signal is written as for --signal.
	Require, Signal string
	// Env holds NAME=VALUE.
	Env                 []string
	Cwd, Stdout, Stderr string
	// With a Gang, Needs are those of each member.
	Gang *Gang
	// Volumes are written as for --volume.
	Image   string
	Volumes []string
	Pull    bool
	// StageIn and StageOut are written as for --stage-in and --stage-out.
	StageIn, StageOut []string
}

// Items are the inputs of an array.
type Items struct {
	// Values has each task's {}.
	Values []string
	// Rows, for a table, has each task's cells, one for each of Columns.
	Columns []string
	Rows    [][]string
}

// Resources are what a task needs, or a node has.
type Resources struct {
	CPUs      float64          `json:"cpus"`
	GPUs      float64          `json:"gpus"`
	MemoryMiB int64            `json:"memory_mib"`
	Named     map[string]int64 `json:"resources,omitempty"`
}

func (r Resources) encode() *pb.Resources {
	return &pb.Resources{MilliCpus: units.ToMilli(r.CPUs), MilliGpus: units.ToMilli(r.GPUs), MemoryMib: r.MemoryMiB, Named: r.Named}
}

func decodeResources(r *pb.Resources) Resources {
	return Resources{units.FromMilli(r.GetMilliCpus()), units.FromMilli(r.GetMilliGpus()), r.GetMemoryMib(), r.GetNamed()}
}

func areCounts(numbers ...int) bool {
	return !slices.ContainsFunc(numbers, func(n int) bool { return n < 0 || n > math.MaxInt32 })
}

// Check returns the first fault in the job, without a server.
func (j JobSpec) Check() error {
	_, err := j.encodeChecked()
	return err
}

func (j JobSpec) encodeChecked() (*pb.JobSpec, error) {
	job, err := j.encode()
	if err != nil {
		return nil, err
	}
	return job, invalid(spec.CheckValues(job))
}

func (j JobSpec) encode() (*pb.JobSpec, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, invalid(fmt.Errorf("tasks run in the current folder, which cannot be read: %w", err))
	}
	if !areCounts(j.MaxRunning, j.MaxFails) {
		return nil, invalid(errors.New("a limit is negative or too large"))
	}
	job := &pb.JobSpec{
		Name: j.Name, After: convert(j.After, text.Valid), MaxRunning: uint32(j.MaxRunning), MaxFails: uint32(j.MaxFails),
		Directory: []byte(filepath.Clean(folder)), Environment: text.Bytes(j.environment()), Umask: new(uint32(disk.Umask())),
	}
	for number, task := range j.Tasks {
		group, err := task.encode()
		if err != nil {
			return nil, invalid(&spec.GroupError{Group: number, Name: task.Name, Err: err})
		}
		job.Groups = append(job.Groups, group)
	}
	if j.Cluster != nil {
		if err := j.Cluster.fill(job); err != nil {
			return nil, invalid(err)
		}
	}
	return job, invalid(spec.Check(job))
}

func (j JobSpec) environment() []string {
	if !j.CleanEnv {
		return os.Environ()
	}
	env := []string{spec.CleanPath}
	for _, name := range spec.CleanVariables {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (t TaskSpec) encode() (group *pb.Group, err error) {
	if !areCounts(t.MaxRunning, t.Retries, max(t.Priority, -t.Priority)) {
		return nil, errors.New("a count is negative or too large")
	}
	group = &pb.Group{Name: t.Name, After: t.After}
	if group.Template, err = t.encodeTemplate(); err == nil && t.Gang != nil {
		group.Template.Gang, err = t.encodeGang()
	}
	if err == nil {
		err = t.encodeStaging(group.Template)
	}
	if err != nil {
		return nil, err
	}
	if t.Array != "" && t.Each != nil {
		return nil, errors.New(`"array" and "each" cannot be combined: choose one`)
	}
	if t.Array != "" {
		if group.Array, group.MaxRunning, err = spec.ParseArray(t.Array); err != nil {
			return nil, err
		}
	}
	group.MaxRunning = cmp.Or(uint32(t.MaxRunning), group.MaxRunning)
	if t.Each != nil {
		group.Items, err = t.Each.encode()
	}
	return group, err
}

func (t TaskSpec) encodeTemplate() (*pb.Template, error) {
	t.Needs.CPUs = cmp.Or(t.Needs.CPUs, 1)
	redirect := func(path string) *pb.Redirect {
		if path == "" {
			return nil
		}
		return &pb.Redirect{Path: []byte(path)}
	}
	container, err := t.encodeContainer()
	var warning *pb.Warning
	if t.Signal != "" && err == nil {
		warning, err = spec.ParseWarning(t.Signal)
	}
	return &pb.Template{
		Command: text.Bytes(t.Command), Shell: t.Shell, Needs: t.Needs.encode(), Pin: t.Pin, Container: container,
		TimeLimit: int64(t.Time), MinTime: int64(*cmp.Or(t.MinTime, &t.Time)), Grace: int64(*cmp.Or(t.Grace, new(defaultGrace))),
		Retries: uint32(t.Retries), AtMostOnce: t.AtMostOnce, Priority: int32(t.Priority), Pool: t.Pool, Require: text.Valid(t.Require), Warning: warning,
		Env: text.Bytes(t.Env), Cwd: []byte(t.Cwd), Stdout: redirect(t.Stdout), Stderr: redirect(t.Stderr),
	}, err
}

func (t TaskSpec) encodeStaging(task *pb.Template) (err error) {
	parse := func(s string) *pb.Transfer {
		transfer, errParse := spec.ParseTransfer(s)
		err = cmp.Or(err, errParse)
		return transfer
	}
	task.StageIn, task.StageOut = convert(t.StageIn, parse), convert(t.StageOut, parse)
	return err
}

func (items *Items) encode() (*pb.Items, error) {
	encoded := &pb.Items{Columns: convert(items.Columns, text.Valid)}
	for i, value := range items.Values {
		encoded.Cells = append(encoded.Cells, []byte(value))
		if len(items.Columns) == 0 {
			continue
		}
		if len(items.Rows) != len(items.Values) || len(items.Rows[i]) != len(items.Columns) {
			return nil, fmt.Errorf("item %d does not have a cell for each column", i)
		}
		encoded.Cells = append(encoded.Cells, text.Bytes(items.Rows[i])...)
	}
	return encoded, nil
}

// Commands yields what each task would run, as a line for a shell, or a line for each member of a gang. {job} is
// shown as 0, and what depends on a gang's nodes stays in braces.
func (j JobSpec) Commands() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		job, err := j.encodeChecked()
		if err != nil {
			yield("", err)
			return
		}
		layout := spec.NewLayout(job)
		for number, group := range job.Groups {
			recipes, _ := spec.Recipes(group.Template, group.Items)
			for slot := layout.Span(number).Start; slot < layout.Span(number).End; slot++ {
				values := placeholder.Values{Index: layout.OwnIndex(slot), Attempt: 1, Row: layout.Row(slot)}
				for role, recipe := range recipes {
					for rank := range spec.Ranks(group.Template, role) {
						values.Gang = gang.UnplacedValues(group.Template.Gang, role, rank)
						if line, err := recipe.Preview(values); !yield(line, invalid(err)) || err != nil {
							return
						}
					}
				}
			}
		}
	}
}
