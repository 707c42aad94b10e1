package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/compat/slurm"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/batchscript"
	"github.com/muster-hpc/muster/internal/node/proc"
)

func (a *app) asSlurmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "as-slurm [flags] [--] COMMAND...",
		Short: "Run a command whose sbatch, squeue and srun lead to muster",
		Long: `Run a command with muster's own sbatch, squeue, scancel, sacct, srun, sinfo and scontrol first on its PATH.

The jobs run where muster run would run them. If no server was up, it waits for all of them,
and fails if one has failed that the command did not ask about.`,
		Example: `  muster as-slurm -- ./submit_everything.sh
  muster as-slurm -- nextflow run main.nf -process.executor slurm`,
		Args: needs("a command", 1, anyNumber),
	}
	command.Flags().SetInterspersed(false)
	here := command.Flags().Bool("here", false, hereHelp)
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		ctx, stop := interruptible(command.Context())
		s, err := a.opener(*here).Open(ctx, session.Needs{})
		stop()
		if err != nil {
			return exitIfSignalled(err)
		}
		defer s.Close()
		private, err := os.MkdirTemp("", "muster-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(private) }()
		run := asSlurm{app: a, session: s, began: time.Now()}
		if run.folder, err = batchscript.NewFolder(private, string(s.Dir)); err != nil {
			return err
		}
		return run.execute(command.Context(), arguments)
	}
	return command
}

// An asSlurm is one run of that command.
type asSlurm struct {
	*app
	session       *session.Session
	folder        batchscript.Folder
	began, exited time.Time
	// signal is the first that has asked it to end, or 0.
	signal syscall.Signal
}

func (r *asSlurm) execute(ctx context.Context, words []string) error {
	if r.session.IsTemporary() {
		if err := slurm.Await(r.folder); err != nil {
			return err
		}
	}
	code, err := r.runCommand(words)
	r.exited = time.Now()
	if err != nil || !r.session.IsTemporary() {
		return exitError{code, err}
	}
	outcome := r.finishJobs(r.session.Watching(ctx))
	if exit := exitOf(outcome); code != 0 {
		return exitError{code, exit.cause}
	}
	return outcome
}

// runCommand returns its exit code, as a shell would.
func (r *asSlurm) runCommand(words []string) (int, error) {
	// The command itself may be a look-alike. Nothing else is started from here meanwhile.
	path := os.Getenv("PATH")
	_ = os.Setenv("PATH", r.folder.FirstOn(path))
	command := exec.Command(words[0], words[1:]...)
	command.Env = os.Environ()
	_ = os.Setenv("PATH", path)
	if errors.Is(command.Err, exec.ErrDot) {
		command.Err = nil
	}
	command.Stdin, command.Stdout, command.Stderr = r.stdin, r.stdout, r.stderr
	// A terminal signals the command itself. Otherwise it must get each signal once, and so only from here.
	sharesTerminal := hasTerminal()
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: !sharesTerminal}
	signals := make(chan os.Signal, 1)
	proc.NotifyEnd(signals)
	defer signal.Stop(signals)
	if err := command.Start(); err != nil {
		return 127, err
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	for {
		select {
		case received := <-signals:
			r.signal = cmp.Or(r.signal, received.(syscall.Signal))
			if !sharesTerminal {
				_ = syscall.Kill(-command.Process.Pid, received.(syscall.Signal))
			} else if received != syscall.SIGINT || !isInForeground() {
				_ = command.Process.Signal(received)
			}
		case <-exited:
			status := command.ProcessState.Sys().(syscall.WaitStatus)
			if status.Signaled() && status.Signal() == syscall.SIGINT {
				r.signal = cmp.Or(r.signal, syscall.SIGINT)
			}
			return proc.ExitCode(command.ProcessState), nil
		}
	}
}

// foregroundGroup is that of this process's terminal, or 0 if it has none.
func foregroundGroup() int {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return 0
	}
	defer func() { _ = terminal.Close() }()
	group, _ := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return group
}

func hasTerminal() bool    { return foregroundGroup() != 0 }
func isInForeground() bool { return foregroundGroup() == syscall.Getpgrp() }

// finishJobs is for a temporary server. After a signal it ends the jobs as run does.
func (r *asSlurm) finishJobs(background context.Context) error {
	ctx, stop := interruptible(background)
	defer stop()
	var err error = signalError{r.signal}
	if r.signal == 0 {
		err = r.awaitJobs(ctx)
	}
	received, isSignalled := errors.AsType[signalError](err)
	switch {
	case err == nil:
		return r.tellOfFailures(background)
	case !isSignalled:
		return r.session.Explain(err)
	}
	unfinished, err := r.unfinishedJobs(background)
	if len(unfinished) > 0 && received.Signal != syscall.SIGINT {
		r.say("%s left unfinished; %s continues", text.Count(len(unfinished), "job"), r.session.Dir.Command("up --here"))
		return received.exit()
	}
	// The newest goes first, so that none starts because the one before it has ended.
	for _, job := range slices.Backward(unfinished) {
		_, errCancel := r.session.Cancel(background, fmt.Sprint(job.Id))
		err = errors.Join(err, errCancel)
	}
	if len(unfinished) > 0 && err == nil {
		r.say("cancelled %s; press Ctrl-C again not to wait for their ends", text.Count(len(unfinished), "job"))
		again, stopAgain := interruptible(background)
		defer stopAgain()
		err = exitIfSignalled(r.awaitJobs(again))
	}
	return cmp.Or(err, received.exit())
}

// unfinishedJobs also has those that jobs have submitted with muster's own commands.
func (r *asSlurm) unfinishedJobs(ctx context.Context) ([]*pb.Job, error) {
	jobs, err := r.session.StoredJobs(ctx)
	jobs = slices.DeleteFunc(jobs, (*pb.Job).GetSuspended)
	if len(jobs) > 0 {
		r.session.NoteJob()
	}
	return slices.DeleteFunc(jobs, func(job *pb.Job) bool { return job.Finished != 0 }), err
}

func (r *asSlurm) awaitJobs(ctx context.Context) error {
	screen := newScreen(r.app)
	defer screen.clearProgress()
	for {
		jobs, err := r.unfinishedJobs(ctx)
		if err != nil || len(jobs) == 0 {
			return err
		}
		for i, job := range jobs {
			for update, err := range r.session.Watch(ctx, fmt.Sprint(job.Id), conn.WatchOptions{}) {
				if err != nil {
					return err
				}
				screen.warn(update.Warnings)
				if r.session.CannotFinish(update) {
					hint := r.session.Dir.Command("up --here")
					return exitError{exitTasksFailed, fmt.Errorf("job %d cannot finish here; %s continues", job.Id, hint)}
				}
				screen.progress(fmt.Sprint("waiting for up to ", text.Count(len(jobs)-i, "job")))
			}
		}
	}
}

func (r *asSlurm) tellOfFailures(ctx context.Context) error {
	const mostShown = 10
	call := slurm.Call{Folder: r.folder, Client: r.session.Client}
	failures, err := call.Unheeded(ctx, r.began, r.exited)
	if err != nil || len(failures) == 0 {
		return err
	}
	lines := text.Count(len(failures), "job") + " failed that the command did not wait for:"
	for _, f := range failures[:min(len(failures), mostShown)] {
		lines += fmt.Sprintf("\n%s (%s, muster's %s): %s, %s", f.ID, f.Name, f.Target, f.State, f.Reason)
		if f.Output != "" {
			lines += "; see " + f.Output
		}
	}
	if len(failures) > mostShown {
		lines += "\n" + r.session.Dir.Command("jobs") + " has the rest"
	}
	return exitError{exitTasksFailed, errors.New(lines)}
}
