package agent

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A launchPlan is an attempt's process, on its way to being started. MPI, clusters and channels change it on the way.
type launchPlan struct {
	attempt *attempt
	command spec.Command
	process *proc.Spec
	program program
	// noRedirects sends the output to the server whatever the template says.
	noRedirects bool
	// shell is set if the process is one, and the attempt only its model.
	shell *shell
}

// launch is the usual launchFunc.
func (at *attempt) launch() (*proc.Process, error) {
	if at.template.Channel != nil {
		return at.launchWithChannel()
	}
	if spec.IsScript(at.template) {
		return at.launchScript()
	}
	plan, err := at.plan()
	if err != nil {
		return nil, err
	}
	return plan.start()
}

func (at *attempt) plan() (launchPlan, error) {
	command, err := at.command()
	if err != nil {
		return launchPlan{}, err
	}
	process := &proc.Spec{
		Args:      command.Words,
		Dir:       under(at.folder(), command.Cwd),
		CPUs:      at.booking.CPUs,
		TimeLimit: time.Duration(at.template.TimeLimit),
		Grace:     at.grace(),
	}
	if at.waitsForLeftovers() {
		process.IdleTime = max(at.grace(), 1)
	}
	process.ReservedMiB = at.booking.Need.MemoryMiB
	if !at.template.SoftMemory {
		process.MemoryLimitMiB = at.booking.Need.MemoryMiB
	}
	if at.caller != nil {
		process.Extra = at.caller.mpiChannel
	}
	env, searchPath := at.job.env.Task(taskenv.Layers{
		MilliCPUs: at.booking.Need.MilliCPUs,
		Own:       at.variables(process.Dir),
		Defaults:  at.defaultEnv,
		User:      command.Env,
	})
	process.Env = at.bypassProxy(env)
	return launchPlan{
		attempt: at,
		command: command,
		process: process,
		program: program{name: command.Words[0], searchPath: searchPath, dir: process.Dir},
	}, nil
}

// command fills in the template's placeholders.
func (at *attempt) command() (spec.Command, error) {
	values := placeholderValues(at.job.id, at.task)
	values.Gang = at.placeholders
	command, err := at.recipe.Command(values)
	if err != nil {
		return command, err
	}
	at.noteResults(values)
	if at.isSandboxed() {
		return command, spec.CheckSandboxed(command)
	}
	return command, nil
}

func placeholderValues(job uint32, task runqueue.Task) placeholder.Values {
	return placeholder.Values{Job: job, Index: task.Index, Attempt: task.Attempt, Row: task.Row}
}

// waitsForLeftovers is false for an interpreter, a framework and mpiexec's daemons. What they leave is no work of the
// user's command.
func (at *attempt) waitsForLeftovers() bool {
	isInterpreter := at.template.Channel != nil
	return !isInterpreter && !at.belongsToMPI() && !at.isClusterDaemon()
}

// variables lists muster's own for the attempt. They override those that a rank inherits from mpiexec.
func (at *attempt) variables(dir string) []string {
	a := at.agent
	variables := make([]string, 0, 16)
	variables = append(variables, at.inheritedEnv...)
	variables = append(variables,
		"PWD="+dir,
		workspace.Variable+"="+string(a.config.Workspace),
		taskenv.Node+"="+a.name,
		taskenv.Job+"="+strconv.FormatUint(uint64(at.job.id), 10),
		taskenv.Index+"="+strconv.FormatInt(at.task.Index, 10),
		taskenv.Attempt+"="+strconv.FormatUint(uint64(at.task.Attempt), 10),
	)
	if at.task.Row != nil {
		variables = append(variables, taskenv.Item+"="+string(at.task.Row[0]))
	}
	if memory := at.booking.Need.MemoryMiB; memory > 0 {
		variables = append(variables, taskenv.Memory+"="+strconv.FormatInt(memory, 10))
	}
	if len(at.template.Alternatives) > 0 {
		variables = append(variables, taskenv.Alternative+"="+strconv.FormatUint(uint64(at.task.Alternative), 10))
	}
	variables = append(variables, a.share.Visibility(at.gpuIDs())...)
	return append(variables, at.ownEnv...)
}

// gpuIDs names the GPUs that the attempt sees, as the node's own variables do.
func (at *attempt) gpuIDs() (ids []string) {
	visible := at.booking.GPUs
	if at.sharedGPUs != nil {
		visible = at.sharedGPUs
	}
	for _, i := range visible {
		ids = append(ids, at.agent.share.GPUs[i])
	}
	return ids
}

// start has the process started soon. A failure of that comes to the process's observer.
func (p *launchPlan) start() (*proc.Process, error) { return p.startAfter(p.findProgram) }

// spawn is start for a process whose path has been set.
func (p *launchPlan) spawn() (*proc.Process, error) { return p.startAfter(func() error { return nil }) }

func (p *launchPlan) startAfter(prepare func() error) (*proc.Process, error) {
	var observer proc.Observer = p.attempt
	if p.shell != nil {
		observer = p.shell
	}
	p.process.Launch = func(spawn func() error) error {
		if err := prepare(); err != nil {
			return err
		}
		return p.launch(spawn)
	}
	return p.attempt.agent.supervisor.Start(p.process, observer)
}

// What follows may block on a file system, and then runs beside the loop. It has the attempt's redirects, declared
// results, settle time and removal to itself, and uses nothing else of the agent that changes without a mutex.

// findProgram sets the process's path: to the program, or to the runtime that will look for it in a container.
func (p *launchPlan) findProgram() error {
	at := p.attempt
	if at.isInCluster() && p.shell == nil {
		p.runMusterItself()
		return nil
	}
	isScript := p.command.Script != ""
	if at.template.Container != nil {
		if isScript {
			p.process.Args = spec.InEitherShell(p.command.Script)
		}
		return at.wrapInContainer(p.process, p.command.Env)
	}
	path, err := at.job.programs.find(p.program)
	switch {
	case err == nil:
		p.process.Path = path
	case !isScript:
		return err
	// A script runs even if the task's PATH has no bash.
	case isFile("/bin/bash"):
		p.process.Path = "/bin/bash"
	default:
		p.process.Args = spec.InSh(p.command.Script)
		p.process.Path = p.process.Args[0]
	}
	return nil
}

// launch opens the files of a process whose path has been set, and starts it.
func (p *launchPlan) launch(spawn func() error) error {
	at := p.attempt
	process := p.process
	defer at.agent.useUmask(at.job.umask)()
	at.settleTime = at.agent.settleTimes.of(process.Dir)
	at.noteOldResults()
	at.makeResultFolders(process.Dir)
	defer at.parkFiles()
	if !p.noRedirects {
		if err := at.openFiles(process, p.command); err != nil {
			return err
		}
	}
	err := disk.Retry(disk.Patiently, spawn)
	if errors.Is(err, unix.ENOEXEC) && isText(under(process.Dir, process.Path)) {
		// It is a script with no #! line, which shells run too.
		process.Args = append([]string{"/bin/sh", process.Path}, process.Args[1:]...)
		process.Path = "/bin/sh"
		err = disk.Retry(disk.Patiently, spawn)
	}
	if err == nil {
		return nil
	}
	// The program may have moved, so the next task looks for it again.
	at.job.programs.forget(p.program)
	err = p.program.explain(process.Path, err)
	if isMissingProgram(err) && at.isSandboxed() {
		return fmt.Errorf("%w; its sandbox holds only what --stage-in names", err)
	}
	return err
}
