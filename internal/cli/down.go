package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/node/proc"
)

const serverExitTimeout = 10 * time.Second

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "Stop the server and give its pilots back", SuggestFor: []string{"stop", "shutdown"},
		Long:    "Stop the server and give its pilots back. Running tasks are ended, and wait for the next `muster up`.",
		Example: "  muster down", Args: noArguments, RunE: a.withClient(a.down),
	}
}

func (a *app) down(ctx context.Context, c *conn.Client, _ []string) error {
	status, err := session.StatusOf(ctx, c)
	if err != nil {
		return err
	}
	if !c.Dir.Exists() {
		a.say("there is no workspace at %s, so nothing was stopped", string(c.Dir))
		return nil
	}
	if !status.Running && status.Nodes+status.PilotsQueued+status.PilotsRunning+len(status.Warnings) == 0 {
		a.say("the server of %s is already down", string(c.Dir))
		return nil
	}
	if !status.Running {
		// Only a server can give back what a crashed one left.
		options := session.DefaultServerOptions()
		options.StopAtOnce = true
		if status, _, err = session.EnsureServer(ctx, c, options); err != nil {
			return err
		}
	}
	stopping, visible := proc.Find(status.PID)
	left, err := c.Shutdown(ctx)
	if err != nil {
		return err
	}
	if hostname, _ := os.Hostname(); visible && hostname == status.Host {
		for began := time.Now(); stopping.Liveness() == proc.Running && time.Since(began) < serverExitTimeout; {
			time.Sleep(5 * time.Millisecond)
		}
	}
	if unfinished := status.Tasks.Waiting + status.Tasks.Running; unfinished > 0 {
		a.say("the server is down; `muster up` continues %s", text.Count(unfinished, "unfinished task"))
	} else {
		a.say("the server is down")
	}
	for _, warning := range left {
		a.say("%s", warning)
	}
	if len(left) > 0 {
		return exitError{code: exitInternal}
	}
	return nil
}
