package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/bridge"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// bridgeProcessCommand has the script's socket for its standard input.
func (a *app) bridgeProcessCommand() *cobra.Command {
	command := &cobra.Command{Use: "bridge-process PROTOCOL SCRIPT", Hidden: true, Args: cobra.ExactArgs(2)}
	here := command.Flags().Bool("here", false, "")
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		if arguments[0] != bridge.Protocol {
			return usagef("this muster and the Python package are of different releases: install the package again")
		}
		origin.Script = arguments[1]
		conn, err := net.FileConn(os.Stdin)
		if err != nil {
			return err
		}
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ctx, stop := interruptible(command.Context())
		defer stop()
		var opened *site
		open := func(ctx context.Context, forPools bool) (*bridge.Site, error) {
			if opened, err = a.scriptSite(ctx, forPools, *here); err != nil {
				return nil, err
			}
			return &bridge.Site{
				Client: opened.Client, Own: opened.temporary(), HasPools: forPools || !opened.temporary(), Use: sync.OnceFunc(func() { opened.announce(a) }),
			}, nil
		}
		bridge.Serve(ctx, conn, bridge.Options{Open: open, ReadPool: readPool, ReadCluster: readCluster})
		if opened == nil {
			return nil
		}
		if status, err := opened.Status(context.Background()); err == nil && opened.temporary() && status.Tasks.Waiting+status.Tasks.Running > 0 {
			a.say("warning: the script has left %s unfinished; %s continues", text.Count(status.Tasks.Waiting+status.Tasks.Running, "task"),
				workspace.Dir(opened.Workspace()).Command("up --here"))
		}
		opened.close()
		return nil
	}
	return command
}

// scriptSite is as for run. A script that starts with a pool gets a server that can have one, and ends with it too.
func (a *app) scriptSite(ctx context.Context, forPools, here bool) (*site, error) {
	if !forPools {
		return a.chooseSite(ctx, client.JobSpec{}, here)
	}
	dir, named, err := a.workspace()
	if err != nil {
		return nil, err
	}
	s, err := joinServer(ctx, dir, nil, true)
	if s != nil || err != nil {
		return s, err
	}
	if s = (&site{fresh: !named, hasPools: true}); s.fresh {
		dir, err = workspace.NewRun()
	}
	if err == nil {
		err = s.serve(dir, os.Getenv(listenVariable))
	}
	if err == nil && here {
		s.adoption, err = a.adopt(ctx, s.Client, systems.Current(), workspace.NodeSettings{}, true)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func setFlags(set *pflag.FlagSet, flags [][2]string) (err error) {
	var names []string
	set.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	for _, flag := range flags {
		if set.Lookup(flag[0]) == nil {
			return fmt.Errorf("%q is not one of its flags%s", flag[0], text.Suggest(flag[0], names))
		}
		err = errors.Join(err, set.Set(flag[0], flag[1]))
	}
	return err
}

func readPool(name string, flags [][2]string) (client.PoolSpec, error) {
	pool := client.PoolSpec{Name: name}
	err := setFlags(poolFlags(&pool), flags)
	return pool, err
}

func readCluster(framework string, flags [][2]string) (client.JobSpec, error) {
	l, command := &launching{}, &cobra.Command{}
	l.addFlags(command)
	l.job.Cluster.Framework = framework
	err := setFlags(command.Flags(), flags)
	return l.job, err
}
