package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func (a *app) shellCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "shell JOB.INDEX [-- COMMAND...]",
		Short:   "Open a shell with a task's folder, variables, image and resources",
		Example: "  muster shell 7.12\n  muster shell 7.12 -- nvidia-smi\n  muster shell train --member worker:1",
		Args:    shellArguments,
	}
	member := command.Flags().String("member", "", "take the place of that `ROLE[:RANK]` of a gang")
	here := command.Flags().Bool("here", false, "with no server, use all of this machine even if it may be a login node")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		shell, isUp, err := c.PlanShell(ctx, arguments[0], *member)
		if err != nil {
			return err
		}
		shell.Command = text.Bytes(arguments[1:])
		surviveBrokenPipe()
		ctx, stop := interruptible(ctx)
		defer stop()
		if isUp {
			return a.shell(ctx, c, shell)
		}
		opener := a.opener(*here)
		if len(shell.Command) > 0 && !isTerminal(a.stderr) {
			// Standard error is the command's.
			opener.Say = func(string, ...any) {}
		}
		aside, err := opener.OpenAside(ctx, c.Dir)
		if err != nil {
			return exitIfSignalled(err)
		}
		defer aside.Close()
		return a.shell(ctx, aside.Client, shell)
	})
	return command
}

func shellArguments(command *cobra.Command, arguments []string) error {
	before := command.ArgsLenAtDash()
	if before < 0 {
		before = len(arguments)
	}
	if before > 1 {
		return fmt.Errorf("unexpected argument %q: a command goes after --", arguments[1])
	}
	return needs("a task", 1, 1)(command, arguments[:before])
}

func (a *app) shell(ctx context.Context, c *conn.Client, shell *pb.Shell) error {
	user := conn.ShellIO{
		Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr,
		Note:    func(note string) { a.say("%s", secret.Mask(note)) },
		Started: func() {},
	}
	if keyboard := a.keyboard(len(shell.Command) > 0); keyboard != nil {
		shell.Terminal = a.terminal()
		user.Resizes = a.resizes(ctx)
		// Until the shell has started, Ctrl-C is for this command.
		restore := func() {}
		user.Started = func() { restore = makeRaw(keyboard) }
		defer func() { restore() }()
	}
	end, err := c.RunShell(ctx, shell, user)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return signalError{syscall.SIGPIPE}.exit()
	case err != nil:
		return exitIfSignalled(err)
	case end.Reason == "":
		return exitError{code: int(end.ExitCode)}
	case end.ExitCode <= 0:
		return errors.New(secret.Mask(end.Reason))
	}
	return exitError{int(end.ExitCode), errors.New(secret.Mask(end.Reason))}
}

// keyboard returns standard input if the shell is to have a terminal. That has one stream of output, so a command
// whose standard error goes elsewhere gets none.
func (a *app) keyboard(hasCommand bool) *os.File {
	is := func(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
	stdin, isFile := a.stdin.(*os.File)
	if !isFile || !is(stdin) || !is(a.stdout) || hasCommand && !is(a.stderr) {
		return nil
	}
	return stdin
}

func (a *app) terminal() *pb.Terminal {
	columns, rows, _ := term.GetSize(int(a.stdout.Fd()))
	return &pb.Terminal{Kind: []byte(os.Getenv("TERM")), Rows: uint32(max(0, rows)), Columns: uint32(max(0, columns))}
}

// resizes has the terminal each time its size has changed.
func (a *app) resizes(ctx context.Context) <-chan *pb.Terminal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH)
	sizes := make(chan *pb.Terminal)
	go func() {
		defer signal.Stop(signals)
		for ctx.Err() == nil {
			select {
			case <-signals:
			case <-ctx.Done():
			}
			select {
			case sizes <- a.terminal():
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}

func makeRaw(keyboard *os.File) (restore func()) {
	fd := int(keyboard.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return func() {}
	}
	return func() { _ = term.Restore(fd, before) }
}
