package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/compat/parl"
	"github.com/muster-hpc/muster/internal/feed"
	"github.com/muster-hpc/muster/internal/web"
	"github.com/muster-hpc/muster/internal/workspace"
)

const (
	monitorPort    = "1234"
	monitorBallast = 32 << 20
)

func (a *app) monitorCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "monitor", Short: "Show the workspace in a browser", Example: "  muster monitor --read-only", Args: noArguments,
		Long: "Show the workspace in a browser. It prints the page's address, and serves it until Ctrl-C.",
	}
	var port string
	var options web.Options
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(into("PORT", &port, readPort), "port", "the port, or 0 for a free one (default 1234, or a free one if that is taken)")
	listen := flags.String("listen", "127.0.0.1", "the `ADDRESS` to listen on, as HOST or HOST:PORT")
	flags.BoolVar(&options.ReadOnly, "read-only", false, "offer no actions, and use a token of its own")
	parl.AddFlags(flags, "port")
	command.RunE = a.withHistory(func(background context.Context, c *client.Client, _ []string) error {
		ctx, stop := interruptible(background)
		defer stop()
		// The monitor of a live server keeps little and discards much. Memory that is held and never touched makes
		// collections rarer, and lets garbage grow by no more than its own size.
		defer runtime.KeepAlive(make([]byte, monitorBallast))
		f := feed.New(c)
		if _, err := f.State(); err != nil {
			return err
		}
		listener, err := listenForBrowsers(*listen, port)
		if err != nil {
			return usage(err)
		}
		options.Token = web.KeepToken(workspace.Dir(c.Workspace()).MonitorToken(options.ReadOnly))
		server := &http.Server{Handler: web.New(f, options), ReadHeaderTimeout: 30 * time.Second}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		a.announceMonitor(listener.Addr().(*net.TCPAddr), options.Token)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return command
}

func readPort(s string) (string, error) {
	if _, err := strconv.ParseUint(s, 10, 16); err != nil {
		return "", errors.New("a port is a number from 0 to 65535")
	}
	return s, nil
}

func listenForBrowsers(address, port string) (net.Listener, error) {
	host, own, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	if port != "" && own != "" && port != own {
		return nil, errors.New("--port and --listen name different ports")
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, cmp.Or(port, own, monitorPort)))
	if errors.Is(err, syscall.EADDRINUSE) && port+own == "" {
		return net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %s is taken: choose another, or a free one with --port 0", cmp.Or(port, own))
	}
	return listener, err
}

func (a *app) announceMonitor(bound *net.TCPAddr, token string) {
	own, _ := os.Hostname()
	address := bound.String()
	if bound.IP.IsUnspecified() {
		address = net.JoinHostPort(own, strconv.Itoa(bound.Port))
	}
	switch inAllocation := systems.Current() != nil; {
	case !bound.IP.IsLoopback():
		a.say("warning: the page and its token cross the network unencrypted; ssh -L is safer")
	case inAllocation || os.Getenv("SSH_CONNECTION")+os.Getenv("SSH_CLIENT")+os.Getenv("SSH_TTY") != "":
		jump := map[bool]string{true: "-J LOGIN_NODE "}[inAllocation]
		a.say("to reach it from your own machine, run this there, and open the address below:\nssh -N -L %d:%s %s%s@%s",
			bound.Port, address, jump, batch.UserName(), own)
	}
	_, _ = fmt.Fprintf(a.stdout, "http://%s/?token=%s\n", address, token)
}
