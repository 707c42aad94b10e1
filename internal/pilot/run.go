package pilot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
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
	// The batch system signals the agents itself; staying alive lets this process write the end mark.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	words, env := allocation.Spread(ctx, []string{binary, "agent", "--ticket", ticketPath, fmt.Sprintf("--tied=%t", tied)})
	command := exec.Command(words[0], words[1:]...)
	command.Env, command.Stdout, command.Stderr = env, os.Stdout, os.Stderr
	if tied {
		command.Stdin = os.Stdin
	}
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", words[0], err)
	}
	return nil
}
