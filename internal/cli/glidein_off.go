package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/compat/glideinoff"
)

func (a *app) glideinOffCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "glidein_off [flags] [NAME]",
		Short: "Turn pilots off, as glideinWMS's glidein_off does",
		Long: `Turn pilots off, as glideinWMS's glidein_off does.

A group is a pool, and the work dir is a workspace. A node that any selector matches stops its whole pilot.`,
		Example: `  muster glidein_off -g gpu -peaceful -const 'Activity == "Idle"'`,
	}
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		invocation, err := glideinoff.Parse(arguments)
		if errors.Is(err, pflag.ErrHelp) {
			return command.Help()
		}
		if err != nil {
			return usagef("%w\nSee `muster glidein_off --help`", err)
		}
		failures, err := a.glideinOff(command.Context(), invocation)
		if err != nil {
			_, _ = fmt.Fprintf(a.stderr, glideinoff.Exception, err)
			return exitError{code: glideinoff.ExitError}
		}
		if failures == 0 {
			return nil
		}
		if !invocation.Quiet {
			_, _ = a.stderr.WriteString(glideinoff.PartlyFailed)
		}
		return exitError{code: glideinoff.ExitPartly}
	}
	return withOwnFlags(command, "Flags:\n"+glideinoff.Flags())
}

// glideinOff turns the selected pilots off, several at once, and returns for how many that has failed.
func (a *app) glideinOff(ctx context.Context, invocation *glideinoff.Invocation) (failures int, _ error) {
	if err := invocation.Check(); err != nil {
		return 0, err
	}
	c, err := conn.Open(cmp.Or(invocation.Workspace, a.workspaceFlag))
	if err != nil {
		return 0, err
	}
	defer c.Close()
	masters, err := invocation.Masters(ctx, c)
	if err != nil {
		return 0, err
	}

	var mutex sync.Mutex
	warned := map[string]bool{}
	report := func(master view.Node, warnings []string, err error) {
		mutex.Lock()
		defer mutex.Unlock()
		if err != nil {
			failures++
			a.say("%s: %v", master.Handle, err)
		}
		for _, warning := range warnings {
			if !warned[warning] && !invocation.Quiet {
				a.warn([]string{warning})
			}
			warned[warning] = true
		}
	}
	var requests sync.WaitGroup
	slots := make(chan struct{}, min(invocation.Parallel, len(masters)))
	for _, master := range masters {
		slots <- struct{}{}
		if !invocation.Quiet {
			_, _ = fmt.Fprintf(a.stdout, glideinoff.Sending, master.Handle)
		}
		requests.Go(func() {
			warnings, err := invocation.TurnOff(ctx, c, master)
			report(master, warnings, err)
			<-slots
		})
	}
	requests.Wait()
	return failures, nil
}
