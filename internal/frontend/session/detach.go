package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	// ListenVariable is the default of `up --listen`, and where a temporary server in an allocation listens.
	ListenVariable = "MUSTER_LISTEN"
	// ServerProcess is the hidden command that calls Serve.
	ServerProcess = "server-process"

	// A detached server writes one of these, or else its error, to the process that has started it.
	serverReady   = "ready"
	serverRefused = "refused: "
)

// DefaultServerOptions are those of `muster up` with no flags.
func DefaultServerOptions() server.Options {
	return server.Options{Lease: server.DefaultLease, Poll: server.DefaultPoll, Listen: os.Getenv(ListenVariable)}
}

// EnsureServer starts a detached server unless one answers.
func EnsureServer(
	ctx context.Context, c *conn.Client, options server.Options,
) (status view.Status, started bool, _ error) {
	if err := c.Dir.Create(); err != nil {
		return status, false, conn.Invalid(err)
	}
	if !Answers(ctx, c.Dir) {
		prefix, _ := outliveLogout(ctx)
		err := startDetached(c.Dir, options, prefix)
		if err != nil && !anotherHasStarted(ctx, c.Dir, err) {
			return status, false, err
		}
		started = err == nil
	}
	status, err := c.Status(ctx)
	if err == nil && status.Temporary {
		err = conn.Invalidf("the workspace %s is in use by a `muster run` (process %d on %s): wait for it, or use another",
			c.Dir, status.PID, status.Host)
	}
	return status, started, err
}

// anotherHasStarted waits a little for the server of a `muster up` that ran at the same time.
func anotherHasStarted(ctx context.Context, dir workspace.Dir, failure error) bool {
	deadline := time.Now().Add(2 * time.Second)
	for !Answers(ctx, dir) {
		if time.Now().After(deadline) || !errors.Is(failure, conn.ErrInvalid) {
			return false
		}
		time.Sleep(100 * time.Millisecond)
	}
	return true
}

// Answers reports whether a server is up. It does not read the journal, as a client would if there is none.
func Answers(ctx context.Context, dir workspace.Dir) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	connection := conn.NewServer(dir)
	defer connection.Close()
	_, err := connection.GetStatus(ctx, &pb.Empty{})
	return err == nil
}

// StatusOf masks passwords, and takes a workspace that does not exist yet for one whose server is down.
func StatusOf(ctx context.Context, c *conn.Client) (view.Status, error) {
	if !c.Dir.Exists() {
		return view.Status{Workspace: string(c.Dir), Warnings: []string{}}, nil
	}
	status, err := c.Status(ctx)
	return secret.MaskFields(status), err
}

// startDetached returns when the server answers. Its errors come through a pipe, as the disk may be full.
// prefix goes before its command.
func startDetached(dir workspace.Dir, options server.Options, prefix []string) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	logFile, err := os.OpenFile(dir.ServerLog(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = logFile.Close() }()
	words := slices.Concat(prefix, []string{binary, ServerProcess, "--workspace", string(dir),
		fmt.Sprintf("--lease=%dms", options.Lease.Milliseconds()),
		fmt.Sprintf("--poll=%dms", options.Poll.Milliseconds()),
		"--listen=" + options.Listen,
		"--advertise=" + strings.Join(options.Advertise, ","),
		fmt.Sprintf("--stop=%t", options.StopAtOnce)})
	command := exec.Command(words[0], words[1:]...)
	command.Dir = "/"
	command.Stderr = logFile
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	// A Flux job, for one, lasts for as long as any process holds its socket.
	disk.HideInherited()
	if err := command.Start(); err != nil {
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
	if refusal, isRefused := strings.CutPrefix(string(said), serverRefused); isRefused {
		return conn.Invalidf("%s", refusal)
	}
	return errors.New(string(said))
}

// Serve is the detached server. It tells its starter how that went, and runs until it is stopped or ctx ends.
func Serve(ctx context.Context, options server.Options, starter io.WriteCloser) error {
	running, err := startInProcess(options)
	if errors.Is(err, conn.ErrInvalid) {
		_, _ = io.WriteString(starter, serverRefused)
	}
	if err != nil {
		_, _ = io.WriteString(starter, err.Error())
		return err
	}
	_, _ = io.WriteString(starter, serverReady)
	_ = starter.Close()
	options.Log.Info("the server has started", "pid", os.Getpid())
	// A login node that is shut down must not take the pilots with it.
	context.AfterFunc(ctx, running.Suspend)
	return running.Wait()
}

func startInProcess(options server.Options) (*server.Server, error) {
	running, err := server.Start(options)
	if _, isBusy := errors.AsType[*server.BusyError](err); isBusy {
		return nil, conn.Invalid(err)
	}
	return running, err
}
