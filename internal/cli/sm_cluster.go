package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/compat/smcluster"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func (a *app) smClusterCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "sm_cluster startup WORKDIR [ENVIRONMENT] | shutdown [WORKDIR]", Short: "Run Spark on this allocation, as the script sm_cluster does",
		Long: `Run Spark on this allocation, or this machine, as the script sm_cluster does.

ENVIRONMENT (default: env.sh or spark-env.sh in WORKDIR) is sourced on each node. The master's address
goes to WORKDIR/spark_master, and a master that is up there is joined. Clients source WORKDIR/client.env.`,
		Example: "  SM_EXECUTE='spark-submit job.py' muster sm_cluster startup ./cluster",
	}
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		switch {
		case slices.Contains(arguments, "--help") || slices.Contains(arguments, "-h"):
			return command.Help()
		case len(arguments) > 0 && arguments[0] == "startup":
			return a.smStartup(command.Context(), arguments[1:])
		case len(arguments) > 0 && len(arguments) < 3 && arguments[0] == "shutdown":
			return a.smShutdown(command.Context(), append(arguments, "")[1])
		}
		return usagef("write `sm_cluster startup WORKDIR [ENVIRONMENT]` or `sm_cluster shutdown [WORKDIR]`")
	}
	return withOwnFlags(command, "Variables, which ENVIRONMENT may set:\n"+smcluster.Variables)
}

func (a *app) smStartup(ctx context.Context, arguments []string) error {
	allocation := systems.Current()
	place, err := session.PlaceOf(allocation)
	system, id := place.System, place.ID
	asked, errAsked := smcluster.Parse(arguments)
	if err = cmp.Or(err, errAsked); err != nil {
		// A script that waits for the status must not take an earlier run's.
		if asked != nil {
			_ = asked.Done(exitUsage)
		}
		return usage(err)
	}
	l := &launching{app: a, request: asked.Cluster(id, place.Nodes), verbose: asked.Verbose, detach: asked.Returns(system)}
	joined := l.request.Join
	dir, err := asked.Begin(system+"-"+id, joined != nil)
	if err != nil {
		return usage(err)
	}
	a.workspaceFlag = string(dir)
	if a.say("workspace %s", dir); joined != nil {
		a.say("joining the master at %s", joined.Notice.Address)
	} else {
		l.ready = func(ctx context.Context, c view.Cluster) error { return a.smPublish(ctx, asked, dir, c) }
	}
	err = l.execute(ctx, func(ctx context.Context) (*session.Session, error) {
		if l.detach {
			return a.opener(true).OpenLasting(ctx, true)
		}
		return a.opener(true).OpenTemporary(ctx, dir, allocation)
	})
	if l.detach && err == nil {
		return nil
	}
	if l.detach {
		_ = a.smStop(ctx, dir)
	}
	smcluster.Unlist(system+"-"+id, dir)
	return cmp.Or(asked.Done(exitOf(err).code), err)
}

// smPublish reads the journal, since only that gives the secret itself.
func (a *app) smPublish(ctx context.Context, asked *smcluster.Startup, dir workspace.Dir, c view.Cluster) error {
	view, err := query.Stored(dir).GetCluster(ctx, &pb.Target{Target: fmt.Sprint(c.Job)})
	if err == nil {
		err = asked.Publish(view)
	}
	if err == nil {
		a.say("the master needs a secret: other clients must first source %s", asked.ClientFile())
	}
	return err
}

func (a *app) smShutdown(ctx context.Context, workdir string) (err error) {
	place, _ := session.PlaceOf(systems.Current())
	system, id := place.System, place.ID
	stopped := 0
	for _, dir := range smcluster.Workspaces(workdir, system+"-"+id) {
		if session.Answers(ctx, dir) {
			stopped++
			err = errors.Join(err, a.smStop(ctx, dir))
		}
		smcluster.Unlist(system+"-"+id, dir)
	}
	if stopped == 0 && workdir == "" {
		a.say("no cluster of this allocation or machine is up; for one elsewhere, name its WORKDIR")
	} else if stopped == 0 {
		a.say("no cluster is up in %s", workdir)
	}
	return err
}

// smStop leaves a temporary server to the startup that it belongs to.
func (a *app) smStop(ctx context.Context, dir workspace.Dir) error {
	c, err := conn.Open(string(dir))
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	clusters, errList := c.Clusters(ctx)
	for _, found := range clusters {
		err = cmp.Or(err, stopCluster(ctx, c, found))
	}
	if err = cmp.Or(err, errList); err == nil && !status.Temporary {
		return a.down(ctx, c, nil)
	}
	return err
}
