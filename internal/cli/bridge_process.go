package cli

import (
	"net"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/frontend/bridge"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// bridgeProcessCommand serves a Python script, whose socket is its standard input.
func (a *app) bridgeProcessCommand() *cobra.Command {
	command := &cobra.Command{Use: "bridge-process PROTOCOL SCRIPT", Hidden: true, Args: cobra.ExactArgs(2)}
	here := command.Flags().Bool("here", false, "")
	joins := command.Flags().Bool("join", false, "")
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		if arguments[0] != bridge.Protocol {
			return usagef("this muster and the Python package are of different releases: install the package again")
		}
		origin.Script = arguments[1]
		socket, err := net.FileConn(os.Stdin)
		if err != nil {
			return err
		}
		surviveBrokenPipe()
		ctx, stop := interruptible(command.Context())
		defer stop()
		options := bridge.Options{Opener: a.opener(*here), Joins: *joins, ReadPool: readPool, ReadCluster: readCluster}
		bridge.Serve(ctx, socket, options)
		return nil
	}
	return command
}

// readPool reads a script's keywords as the flags of `pool add`.
func readPool(name string, flags [][2]string) (view.PoolSpec, error) {
	pool := view.PoolSpec{Name: name}
	err := setFlags(poolFlags(&pool), flags)
	return pool, err
}

// readCluster reads a script's keywords as the flags of `cluster start`.
func readCluster(framework string, flags [][2]string) (*pb.JobSpec, error) {
	launch := &clusterLaunch{request: cluster.Request{Framework: framework}}
	set := pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	launch.addFlags(set)
	if err := setFlags(set, flags); err != nil {
		return nil, err
	}
	return launch.job()
}
