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
	"github.com/muster-hpc/muster/internal/taskenv"
	"github.com/muster-hpc/muster/internal/workspace"
)

func (at *attempt) launch(recipe *spec.Recipe) (*proc.Process, error) {
	command, err := recipe.Command(placeholder.Values{Index: at.index, Job: at.job.id, Attempt: at.attempt, Row: at.row})
	if err != nil {
		return nil, err
	}
	process := &proc.Spec{
		Args: command.Words, Dir: under(at.job.directory, command.Cwd), CPUs: at.booking.cpus,
		MemoryLimitMiB: at.booking.need.MemoryMiB, TimeLimit: time.Duration(at.template.TimeLimit), Grace: at.grace(),
	}
	wanted := program{name: command.Words[0], dir: process.Dir}
	process.Env, wanted.path = at.job.env.Task(at.booking.need.MilliCPUs, at.variables(process.Dir), command.Env)
	if process.Path, err = at.job.programs.find(wanted); err != nil {
		return nil, err
	}
	defer closeFiles(&process.Files)
	if err := at.openFiles(process, command); err != nil {
		return nil, err
	}
	started, err := at.agent.supervisor.Start(process, at)
	if errors.Is(err, unix.ENOEXEC) && isText(under(process.Dir, process.Path)) {
		// A script with no #! line, which shells run too.
		process.Path, process.Args = "/bin/sh", append([]string{"/bin/sh", process.Path}, process.Args[1:]...)
		started, err = at.agent.supervisor.Start(process, at)
	}
	if err != nil {
		delete(at.job.programs, wanted)
		return nil, wanted.explain(process.Path, err)
	}
	return started, nil
}

// under does not clean the result: ".." after a symbolic link must mean what it means to the kernel.
func under(dir, path string) string {
	switch {
	case path == "":
		return dir
	case filepath.IsAbs(path):
		return path
	}
	return dir + "/" + path
}

func (at *attempt) variables(dir string) []string {
	a := at.agent
	variables := append(make([]string, 0, 16),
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
	return append(variables, a.room.visibility(at.booking)...)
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
