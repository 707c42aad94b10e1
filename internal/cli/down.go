package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/session"
)

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use:        "down",
		Short:      "Stop the server and give its pilots back",
		SuggestFor: []string{"stop", "shutdown"},
		Long:       "Stop the server and give its pilots back. Running tasks are ended, and wait for the next `muster up`.",
		Example:    "  muster down",
		Args:       noArguments,
		RunE:       a.withClient(func(ctx context.Context, c *conn.Client, _ []string) error { return a.down(ctx, c) }),
	}
}

func (a *app) down(ctx context.Context, c *conn.Client) error {
	if !c.Dir.Exists() {
		a.say("there is no workspace at %s, so nothing was stopped", string(c.Dir))
		return nil
	}
	shutdown, err := session.StopServer(ctx, c)
	if err != nil {
		return err
	}
	switch {
	case shutdown.WasDown:
		a.say("the server of %s is already down", string(c.Dir))
	case shutdown.Unfinished > 0:
		a.say("the server is down; `muster up` continues %s", text.Count(shutdown.Unfinished, "unfinished task"))
	default:
		a.say("the server is down")
	}
	for _, warning := range shutdown.Warnings {
		a.say("%s", warning)
	}
	if len(shutdown.Warnings) > 0 {
		return exitError{code: exitInternal}
	}
	return nil
}
