package option

import (
	"math"
	"strings"

	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Table lists the job options in the order of their help.
var Table = []Option{
	{
		Name: "array", Value: "RANGES", Help: "a task for each index of 1-1000[:STEP],...[%N]: {index}", IsWork: true,
		field: field{setArray, getArray},
	},
	{
		Name: "each", Value: "FILE", Help: "a task for each line ({}) or table row ({column}); - is standard input",
		field: one(word, func(d *Draft) *string { return &d.Each }),
	},
	{
		Name: "each-format", Value: "FORMAT", Help: strings.Join(each.Kinds, ", ") + " (default: by the file's extension)",
		field: field{set: setEachFormat},
	},
	{
		Name: Grid, Value: "NAME=VALUES", Help: "a task for each combination of values such as a,b or 1-5: {NAME}; repeats",
		Repeats: true, Keyed: true,
		field: field{set: addAxis},
	},
	{
		Name: Commands, Value: "FILE", Help: "a task for each line, which is run as with --shell; - is standard input",
		field: field{set: one(word, func(d *Draft) *string { return &d.Commands }).set},
	},
	{
		Name: "gather", Value: "COLUMN", Help: "one task for all rows of --each that agree in that column; repeats",
		Repeats: true,
		field:   many(validWord, func(d *Draft) *[]string { return &d.gather }),
	},
	{
		Name: "key", Value: "COLUMN", Help: "the column that names each task, also from one --resume to the next; repeats",
		Repeats: true,
		field:   field{addKey, getKey},
	},
	{
		Name: "shell", Help: "run the command with bash -eo pipefail; values travel in variables",
		Scope: OfRole, IsWork: true,
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Task.Shell }),
	},

	{
		Name: "cpus", Value: "N", Help: "CPUs for each task or member; may be a fraction (default 1)", Scope: OfRole,
		field: cpusField,
	},
	{
		Name: "gpus", Value: "N", Help: "GPUs for each task: whole ones, or a fraction of one", Scope: OfRole,
		field: gpusField,
	},
	{
		Name: "mem", Value: "SIZE", Help: "memory for each task: 4G, tiers such as 4G,16G, or auto", Scope: OfRole,
		field: memoryField,
	},
	{
		Name: "resource", Value: "NAME=N", Help: "a named resource for each task; repeats",
		Scope: OfRole, Repeats: true, Keyed: true,
		field: field{addResource, getResources},
	},
	{
		Name: Or, Value: "NAME=VALUE,...",
		Help:    "cpus, gpus, mem or named resources that will do instead, with no GPU unless named; repeats",
		Repeats: true,
		field:   field{addAlternative, getAlternatives},
	},
	{
		Name: "pin", Help: "bind each task to its own CPUs",
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Task.Pin }),
	},

	{
		Name: "ranks", Value: "N", Help: "a gang of N members, which start together and end as one: {rank}",
		field: one(count[uint32](1), func(d *Draft) *uint32 { return &d.ranks }),
	},
	{
		Name: "role", Value: "NAME=N", Help: "a gang with N members in that role: {role}, {NAME_hosts}; repeats",
		Repeats: true, Keyed: true,
		field: field{set: addRole},
	},
	{
		Name: "service", Value: "ROLE", Help: "stop that role when the others have succeeded; repeats", Repeats: true,
		field: many(word, func(d *Draft) *[]string { return &d.services }),
	},
	{
		Name: "nodes", Value: "N", Help: "spread the gang evenly over N nodes; alone, one member on each",
		field: one(count[uint32](1), func(d *Draft) *uint32 { return &d.Gang.Nodes }),
	},
	{
		Name: "mpi", Help: "start the gang's members with your mpiexec", IsWork: true,
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Gang.Mpi }),
	},
	{
		Name: "own-mpiexec", Help: "with --mpi: the command calls mpiexec itself, and runs once (default: as it looks)",
		field: one(yesNoOrUnsaid, func(d *Draft) **bool { return &d.Gang.OwnMpiexec }),
	},
	{
		Name: "own-gpus", Help: "show a member only its own GPUs, as TensorFlow expects",
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Gang.OwnGpus }),
	},

	{
		Name: "image", Value: "IMAGE", Help: "run in a container, with Apptainer, Podman or Docker",
		Scope: OfRole, IsWork: true,
		field: one(rawWord, func(d *Draft) *[]byte { return &d.Container.Image }),
	},
	{
		Name: "volume", Value: "HOST:INSIDE", Help: "mount a folder in the container; add :ro for read-only; repeats",
		Repeats: true, IsWork: true,
		field: many(volume, func(d *Draft) *[]*pb.Volume { return &d.Container.Volumes }),
	},
	{
		Name: "pull", Help: "fetch the image even if the node has a copy",
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Container.Pull }),
	},

	{
		Name: "stage-in", Value: "SRC[:DST]",
		Help: "run in a sandbox on the node, and carry this file or folder into it; repeats", Repeats: true, IsWork: true,
		field: many(transfer, func(d *Draft) *[]*pb.Transfer { return &d.Task.StageIn }),
	},
	{
		Name: "stage-out", Value: "SRC[:DST]",
		Help: "carry only this out of the sandbox after a success; repeats", Repeats: true, IsWork: true,
		field: many(transfer, func(d *Draft) *[]*pb.Transfer { return &d.Task.StageOut }),
	},

	{
		Name: "time", Value: "TIME", Help: "the limit of an attempt, such as 90m or 1-00:00:00, or tiers such as 1h,4h",
		field: timeField,
	},
	{
		Name: "min-time", Value: "TIME", Help: "the time that a node must have left (default: --time)",
		field: one(duration, func(d *Draft) *int64 { return &d.Task.MinTime }),
	},
	{
		Name: "grace", Value: "TIME", Help: "the time from SIGTERM to SIGKILL (default 5s)",
		field: one(duration, func(d *Draft) *int64 { return &d.Task.Grace }),
	},
	{
		Name: "signal", Value: "NAME@TIME",
		Help:  "the warning before its pilot ends, such as USR1@5m; after it the task waits again",
		field: one(warning, func(d *Draft) **pb.Warning { return &d.Task.Warning }),
	},
	{
		Name: "retries", Value: "N", Help: "run a failed task again, up to N times",
		field: one(count[uint32](0), func(d *Draft) *uint32 { return &d.Task.Retries }),
	},
	{
		Name: "max-fails", Value: "N", Help: "cancel the rest once N tasks have failed", Scope: OfJob,
		field: one(failureLimit, func(d *Draft) *uint32 { return &d.Job.MaxFails }),
	},
	{
		Name: "finish-running", Help: "at --max-fails, let the tasks that have started finish", Scope: OfJob,
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Job.FinishRunning }),
	},
	{
		Name: "on-finish", Value: "SCRIPT", Help: "run this on the server's host when the job has ended", Scope: OfJob,
		field: one(rawWord, func(d *Draft) *[]byte { return &d.Job.OnFinish }),
	},
	{
		Name: "creates", Value: "PATH", Help: "a result that each task must make, and --resume makes again; repeats",
		Repeats: true, IsWork: true,
		field: many(rawWord, func(d *Draft) *[][]byte { return &d.Task.Creates }),
	},
	{
		Name: "at-most-once", Help: "fail a task whose node is lost, instead of running it again",
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Task.AtMostOnce }),
	},

	{
		Name: "after", Value: "JOB", Help: "start only when that job has succeeded; repeats",
		Scope: OfJobOrTask, Repeats: true,
		field: many(validWord, func(d *Draft) *[]string { return ofJobOrEntry(d, &d.Job.After, &d.Entry.After) }),
	},
	{
		Name: "after-each", Value: "JOB",
		Help:  "start each task when that job's task for the same item has succeeded; repeats",
		Scope: OfJobOrTask, Repeats: true, IsWork: true,
		field: many(validWord, func(d *Draft) *[]string { return ofJobOrEntry(d, &d.Job.AfterEach, &d.Entry.AfterEach) }),
	},
	{
		Name: "after-any", Value: "JOB", Help: "start only when that job has ended, in any way; repeats",
		Scope: OfJobOrTask, Repeats: true, IsWork: true,
		field: many(validWord, func(d *Draft) *[]string { return ofJobOrEntry(d, &d.Job.AfterAny, &d.Entry.AfterAny) }),
	},
	{
		Name: "if-failed", Help: "with --after-any: cancel this job if that one succeeds", Scope: OfJob,
		field: one(yesOrNo, func(d *Draft) *bool { return &d.Job.IfFailed }),
	},
	{
		Name: "priority", Value: "N", Help: "higher goes first (default 0)",
		field: one(count[int32](-math.MaxInt32), func(d *Draft) *int32 { return &d.Task.Priority }),
	},
	{
		Name: "max-running", Value: "N", Help: "run at most N tasks at once", Scope: OfJobOrTask,
		field: one(count[uint32](1), func(d *Draft) *uint32 {
			return ofJobOrEntry(d, &d.Job.MaxRunning, &d.Entry.MaxRunning)
		}),
	},
	{
		Name: "pool", Value: "NAME", Help: "run only on that pool's nodes",
		field: one(word, func(d *Draft) *string { return &d.Task.Pool }),
	},
	{
		Name: "require", Value: "EXPR", Help: "run only on nodes for which this ClassAd expression holds; repeats",
		Repeats: true,
		field:   field{addRequirement, getRequirement},
	},

	{
		Name: "name", Value: "NAME", Help: "the job's name", Scope: OfJobOrTask,
		field: one(word, func(d *Draft) *string { return ofJobOrEntry(d, &d.Job.Name, &d.Entry.Name) }),
	},
	{
		Name: "env", Value: "NAME=VALUE", Help: "set a variable; repeats",
		Scope: OfRole, Repeats: true, Keyed: true, IsWork: true,
		field: many(variable, func(d *Draft) *[][]byte { return &d.Task.Env }),
	},
	{
		Name: "clean-env", Help: "do not pass on this shell's variables", Scope: OfJob,
		field: one(cleanEnvironment, func(d *Draft) *[][]byte { return &d.Job.Environment }),
	},
	{
		Name: "cwd", Value: "DIR", Help: "the tasks' folder (default: this one)", IsWork: true,
		field: one(rawWord, func(d *Draft) *[]byte { return &d.Task.Cwd }),
	},
	{
		Name: "stdout", Value: "FILE", Help: "write standard output to this file", IsWork: true,
		field: one(redirect, func(d *Draft) **pb.Redirect { return &d.Task.Stdout }),
	},
	{
		Name: "stderr", Value: "FILE", Help: "write standard error to this file", IsWork: true,
		field: one(redirect, func(d *Draft) **pb.Redirect { return &d.Task.Stderr }),
	},
}
