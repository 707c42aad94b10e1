package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const serverProcess = "server-process"

func serverFlags(options *server.Options) *pflag.FlagSet {
	*options = server.Options{Lease: server.DefaultLease, Poll: server.DefaultPoll, Listen: os.Getenv(listenVariable)}
	atLeast := func(least time.Duration) func(string) (time.Duration, error) {
		return func(s string) (time.Duration, error) {
			d, err := units.ParseTime(s)
			if err == nil && d < least {
				err = fmt.Errorf("it must be %s or more", units.FormatTime(least))
			}
			return d, err
		}
	}
	flags := pflag.NewFlagSet("server", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Var(into("TIME", &options.Lease, atLeast(time.Second)), "lease", "run a node's tasks elsewhere when it has been silent this long (default 1m)")
	flags.Var(into("TIME", &options.Poll, atLeast(100*time.Millisecond)), "poll", "how often to ask a batch system about pilots (default 1m)")
	flags.Var(flagValue{"HOST[:PORT]", func(s string) error { options.Listen = s; return nil }}, "listen",
		"where to listen (default: $"+listenVariable+", else a free port on all interfaces)")
	flags.StringSliceVar(&options.Advertise, "advertise", nil, "the `ADDRESS,...` that other hosts try (default: all of this host's)")
	return flags
}

func ensureServer(ctx context.Context, c *client.Client, options server.Options) (status client.Status, started bool, err error) {
	dir := workspace.Dir(c.Workspace())
	if err := dir.Create(); err != nil {
		return status, false, usage(err)
	}
	if !answers(ctx, dir) {
		err = startServer(dir, options)
		// Another `muster up` may have won.
		for tries := 0; tries < 20 && errors.As(err, new(exitError)) && !answers(ctx, dir); tries++ {
			time.Sleep(100 * time.Millisecond)
		}
		if started = err == nil; !started && !answers(ctx, dir) {
			return status, false, err
		}
	}
	if status, err = c.Status(ctx); err == nil && status.Temporary {
		err = usagef("the workspace %s is in use by a `muster run` (process %d on %s): wait for it, or use another", dir, status.PID, status.Host)
	}
	return status, started, err
}

// answers does not read the journal, as the client would if there is no server.
func answers(ctx context.Context, dir workspace.Dir) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	connection := remote.New(dir)
	defer connection.Close()
	_, err := connection.GetStatus(ctx, &pb.Empty{})
	return err == nil
}

// startServer returns when the detached server answers. Its errors come through a pipe, as the disk may be full.
func startServer(dir workspace.Dir, options server.Options) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	logFile, err := os.OpenFile(dir.ServerLog(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = logFile.Close() }()
	command := exec.Command(binary, serverProcess, "--workspace", string(dir),
		fmt.Sprintf("--lease=%dms", options.Lease.Milliseconds()), fmt.Sprintf("--poll=%dms", options.Poll.Milliseconds()),
		"--listen="+options.Listen, "--advertise="+strings.Join(options.Advertise, ","), fmt.Sprintf("--stop=%t", options.StopAtOnce))
	command.Dir, command.Stderr, command.SysProcAttr = "/", logFile, &syscall.SysProcAttr{Setsid: true}
	pipe, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	said, _ := io.ReadAll(pipe)
	if string(said) == serverReady {
		return nil
	}
	failure := command.Wait()
	if len(said) == 0 {
		return fmt.Errorf("the server ended (%w): see %s", failure, dir.ServerLog())
	}
	if command.ProcessState.ExitCode() == exitUsage {
		return usagef("%s", said)
	}
	return errors.New(string(said))
}

const serverReady = "ready"

func (a *app) serverProcessCommand() *cobra.Command {
	var options server.Options
	command := &cobra.Command{Use: serverProcess, Hidden: true, Args: noArguments}
	command.Flags().AddFlagSet(serverFlags(&options))
	command.Flags().BoolVar(&options.StopAtOnce, "stop", false, "")
	command.RunE = func(command *cobra.Command, _ []string) error {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		options.Workspace, options.Log = workspace.Dir(a.workspaceFlag), log.New(secret.Writer{To: a.stderr}, "", log.LstdFlags)
		running, err := server.Start(options)
		if err != nil {
			_, _ = a.stdout.WriteString(err.Error())
			return classifyStart(err)
		}
		_, _ = a.stdout.WriteString(serverReady)
		_ = a.stdout.Close()
		options.Log.Printf("started as process %d", os.Getpid())
		// A login node that is shut down must not take the pilots with it.
		context.AfterFunc(ctx, running.Suspend)
		return running.Wait()
	}
	return command
}
