package cli

import (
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
		Use:   "sm_cluster startup WORKDIR [ENVIRONMENT] | shutdown [WORKDIR]",
		Short: "Run Spark on this allocation, as the script sm_cluster does",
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
		case len(arguments) == 1 && arguments[0] == "shutdown":
			return a.smShutdown(command.Context(), "")
		case len(arguments) == 2 && arguments[0] == "shutdown":
			return a.smShutdown(command.Context(), arguments[1])
		}
		return usagef("write `sm_cluster startup WORKDIR [ENVIRONMENT]` or `sm_cluster shutdown [WORKDIR]`")
	}
	return withOwnFlags(command, "Variables, which ENVIRONMENT may set:\n"+smcluster.Variables)
}

// smListName is the name under which the workspaces of an allocation's startups are listed.
func smListName(place session.Place) string { return place.System + "-" + place.ID }

// smRefuse ends a startup that cannot begin. startup is nil if not even its WORKDIR is known.
func smRefuse(startup *smcluster.Startup, cause error) error {
	// A script that waits for the status must not take an earlier run's.
	if startup != nil {
		_ = startup.Done(exitUsage)
	}
	return usage(cause)
}

func (a *app) smStartup(ctx context.Context, arguments []string) error {
	startup, errParse := smcluster.Parse(arguments)
	allocation := systems.Current()
	place, err := session.PlaceOf(allocation)
	if err != nil {
		return smRefuse(startup, err)
	}
	if errParse != nil {
		return smRefuse(startup, errParse)
	}
	launch := &clusterLaunch{
		app: a, request: startup.Cluster(place.ID, place.Nodes),
		verbose: startup.Verbose, detach: startup.Returns(place.System),
	}
	joined := launch.request.Join
	dir, err := startup.Begin(smListName(place), joined != nil)
	if err != nil {
		return usage(err)
	}
	a.workspaceFlag = string(dir)
	a.say("workspace %s", dir)
	if joined != nil {
		a.say("joining the master at %s", joined.Notice.Address)
	} else {
		launch.onReady = func(ctx context.Context, c view.Cluster) error { return a.smPublish(ctx, startup, dir, c) }
	}

	err = launch.execute(ctx, func(ctx context.Context) (*session.Session, error) {
		if launch.detach {
			return a.opener(true).OpenLasting(ctx, true)
		}
		return a.opener(true).OpenTemporary(ctx, dir, allocation)
	})
	if launch.detach {
		if err == nil {
			return nil
		}
		_ = a.smStop(ctx, dir)
	}
	smcluster.Unlist(smListName(place), dir)
	if errDone := startup.Done(exitOf(err).code); errDone != nil {
		return errDone
	}
	return err
}

// smPublish reads the journal, since only that gives the secret itself.
func (a *app) smPublish(ctx context.Context, startup *smcluster.Startup, dir workspace.Dir, c view.Cluster) error {
	stored, err := query.Stored(dir).GetCluster(ctx, &pb.Target{Target: fmt.Sprint(c.Job)})
	if err != nil {
		return err
	}
	if err := startup.Publish(stored); err != nil {
		return err
	}
	a.say("the master needs a secret: other clients must first source %s", startup.ClientFile())
	return nil
}

// smShutdown stops the clusters in a WORKDIR or, if that is "", those of this allocation.
func (a *app) smShutdown(ctx context.Context, workdir string) error {
	place, _ := session.PlaceOf(systems.Current())
	var faults []error
	foundAny := false
	for _, dir := range smcluster.Workspaces(workdir, smListName(place)) {
		if session.Answers(ctx, dir) {
			foundAny = true
			faults = append(faults, a.smStop(ctx, dir))
		}
		smcluster.Unlist(smListName(place), dir)
	}
	switch {
	case foundAny:
		return errors.Join(faults...)
	case workdir == "":
		a.say("no cluster of this allocation or machine is up; for one elsewhere, name its WORKDIR")
	default:
		a.say("no cluster is up in %s", workdir)
	}
	return nil
}

// smStop stops a workspace's clusters and its server. It leaves a temporary server to the startup that it belongs to.
func (a *app) smStop(ctx context.Context, dir workspace.Dir) error {
	c, err := conn.Open(string(dir))
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	clusters, err := c.Clusters(ctx)
	if err != nil {
		return err
	}
	// A startup's workspace has one cluster, unless the user has started others in it.
	var faults []error
	for _, found := range clusters {
		faults = append(faults, c.StopCluster(ctx, found))
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}
	if status.Temporary {
		return nil
	}
	return a.down(ctx, c)
}
