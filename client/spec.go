package client

import (
	"iter"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// JobSpec describes a job. Its fields, and those of TaskSpec, mean what the job flags in their tags do.
type JobSpec struct {
	Name string `flag:"name"`
	// Tasks has one entry for a lone task or an array, and several, with names, for a graph.
	Tasks []TaskSpec
	// Cluster takes the place of Tasks.
	Cluster *ClusterSpec
	// After names jobs that must succeed first.
	After []string `flag:"after"`
	// AfterEach and AfterAny name jobs, and mean what they do in a TaskSpec.
	AfterEach []string `flag:"after-each"`
	AfterAny  []string `flag:"after-any"`
	// IfFailed cancels the job if one of AfterAny succeeds.
	IfFailed bool `flag:"if-failed"`
	// MaxRunning and MaxFails are no limit at 0.
	MaxRunning    int  `flag:"max-running"`
	MaxFails      int  `flag:"max-fails"`
	FinishRunning bool `flag:"finish-running"`
	// OnFinish is a script for the shell.
	OnFinish string `flag:"on-finish"`
	// Tasks get this process's folder and umask and, unless CleanEnv is set, its environment.
	CleanEnv bool `flag:"clean-env"`
	// Resume continues the newest job of the same name, if there is one.
	Resume bool
	// MustFit refuses the job if no node or pool can hold one of its tasks. Otherwise that is a warning.
	MustFit bool
}

// TaskSpec describes one task or, with Array, Each, Grid or Commands, many.
type TaskSpec struct {
	Name    string `flag:"name"`
	Command []string
	Shell   bool   `flag:"shell"`
	Array   string `flag:"array"`
	Each    *Items
	// Grid holds NAME=VALUES, such as "seed=1-5". Axis writes one from a list.
	Grid []string `flag:"grid"`
	// Commands takes the place of Command. Each is one task's script for the shell.
	Commands []string
	// Gather makes one task of all the rows of Each that agree in these columns.
	Gather  []string `flag:"gather"`
	Key     []string `flag:"key"`
	Creates []string `flag:"creates"`
	// After names other entries of the job, whose tasks must all succeed first.
	After []string `flag:"after"`
	// AfterEach names entries of which only the tasks for the same item must succeed first.
	AfterEach []string `flag:"after-each"`
	// AfterAny names entries that must end first, in any way.
	AfterAny   []string `flag:"after-any"`
	MaxRunning int      `flag:"max-running"`
	// Needs with no CPUs stands for one.
	Needs Resources
	// Requests go before Needs and Time.
	Requests Requests
	// Alternatives will do instead of Needs, the better first. As with --or, what one leaves at zero is as in Needs,
	// except for GPUs. A count of 0 in Named drops that resource.
	Alternatives []Resources
	Pin          bool `flag:"pin"`
	// Time is no limit at 0. MinTime defaults to Time, and Grace to five seconds.
	Time       time.Duration  `flag:"time"`
	MinTime    *time.Duration `flag:"min-time"`
	Grace      *time.Duration `flag:"grace"`
	Retries    int            `flag:"retries"`
	AtMostOnce bool           `flag:"at-most-once"`
	Priority   int            `flag:"priority"`
	Pool       string         `flag:"pool"`
	// Require is a ClassAd expression.
	Require string `flag:"require"`
	Signal  string `flag:"signal"`
	// Env holds NAME=VALUE.
	Env    []string `flag:"env"`
	Cwd    string   `flag:"cwd"`
	Stdout string   `flag:"stdout"`
	Stderr string   `flag:"stderr"`
	// With a Gang, Needs are those of each member.
	Gang     *Gang
	Image    string   `flag:"image"`
	Volumes  []string `flag:"volume"`
	Pull     bool     `flag:"pull"`
	StageIn  []string `flag:"stage-in"`
	StageOut []string `flag:"stage-out"`
}

// Requests are written as for the flags. So they may be tiers, such as "8G,32G", columns, or "auto" for memory.
type Requests struct {
	CPUs   string `flag:"cpus"`
	GPUs   string `flag:"gpus"`
	Memory string `flag:"mem"`
	Time   string `flag:"time"`
	// Named holds NAME=N.
	Named []string `flag:"resource"`
}

// RetryOptions mean what the flags of `muster retry` do.
type RetryOptions struct {
	// Constraint is a ClassAd expression, as for -c.
	Constraint string
	Succeeded  bool
	Requests   Requests
	// Env holds NAME=VALUE.
	Env []string `flag:"env"`
}

// Items are the inputs of an array.
type Items struct {
	// Values has each task's {}.
	Values []string
	// Rows, for a table, has each task's cells, one for each of Columns.
	Columns []string
	Rows    [][]string
}

// Axis returns an entry of Grid whose values are taken as they are, even with commas or like a range.
func Axis(name string, values ...string) string { return each.FormatAxis(name, values) }

// DefaultRole is the role of a gang that is given only by its number of ranks or nodes.
const DefaultRole = option.DefaultRole

// Gang makes a task several processes, its members, that start together and end as one.
type Gang struct {
	// With no Roles, the gang has a member of DefaultRole on each of its Nodes.
	Roles []Role
	// Nodes spreads the members evenly over so many. At 0 they are packed on as few as will do.
	Nodes   int  `flag:"nodes"`
	MPI     bool `flag:"mpi"`
	OwnGPUs bool `flag:"own-gpus"`
	// OwnMpiexec says whether the command calls mpiexec itself. If it is nil, muster looks.
	OwnMpiexec *bool `flag:"own-mpiexec"`
}

// Role is members that are alike. What it leaves empty is the task's.
type Role struct {
	Name  string
	Ranks int
	// Service members are stopped when all others have succeeded.
	Service bool
	// Shell counts only with a Command.
	Command []string
	Shell   bool
	Needs   *Resources
	// SoftMemory reserves the memory in Needs, and lets members outgrow it.
	SoftMemory bool
	// Env is added to the task's.
	Env   []string `flag:"env"`
	Image string   `flag:"image"`
}

// ClusterSpec makes a job a cluster. Its fields mean what the flags of `muster cluster run` do, and take their
// defaults at zero. The job's name is the cluster's, and cancelling the job stops it.
type ClusterSpec struct {
	Framework           string
	Workers, MinWorkers int
	// Worker is what each one gets.
	Worker        Resources
	Pool          string
	Time, Timeout time.Duration
	NoAuth        bool
	// Command, if any, runs when the cluster is ready, and the cluster ends with it.
	Command []string
}

// Check returns the first fault in the job, without a server.
func (j JobSpec) Check() error {
	_, err := j.encode()
	return err
}

// Commands yields what each task would run, as a line for a shell, or a line for each member of a gang. {job} is
// shown as 0, and what depends on a gang's nodes stays in braces.
func (j JobSpec) Commands() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		job, err := j.encode()
		if err != nil {
			yield("", err)
			return
		}
		for line, err := range spec.Preview(job) {
			if !yield(line, conn.Invalid(err)) {
				return
			}
		}
	}
}
