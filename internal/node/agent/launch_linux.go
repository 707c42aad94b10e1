package agent

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

// A description is an attempt's process, on its way to being started.
type description struct {
	at      *attempt
	command spec.Command
	process *proc.Spec
	wanted  program
	// captured output goes to the server whatever the template says.
	captured bool
}

func (at *attempt) launch() (*proc.Process, error) {
	if at.template.Channel != nil {
		return at.launchWithChannel()
	}
	d, err := at.describe()
	if err != nil {
		return nil, err
	}
	return d.start()
}

func (at *attempt) describe() (d description, err error) {
	values := placeholder.Values{Index: at.task.Index, Job: at.job.id, Attempt: at.task.Attempt, Row: at.task.Row, Gang: at.placeholders}
	if d.command, err = at.recipe.Command(values); err == nil && at.folder() != at.job.directory {
		err = spec.CheckSandboxed(d.command)
	}
	if err != nil {
		return d, err
	}
	d.at, d.process = at, &proc.Spec{
		Args: d.command.Words, Dir: under(at.folder(), d.command.Cwd), CPUs: at.booking.CPUs,
		TimeLimit: time.Duration(at.template.TimeLimit), Grace: at.grace(),
	}
	// What an interpreter, a framework or mpiexec's daemon leaves is no work of the user's command.
	if at.template.Channel == nil && !at.scaffold && at.relay == nil && !at.isClusterDaemon() {
		d.process.IdleTime = max(at.grace(), 1)
	}
	if !at.template.SoftMemory {
		d.process.MemoryLimitMiB = at.booking.Need.MemoryMiB
	}
	d.wanted = program{name: d.command.Words[0], dir: d.process.Dir}
	d.process.Env, d.wanted.path = at.job.env.Task(taskenv.Layers{
		MilliCPUs: at.booking.Need.MilliCPUs, Own: at.variables(d.process.Dir), Defaults: at.defaults, User: d.command.Env,
	})
	if at.caller != nil {
		d.process.Extra = at.caller.channel
	}
	return d, nil
}

// locate finds the program, or the runtime that will look for it in a container.
func (d *description) locate() (err error) {
	if d.at.part != nil && d.at.part.share != nil {
		d.becomeMuster()
		return nil
	}
	isScript := d.command.Script != ""
	if d.at.template.Container != nil {
		if isScript {
			d.process.Args = spec.InEitherShell(d.command.Script)
		}
		return d.at.contain(d.process, d.command.Env)
	}
	d.process.Path, err = d.at.job.programs.find(d.wanted)
	if err == nil || !isScript {
		return err
	}
	if d.process.Path = "/bin/bash"; !isFile(d.process.Path) {
		d.process.Args = spec.InSh(d.command.Script)
		d.process.Path = d.process.Args[0]
	}
	return nil
}

func (at *attempt) isClusterDaemon() bool {
	return at.part != nil && at.part.share != nil && at.part.roster.Roles[at.part.roster.Members[at.member-1].Role].Name != spec.DriverRole
}

func (d *description) start() (*proc.Process, error) {
	if err := d.locate(); err != nil {
		return nil, err
	}
	return d.spawn()
}

func (d *description) spawn() (*proc.Process, error) {
	at, process := d.at, d.process
	if umask := at.job.umask; umask != at.agent.umask {
		unix.Umask(umask)
		defer unix.Umask(at.agent.umask)
	}
	if !d.captured {
		if err := at.openFiles(process, d.command); err != nil {
			return nil, err
		}
	}
	started, err := at.agent.supervisor.Start(process, at)
	if errors.Is(err, unix.ENOEXEC) && isText(under(process.Dir, process.Path)) {
		// A script with no #! line, which shells run too.
		process.Path, process.Args = "/bin/sh", append([]string{"/bin/sh", process.Path}, process.Args[1:]...)
		started, err = at.agent.supervisor.Start(process, at)
	}
	if err != nil {
		delete(at.job.programs, d.wanted)
		return nil, at.hint(d.wanted.explain(process.Path, err))
	}
	return started, nil
}

func (at *attempt) hint(err error) error {
	if _, missing := errors.AsType[missingProgram](err); missing && at.folder() != at.job.directory {
		return fmt.Errorf("%w; its sandbox holds only what --stage-in names", err)
	}
	return err
}

func under(dir, path string) string {
	if path == "" {
		return dir
	}
	return stage.Under(dir, path)
}

func (at *attempt) variables(dir string) []string {
	a := at.agent
	variables := append(append(make([]string, 0, 16), at.inherited...),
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
	return append(append(variables, a.share.Visibility(at.gpuIDs())...), at.own...)
}
