package cli

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/bridge"
	"github.com/muster-hpc/muster/internal/model/pb"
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
		socket, err := net.FileConn(os.Stdin)
		if err != nil {
			return err
		}
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ctx, stop := interruptible(command.Context())
		defer stop()
		bridge.Serve(ctx, socket, bridge.Options{Opener: a.opener(*here), ReadPool: readPool, ReadCluster: readCluster})
		return nil
	}
	return command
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

func readPool(name string, flags [][2]string) (view.PoolSpec, error) {
	pool := view.PoolSpec{Name: name}
	err := setFlags(poolFlags(&pool), flags)
	return pool, err
}

func readCluster(framework string, flags [][2]string) (*pb.JobSpec, error) {
	l := &launching{}
	command := &cobra.Command{}
	l.addFlags(command)
	l.request.Framework = framework
	if err := setFlags(command.Flags(), flags); err != nil {
		return nil, err
	}
	return l.job()
}
