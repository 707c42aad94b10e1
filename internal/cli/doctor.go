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

// A doctor runs the checks of one `muster doctor`, and prints a line for each.
type doctor struct {
	*app
	client   *conn.Client
	dir      workspace.Dir
	repair   bool
	problems int
}

func (a *app) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the workspace, the batch system and the way to the server",
		Long: "Check the workspace, the batch system and the way to the server, and say what to change. " +
			"It exits with 1 if anything is wrong.",
		Example: "  muster doctor\n  muster doctor --pool gpu    # tries the pool in one short pilot\n" +
			"  srun muster doctor          # as a compute node sees it",
		Args: noArguments,
	}
	repair := command.Flags().Bool("repair", false,
		"take a damaged journal back to just before the damage, and keep its files")
	pool := command.Flags().String("pool", "", "try the pool of that `NAME` in one short pilot, which waits in its queue")
	command.MarkFlagsMutuallyExclusive("repair", "pool")
	command.RunE = a.withClient(func(ctx context.Context, c *conn.Client, _ []string) error {
		d := &doctor{app: a, client: c, dir: c.Dir, repair: *repair}
		if *pool == "" {
			d.checkAll(ctx)
		} else if err := d.tryPool(ctx, *pool); err != nil {
			return exitIfSignalled(err)
		}
		if d.problems > 0 {
			return exitError{exitTasksFailed, errors.New(text.Count(d.problems, "problem"))}
		}
		return nil
	})
	return command
}

func (d *doctor) checkAll(ctx context.Context) {
	d.checkWorkspace()
	d.checkScratch()
	d.checkSubmitCommands()
	d.checkAllocation()
	if !d.dir.Exists() {
		return
	}
	if isReadable := d.checkJournal(); !isReadable {
		return
	}
	d.checkServer(ctx)
	d.checkNodes(ctx)
}

func (d *doctor) line(verdict, subject, format string, arguments ...any) {
	lines := printableLines(secret.Mask(fmt.Sprintf(format, arguments...)))
	_, _ = fmt.Fprintf(d.stdout, "%-8s %-10s %s\n", verdict, subject, strings.Join(lines, "\n"+strings.Repeat(" ", 20)))
}

func (d *doctor) ok(subject, format string, arguments ...any) {
	d.line("ok", subject, format, arguments...)
}

func (d *doctor) note(subject, format string, arguments ...any) {
	d.line("note", subject, format, arguments...)
}

func (d *doctor) problem(subject, format string, arguments ...any) {
	d.problems++
	d.line("PROBLEM", subject, format, arguments...)
}

func (d *doctor) checkWorkspace() {
	notes, err := d.dir.Examine()
	if err != nil {
		d.problem("workspace", "%v", err)
		return
	}
	if d.dir.Exists() {
		d.ok("workspace", "%s", d.dir)
	} else {
		d.ok("workspace", "%s can be made", d.dir)
	}
	for _, note := range notes {
		d.note("workspace", "%s", note)
	}
}

func (d *doctor) checkScratch() {
	if err := workspace.ExamineScratch(); err != nil {
		d.problem("scratch", "%v; set TMPDIR to a local folder, for gangs and staged files", err)
	}
}

func (d *doctor) checkSubmitCommands() {
	var found []string
	for _, system := range systems.All() {
		if commanded, ok := system.(batch.Commanded); ok && systems.CheckInstalled(system) == nil {
			found = append(found, fmt.Sprintf("%s (%s)", system.Name(), commanded.SubmitCommand()))
		}
	}
	d.ok("batch", "submit commands on PATH: %s", cmp.Or(strings.Join(found, ", "), "none"))
}

func (d *doctor) checkAllocation() {
	allocation := systems.Current()
	if allocation == nil {
		return
	}
	nodes, err := allocation.Nodes()
	if err != nil {
		d.problem("batch", "this %s allocation cannot be used: %v", allocation.System(), err)
		return
	}
	d.ok("batch", "inside the %s allocation %s, of %s", allocation.System(), allocation.ID(), text.Count(nodes, "node"))
}

// checkJournal reports whether the journal can be read, if need be after --repair.
func (d *doctor) checkJournal() bool {
	damage, missingOutput, err := server.FindDamage(d.dir)
	if err != nil {
		d.problem("journal", "%v", err)
		return false
	}
	if damage == nil {
		d.ok("journal", "all of it can be read")
		d.checkOutput(missingOutput)
		return true
	}
	kept := "nothing"
	if !damage.Until.IsZero() {
		kept = fmt.Sprintf("all up to %s: %s, with %s succeeded", damage.Until.Format(time.DateTime),
			text.Count(damage.Kept.Jobs, "job"), text.Count(damage.Kept.Tasks.Succeeded, "task"))
	}
	effect := "It keeps " + kept + ".\n" +
		"Later jobs are lost, tasks that ended later run again, and later pilots are not given back."
	if !d.repair {
		d.problem("journal", "%s\nRestore the file from a backup, or run %s, which leaves the damaged file as it is.\n%s",
			damage.Cause, d.dir.Command("doctor --repair"), effect)
		return false
	}
	if err := server.Repair(d.dir); err != nil {
		d.problem("journal", "%s\nIt has not been repaired: %v", damage.Cause, err)
		return false
	}
	d.line("repaired", "journal", "%s\n%s", damage.Cause, effect)
	return true
}

func (d *doctor) checkOutput(missingBytes int64) {
	if missingBytes == 0 {
		d.ok("output", "its files are all there")
		return
	}
	d.problem("output", "%s of the tasks' output are missing from %s\n"+
		"Restore its files from a backup, or `muster forget` the jobs whose `muster logs` fails.",
		text.Count(missingBytes, "byte"), d.dir.Output())
}

func (d *doctor) checkServer(ctx context.Context) {
	published, err := d.dir.Server()
	if errors.Is(err, workspace.ErrNoServer) {
		d.ok("server", "none is up; %s starts one", d.dir.Command("up"))
		return
	}
	if err != nil {
		d.problem("server", "%v", err)
		return
	}
	credentials, err := wire.ReadCredentials(d.dir.Key())
	if err != nil {
		d.problem("server", "%v", err)
		return
	}
	if err := tryToConnect(ctx, published.Reachable(), credentials); err != nil {
		d.problem("server", "process %d on %s cannot be reached from here: %v\nIf it has died, run %s. "+
			"If it is up, start it with --advertise and an address that this host can reach, or inside the allocation.",
			published.PID, published.Host, err, d.dir.Command("up"))
		return
	}
	d.ok("server", "process %d on %s answers", published.PID, published.Host)
	if len(published.Addresses) == 0 {
		d.note("server", "it listens on loopback, so no other host can join; for that, start it without --listen or $%s",
			session.ListenVariable)
		return
	}
	if err := tryToConnect(ctx, published.Addresses, credentials); err != nil {
		d.note("server", "of the addresses that it gives to nodes, none works from here: %v", err)
	}
}

func tryToConnect(ctx context.Context, addresses []string, credentials *wire.Credentials) error {
	connection, err := wire.Dial(ctx, addresses, credentials.TLS("http/1.1"))
	if err != nil {
		return err
	}
	return connection.Close()
}

func (d *doctor) checkNodes(ctx context.Context) {
	status, err := d.client.Status(ctx)
	if err != nil {
		d.problem("nodes", "%v", err)
		return
	}
	nodes, err := d.client.Nodes(ctx)
	if err != nil {
		d.problem("nodes", "%v", err)
		return
	}
	if !status.Running {
		return
	}
	for _, warning := range status.Warnings {
		d.problem("status", "%s", warning)
	}
	var disconnected []string
	for _, node := range nodes {
		if node.State != "gone" && !node.Connected {
			disconnected = append(disconnected, node.Name)
		}
	}
	switch {
	case len(disconnected) > 0:
		names := text.Shorten(strings.Join(disconnected, ", "), 200)
		d.problem("nodes", "not connected: %s; `muster doctor` there shows why", names)
	case status.Nodes+status.Pools == 0 && status.Tasks.Waiting > 0:
		d.problem("nodes", "tasks wait, and there is no node or pool: run `muster up --here` or `muster pool add`")
	default:
		d.ok("nodes", "%d connected; %s", status.Nodes, text.Count(status.Pools, "pool"))
	}
}
