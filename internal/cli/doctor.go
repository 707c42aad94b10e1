package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// An examination is one `muster doctor`.
type examination struct {
	*app
	*conn.Client
	dir      workspace.Dir
	repair   bool
	problems int
}

func (a *app) doctorCommand() *cobra.Command {
	e := &examination{app: a}
	command := &cobra.Command{
		Use: "doctor", Short: "Check the workspace, the batch system and the way to the server",
		Long:    "Check the workspace, the batch system and the way to the server, and say what to change. It exits with 1 if anything is wrong.",
		Example: "  muster doctor\n  srun muster doctor    # as a compute node sees it", Args: noArguments,
	}
	command.Flags().BoolVar(&e.repair, "repair", false, "take a damaged journal back to just before the damage, and keep its files")
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, _ []string) error {
		e.Client, e.dir = c, c.Dir
		e.checkFolders()
		e.checkBatchSystems()
		if e.dir.Exists() && e.checkJournal() {
			e.checkServer(ctx)
			e.checkFleet(ctx)
		}
		if e.problems > 0 {
			return exitError{exitTasksFailed, errors.New(text.Count(e.problems, "problem"))}
		}
		return nil
	})
	return command
}

func (e *examination) line(verdict, subject, format string, arguments ...any) {
	lines := printableLines(secret.Mask(fmt.Sprintf(format, arguments...)))
	_, _ = fmt.Fprintf(e.stdout, "%-8s %-10s %s\n", verdict, subject, strings.Join(lines, "\n"+strings.Repeat(" ", 20)))
}

func (e *examination) fine(subject, format string, arguments ...any) {
	e.line("ok", subject, format, arguments...)
}

func (e *examination) note(subject, format string, arguments ...any) {
	e.line("note", subject, format, arguments...)
}

func (e *examination) fault(subject, format string, arguments ...any) {
	e.problems++
	e.line("PROBLEM", subject, format, arguments...)
}

func (e *examination) checkFolders() {
	if notes, err := e.dir.Examine(); err != nil {
		e.fault("workspace", "%v", err)
	} else {
		e.fine("workspace", "%s%s", e.dir, map[bool]string{false: " can be made"}[e.dir.Exists()])
		for _, note := range notes {
			e.note("workspace", "%s", note)
		}
	}
	if err := workspace.ExamineScratch(); err != nil {
		e.fault("scratch", "%v; set TMPDIR to a local folder, for gangs and staged files", err)
	}
}

func (e *examination) checkBatchSystems() {
	var found []string
	for _, system := range systems.All() {
		if commanded, ok := system.(batch.Commanded); ok && systems.CheckInstalled(system) == nil {
			found = append(found, fmt.Sprintf("%s (%s)", system.Name(), commanded.SubmitCommand()))
		}
	}
	e.fine("batch", "submit commands on PATH: %s", cmp.Or(strings.Join(found, ", "), "none"))
	if allocation := systems.Current(); allocation != nil {
		if nodes, err := allocation.Nodes(); err != nil {
			e.fault("batch", "this %s allocation cannot be used: %v", allocation.System(), err)
		} else {
			e.fine("batch", "inside the %s allocation %s, of %s", allocation.System(), allocation.ID(), text.Count(nodes, "node"))
		}
	}
}

// checkJournal reports whether it can be read.
func (e *examination) checkJournal() bool {
	damage, missingOutput, err := server.FindDamage(e.dir)
	if err != nil {
		e.fault("journal", "%v", err)
		return false
	}
	if damage == nil {
		e.fine("journal", "all of it can be read")
		e.checkOutput(missingOutput)
		return true
	}
	cause, kept := damage.Cause, "nothing"
	if !damage.Until.IsZero() {
		kept = fmt.Sprintf("all up to %s: %s, with %s succeeded", damage.Until.Format(time.DateTime),
			text.Count(damage.Kept.Jobs, "job"), text.Count(damage.Kept.Tasks.Succeeded, "task"))
	}
	outlook := fmt.Sprintf("It keeps %s.\nLater jobs are lost, tasks that ended later run again, and later pilots are not given back.", kept)
	if !e.repair {
		e.fault("journal", "%s\nRestore the file from a backup, or run %s, which leaves the damaged file as it is.\n%s",
			cause, e.dir.Command("doctor --repair"), outlook)
		return false
	}
	if err := server.Repair(e.dir); err != nil {
		e.fault("journal", "%s\nIt has not been repaired: %v", cause, err)
		return false
	}
	e.line("repaired", "journal", "%s\n%s", cause, outlook)
	return true
}

func (e *examination) checkOutput(missing int64) {
	if missing == 0 {
		e.fine("output", "its files are all there")
		return
	}
	e.fault("output", "%s of the tasks' output are missing from %s\n"+
		"Restore its files from a backup, or `muster forget` the jobs whose `muster logs` fails.",
		text.Count(missing, "byte"), e.dir.Output())
}

func (e *examination) checkServer(ctx context.Context) {
	published, err := e.dir.Server()
	if errors.Is(err, workspace.ErrNoServer) {
		e.fine("server", "none is up; %s starts one", e.dir.Command("up"))
		return
	}
	credentials, errKey := wire.ReadCredentials(e.dir.Key())
	if err = cmp.Or(err, errKey); err != nil {
		e.fault("server", "%v", err)
		return
	}
	reach := func(addresses []string) error {
		conn, err := wire.Dial(ctx, addresses, credentials.TLS("http/1.1"))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	if err := reach(published.Reachable()); err != nil {
		e.fault("server", "process %d on %s cannot be reached from here: %v\nIf it has died, run %s. If it is up, start it with --advertise and "+
			"an address that this host can reach, or inside the allocation.", published.PID, published.Host, err, e.dir.Command("up"))
		return
	}
	e.fine("server", "process %d on %s answers", published.PID, published.Host)
	if len(published.Addresses) == 0 {
		e.note("server", "it listens on loopback, so no other host can join; for that, start it without --listen or $%s", session.ListenVariable)
	} else if err := reach(published.Addresses); err != nil {
		e.note("server", "of the addresses that it gives to nodes, none works from here: %v", err)
	}
}

func (e *examination) checkFleet(ctx context.Context) {
	status, errStatus := e.Status(ctx)
	nodes, errNodes := e.Nodes(ctx)
	if err := errors.Join(errStatus, errNodes); err != nil {
		e.fault("nodes", "%v", err)
	}
	if !status.Running {
		return
	}
	for _, warning := range status.Warnings {
		e.fault("status", "%s", warning)
	}
	var silent []string
	for _, node := range nodes {
		if node.State != "gone" && !node.Connected {
			silent = append(silent, node.Name)
		}
	}
	switch {
	case silent != nil:
		e.fault("nodes", "not connected: %s; `muster doctor` there shows why", text.Shorten(strings.Join(silent, ", "), 200))
	case status.Nodes+status.Pools == 0 && status.Tasks.Waiting > 0:
		e.fault("nodes", "tasks wait, and there is no node or pool: run `muster up --here` or `muster pool add`")
	default:
		e.fine("nodes", "%d connected; %s", status.Nodes, text.Count(status.Pools, "pool"))
	}
}
