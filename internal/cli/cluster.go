package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/node/clustertask"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

func (a *app) clusterCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "cluster", Short: "Run a " + strings.Join(framework.ClusterNames(), " or ") + " cluster on the nodes",
		Example: "  muster cluster run spark -- spark-submit job.py\n  muster cluster start dask && eval \"$(muster cluster env dask)\"",
		Args:    subcommandOnly("`muster clusters` lists them"), RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.clusterRunCommand(), a.clusterStartCommand(), a.clusterScaleCommand(), a.clusterStopCommand())
	command.AddCommand(a.clusterEnvCommand(), a.clusterPagesCommand())
	return command
}

func (l *launching) addFlags(command *cobra.Command) {
	spec := &l.request
	spec.Worker = &pb.Resources{}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&l.name, "name", "", "the cluster's `NAME` (default: the framework's)")
	flags.Var(into("N", &spec.Workers, option.Count(1)), "workers", "how many (default: one on each node, as nodes come and go)")
	flags.Var(into("N", &spec.MinWorkers, option.Count(1)), "min-workers", "it is ready with so many (default: all)")
	flags.Var(into("N", &spec.Worker.MilliCpus, option.InThousandths(option.ParseCPUs)), "cpus", "CPUs of each worker (default: its node's)")
	flags.Var(into("SIZE", &spec.Worker.MemoryMib, units.ParseSize), "mem", "memory of each worker (default: its share of its node's)")
	flags.Var(into("N", &spec.Worker.MilliGpus, option.InThousandths(units.ParseAmount)), "gpus", "GPUs of each worker")
	flags.StringVar(&spec.Pool, "pool", "", "use only the nodes of the pool `NAME`")
	flags.Var(into("TIME", &spec.Time, units.ParseTime), "time", "end the cluster after this long")
	flags.Var(into("TIME", &spec.Timeout, units.ParseTime), "timeout", "give up if it is not ready this long after it has its nodes (default 5m)")
	flags.BoolVar(&spec.NoAuth, "no-auth", false, "let anyone who can reach the cluster use it")
	flags.BoolVar(&l.here, "here", false, "use all of this machine, even if it may be a login node")
}

func (a *app) clusterRunCommand() *cobra.Command {
	l := &launching{app: a}
	command := &cobra.Command{
		Use: "run FRAMEWORK [flags] [--] COMMAND...", Short: "Start a cluster, run a command against it, and stop it",
		Long: `Start a cluster, run a command against it, and stop it.

It runs wherever muster run does. The command runs on the head's node, and its exit code is passed on.`,
		Example: "  muster cluster run spark -- spark-submit job.py\n  muster cluster run dask --workers 8 --cpus 4 -- python job.py",
		Args:    needs("a framework and a command", 2, -1),
	}
	l.addFlags(command)
	// Flags may stand on both sides of the framework, and end at the command's first word.
	command.Flags().SetInterspersed(false)
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		if err := command.Flags().Parse(arguments[1:]); err != nil {
			return usage(suggestFlag(command, err))
		}
		if help, _ := command.Flags().GetBool("help"); help {
			return command.Help()
		}
		l.request.Framework = arguments[0]
		l.request.Driver = command.Flags().Args()
		if len(l.request.Driver) == 0 {
			return usagef("there is no command to run against the cluster: put it after --, or use `muster cluster start`")
		}
		return l.execute(command.Context(), func(ctx context.Context) (*session.Session, error) {
			return a.opener(l.here).Open(ctx, session.Needs{Pool: l.request.Pool != ""})
		})
	}
	return command
}

func (a *app) clusterStartCommand() *cobra.Command {
	l := &launching{app: a, detach: true}
	command := &cobra.Command{
		Use: "start FRAMEWORK [flags]", Short: "Start a cluster, print its address when it is ready, and leave it running",
		Long: `Start a cluster, print its address when it is ready, and leave it running.

It starts the workspace's server if need be. A server with no nodes and no pools gets this allocation, or this machine.`,
		Example: "  muster cluster start spark --workers 4", Args: needs("a framework", 1, 1),
	}
	l.addFlags(command)
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		l.request.Framework = arguments[0]
		l.ready = func(_ context.Context, c view.Cluster) error {
			hint := l.site.Dir.Command("cluster env " + text.ShellJoin(c.Name))
			a.say("to use it: eval \"$(%s)\"", strings.Trim(hint, "`"))
			_, err := fmt.Fprintln(a.stdout, c.Address)
			return err
		}
		return l.execute(command.Context(), func(ctx context.Context) (*session.Session, error) {
			return a.opener(l.here).OpenLasting(ctx, l.request.Pool == "")
		})
	}
	return command
}

func (a *app) clusterEnvCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "env NAME", Short: "Print the variables that lead a program on this host to a cluster",
		Example: "  eval \"$(muster cluster env spark)\" && pyspark", Args: needs("a cluster", 1, 1),
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
		env, err := c.ClusterEnv(ctx, arguments[0])
		if err == nil && *asJSON {
			return printJSON(a.stdout, taskenv.Parse(env))
		}
		if err == nil {
			_, err = a.stdout.WriteString(text.Exports(env))
		}
		return err
	})
	return command
}

func (a *app) clusterScaleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "scale NAME N", Short: "Set a cluster's number of workers",
		Example: "  muster cluster scale spark 8", Args: needs("a cluster and a number of workers", 2, 2),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
			workers, err := option.Count(0)(arguments[1])
			if err != nil {
				return usagef("the number of workers: %w", err)
			}
			warnings, err := c.ScaleCluster(ctx, arguments[0], workers)
			a.warn(warnings)
			return err
		}),
	}
}

func (a *app) clusterStopCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop NAME", Short: "Stop a cluster, and wait until its processes are gone",
		Example: "  muster cluster stop spark", Args: needs("a cluster", 1, 1),
		RunE: a.withHistory(func(ctx context.Context, c *conn.Client, arguments []string) error {
			found, err := c.Cluster(ctx, arguments[0])
			if err != nil {
				return err
			}
			if found.Over() {
				a.say("the cluster %s was already over: %s", found.Name, found.Reason)
			}
			return stopCluster(ctx, c, found)
		}),
	}
}

func stopCluster(ctx context.Context, c *conn.Client, found view.Cluster) (err error) {
	if !found.Over() {
		_, err = c.Cancel(ctx, fmt.Sprint(found.Job))
	}
	if err == nil {
		_, err = c.Wait(ctx, fmt.Sprint(found.Job))
	}
	if err == nil {
		err = os.RemoveAll(c.Dir.ClusterFiles(uint32(found.Job)))
	}
	return err
}

func (a *app) clustersCommand() *cobra.Command {
	command := &cobra.Command{Use: "clusters", Short: "List clusters", Example: "  muster clusters --all", Args: noArguments}
	listing := a.listFlags(command, "cluster")
	withEnded := command.Flags().Bool("all", false, "list those that have been stopped too")
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, _ []string) error {
		clusters, err := c.Clusters(ctx)
		newest := map[string]int{}
		for _, c := range clusters {
			newest[c.Name] = c.Job
		}
		// One that has failed stays in sight until another takes its name.
		clusters = slices.DeleteFunc(clusters, func(c view.Cluster) bool { return !*withEnded && (c.State == "ended" || newest[c.Name] != c.Job) })
		return list(listing, all(clusters, err), "NAME JOB FRAMEWORK STATE WORKERS ADDRESS DASHBOARD NOTE", func(c view.Cluster) []any {
			return []any{c.Name, c.Job, c.Framework, c.State, fmt.Sprintf("%d/%d", c.Workers, c.Wanted), c.Address, c.Dashboard, oneLine(c.Reason)}
		})
	})
	return command
}

func clusterProcessCommand() *cobra.Command {
	return &cobra.Command{Use: clustertask.ProcessCommand, Hidden: true, RunE: func(_ *cobra.Command, arguments []string) error {
		return exitError{code: clustertask.Run(arguments, agent.Tell)}
	}}
}
