package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/placeholder"
	"github.com/muster-hpc/muster/internal/proc"
	"github.com/muster-hpc/muster/internal/spec"
	"github.com/muster-hpc/muster/internal/stage"
	"github.com/muster-hpc/muster/internal/taskenv"
	"github.com/muster-hpc/muster/internal/workspace"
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
	values := placeholder.Values{Index: at.index, Job: at.job.id, Attempt: at.attempt, Row: at.row, Gang: at.placeholders}
	if d.command, err = at.recipe.Command(values); err == nil && at.folder() != at.job.directory {
		err = spec.CheckSandboxed(d.command)
	}
	if err != nil {
		return d, err
	}
	d.at, d.process = at, &proc.Spec{
		Args: d.command.Words, Dir: under(at.folder(), d.command.Cwd), CPUs: at.booking.cpus,
		TimeLimit: time.Duration(at.template.TimeLimit), Grace: at.grace(),
	}
	if !at.template.SoftMemory {
		d.process.MemoryLimitMiB = at.booking.need.MemoryMiB
	}
	d.wanted = program{name: d.command.Words[0], dir: d.process.Dir}
	d.process.Env, d.wanted.path = at.job.env.Task(taskenv.Layers{
		MilliCPUs: at.booking.need.MilliCPUs, Own: at.variables(d.process.Dir), Defaults: at.defaults, User: d.command.Env,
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
	if d.at.template.Container != nil {
		return d.at.contain(d.process, d.command.Env)
	}
	d.process.Path, err = d.at.job.programs.find(d.wanted)
	return err
}

func (d *description) start() (*proc.Process, error) {
	if err := d.locate(); err != nil {
		return nil, err
	}
	return d.spawn()
}

func (d *description) spawn() (*proc.Process, error) {
	at, process := d.at, d.process
	defer closeFiles(&process.Files)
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
		taskenv.Index+"="+strconv.FormatInt(at.index, 10),
		taskenv.Attempt+"="+strconv.FormatUint(uint64(at.attempt), 10),
	)
	if at.row != nil {
		variables = append(variables, taskenv.Item+"="+string(at.row[0]))
	}
	if memory := at.booking.need.MemoryMiB; memory > 0 {
		variables = append(variables, taskenv.Memory+"="+strconv.FormatInt(memory, 10))
	}
	return append(append(variables, a.room.visibility(at.visibleGPUs())...), at.own...)
}

func (at *attempt) openFiles(process *proc.Spec, command spec.Command) (err error) {
	if at.template.Stdout != nil {
		if process.Files[0], err = openRedirect(process.Dir, command.Stdout, at.template.Stdout); err != nil {
			return fmt.Errorf("cannot write --stdout: %w", err)
		}
	}
	if at.template.Stderr != nil {
		if !at.template.Stderr.Append {
			at.stderrFile = under(process.Dir, command.Stderr)
		}
		if process.Files[1], err = openRedirect(process.Dir, command.Stderr, at.template.Stderr); err != nil {
			return fmt.Errorf("cannot write --stderr: %w", err)
		}
	}
	return nil
}

// openRedirect always appends, so that both streams can go to one file.
func openRedirect(dir, path string, redirect *pb.Redirect) (*os.File, error) {
	// A named pipe with no reader must not stop the agent.
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | unix.O_NONBLOCK
	if !redirect.Append {
		flags |= os.O_TRUNC
	}
	path = under(dir, path)
	file, err := os.OpenFile(path, flags, 0o666)
	if errors.Is(err, unix.ENOENT) {
		if err = checkFolder(dir); err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o777)
		}
		if err == nil {
			file, err = os.OpenFile(path, flags, 0o666)
		}
	}
	if err != nil {
		return nil, err
	}
	return file, unix.SetNonblock(int(file.Fd()), false)
}

func closeFiles(files *[2]*os.File) {
	for _, file := range files {
		if file != nil {
			_ = file.Close()
		}
	}
}
