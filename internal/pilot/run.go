package pilot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/workspace"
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
	if ticket.System == systems.Local.Name() {
		return agent.Guard(agent.Config{Ticket: ticket, Tied: tied})
	}
	allocation := systems.Current()
	if allocation == nil {
		return errors.New("the pilot is not inside an allocation")
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	// The batch system signals the agents that it watches; staying alive lets this process write the end mark.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	// Each agent's standard input comes from this process, so none outlives it.
	launchers, err := allocation.Spread(ctx, []string{binary, "agent", "--ticket", ticketPath, "--tied"})
	if err != nil {
		return err
	}
	cut := make(chan struct{})
	if tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			close(cut)
		}()
	}
	failures := make([]error, len(launchers))
	var running sync.WaitGroup
	for i, launcher := range launchers {
		running.Go(func() { failures[i] = launch(ctx, launcher, cut) })
	}
	running.Wait()
	return errors.Join(failures...)
}

func launch(signalled context.Context, launcher batch.Launcher, cut <-chan struct{}) error {
	command := exec.Command(launcher.Words[0], launcher.Words[1:]...)
	command.Env, command.Stdout, command.Stderr = launcher.Env, os.Stdout, os.Stderr
	lifeline, err := command.StdinPipe()
	if err != nil {
		return err
	}
	if launcher.Unwatched {
		context.AfterFunc(signalled, func() { _ = lifeline.Close() })
	}
	go func() {
		<-cut
		_ = lifeline.Close()
	}()
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.TrimSpace(launcher.Words[0]+" "+launcher.Host), err)
	}
	return nil
}
