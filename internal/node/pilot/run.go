package pilot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Run starts an agent on each node of the pilot, and returns when they have all exited. If tied is set they exit
// when standard input ends. The last thing that it writes is batch.EndMark.
func Run(ticketPath string, tied bool) {
	if err := run(ticketPath, tied); err != nil {
		fmt.Fprintln(os.Stderr, "muster:", err)
	}
	fmt.Fprintln(os.Stderr, batch.EndMark)
}

func run(ticketPath string, tied bool) error {
	ticket, err := workspace.ReadTicket(ticketPath)
	if err != nil {
		return err
	}
	// HTCondor's jobs have none.
	if os.Getenv("PATH") == "" {
		_ = os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
	}
	if !systems.Allocates(ticket.System) {
		return agent.Guard(agent.Config{Ticket: ticket, Tied: tied})
	}
	allocation := systems.Current()
	if allocation == nil {
		return errors.New("the pilot is not inside an allocation")
	}
	// The batch system signals the agents that it watches; staying alive lets this process write the end mark.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	launchers, err := spread(ctx, allocation, ticketPath)
	if err != nil {
		return err
	}
	uncut, cut := context.WithCancel(context.Background())
	defer cut()
	if tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			cut()
		}()
	}
	if marked, ok := allocation.(batch.Marked); ok {
		go awaitRemoval(marked.Mark(), cut)
	}
	_, noStdio := allocation.(batch.WithoutStdio)
	failures := make([]error, len(launchers))
	var running sync.WaitGroup
	for i, launcher := range launchers {
		running.Go(func() { failures[i] = launch(ctx, uncut, launcher, noStdio && !launcher.Direct) })
	}
	running.Wait()
	return errors.Join(failures...)
}

// spread gives each agent its standard input from this process where it can, so that none outlives it.
func spread(ctx context.Context, allocation batch.Allocation, ticketPath string) ([]batch.Launcher, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	words := []string{binary, "agent", "--ticket", ticketPath}
	if _, noStdio := allocation.(batch.WithoutStdio); !noStdio {
		return allocation.Spread(ctx, append(words, "--tied"))
	}
	log := batch.Files{Log: ticketPath}.Beside(".log")
	launchers, err := allocation.Spread(ctx, append([]string{"/bin/sh", "-c", `exec "$@" >>"$0" 2>&1`, log}, words...))
	for i := range launchers {
		if launchers[i].Direct {
			launchers[i].Words = append(launchers[i].Words, "--tied")
		}
	}
	return launchers, err
}

func awaitRemoval(path string, then func()) {
	_, err := os.Stat(path)
	if err != nil {
		return
	}
	for ; !errors.Is(err, fs.ErrNotExist); _, err = os.Stat(path) {
		time.Sleep(time.Second)
	}
	then()
}

// launch ends its agent gently once signalled has ended, and in haste once uncut has. A noStdio launcher passes on only signals.
func launch(signalled, uncut context.Context, launcher batch.Launcher, noStdio bool) error {
	command := exec.Command(launcher.Words[0], launcher.Words[1:]...)
	command.Env, command.Stdout, command.Stderr = launcher.Env, os.Stdout, os.Stderr
	lifeline, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err == nil {
		terminate, letGo := func() { _ = command.Process.Signal(syscall.SIGTERM) }, func() { _ = lifeline.Close() }
		switch {
		case noStdio:
			letGo = terminate
		case launcher.Direct:
			context.AfterFunc(signalled, terminate)
		case launcher.Unwatched:
			context.AfterFunc(signalled, letGo)
		}
		context.AfterFunc(uncut, letGo)
		err = command.Wait()
	}
	// An agent that exits with a failure has said why.
	if exit, ok := errors.AsType[*exec.ExitError](err); err == nil || ok && exit.Exited() && launcher.Direct {
		return nil
	}
	return fmt.Errorf("%s: %w", strings.TrimSpace(launcher.Words[0]+" "+launcher.Host), err)
}
