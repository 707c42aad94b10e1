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
	"slices"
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
	batch.RemoveOwnCopy()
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
	return runInAllocation(allocation, ticketPath, tied)
}

func runInAllocation(allocation batch.Allocation, ticketPath string, tied bool) error {
	// The batch system signals the agents that it watches; staying alive lets this process write the end mark.
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	launchers, err := agentLaunchers(signalled, allocation, ticketPath)
	if err != nil {
		return err
	}
	abandoned, abandon := context.WithCancel(context.Background())
	defer abandon()
	if tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			abandon()
		}()
	}
	if marked, ok := allocation.(batch.Marked); ok {
		go afterRemoval(marked.Mark(), abandon)
	}
	_, withoutStdio := allocation.(batch.WithoutStdio)
	failures := make([]error, len(launchers))
	var running sync.WaitGroup
	for i, launcher := range launchers {
		onlySignals := withoutStdio && !launcher.Direct
		running.Go(func() { failures[i] = launch(signalled, abandoned, launcher, onlySignals) })
	}
	running.Wait()
	return errors.Join(failures...)
}

// agentLaunchers gives each agent its standard input from this process where it can, so that none outlives it.
func agentLaunchers(ctx context.Context, allocation batch.Allocation, ticketPath string) ([]batch.Launcher, error) {
	words, err := batch.Again("agent", "--ticket", ticketPath)
	if err != nil {
		return nil, err
	}
	if _, withoutStdio := allocation.(batch.WithoutStdio); !withoutStdio {
		return allocation.Spread(ctx, append(words, "--tied"))
	}
	log := batch.Files{Log: ticketPath}.Beside(".log")
	appendingToLog := []string{"/bin/sh", "-c", `exec "$@" >>"$0" 2>&1`, log}
	launchers, err := allocation.Spread(ctx, slices.Concat(appendingToLog, words))
	for i := range launchers {
		if launchers[i].Direct {
			launchers[i].Words = append(launchers[i].Words, "--tied")
		}
	}
	return launchers, err
}

// afterRemoval calls then once the file is gone, unless it cannot be seen to begin with.
func afterRemoval(path string, then func()) {
	if _, err := os.Stat(path); err != nil {
		return
	}
	for {
		time.Sleep(time.Second)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			then()
			return
		}
	}
}

// launch runs one launcher to its end. It ends the agent gently when the pilot is signalled, and in haste when the
// pilot is abandoned. onlySignals is set for a launcher that does not pass its standard input on.
func launch(signalled, abandoned context.Context, launcher batch.Launcher, onlySignals bool) error {
	name := strings.TrimSpace(launcher.Words[0] + " " + launcher.Host)
	command := exec.Command(launcher.Words[0], launcher.Words[1:]...)
	command.Env = launcher.Env
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	stdin, err := command.StdinPipe()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err := command.Start(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}

	terminate := func() { _ = command.Process.Signal(syscall.SIGTERM) }
	closeStdin := func() { _ = stdin.Close() }
	if onlySignals {
		context.AfterFunc(abandoned, terminate)
	} else {
		context.AfterFunc(abandoned, closeStdin)
		if launcher.Direct {
			context.AfterFunc(signalled, terminate)
		} else if launcher.Unwatched {
			context.AfterFunc(signalled, closeStdin)
		}
	}

	err = command.Wait()
	exit, failed := errors.AsType[*exec.ExitError](err)
	// An agent that exits with a failure has said why.
	hasSaidWhy := failed && exit.Exited() && launcher.Direct
	if err == nil || hasSaidWhy {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
