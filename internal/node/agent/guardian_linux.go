package agent

import (
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/cgroup"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// The agent proper inherits these descriptors.
const (
	// lifelineFD brings the Config, and closes when the guardian dies.
	lifelineFD = 3
	// scratchNoteFD is a file in which the agent names its scratch folder.
	scratchNoteFD = 4
	// beforeSetupFD is a file with the environment as it was before the set-up.
	beforeSetupFD = 5
	// Descriptor 6 is a file with the set-up. That may hold secrets, and every user can read a command line.
)

const (
	// setupScript becomes the agent, so that limits set with ulimit hold too. Its trap is for a set-up that exits.
	setupScript = `muster_setup=$(cat <&6) muster_binary=$1; set --; exec 6<&-
env -0 >&5
muster_complain() { [ "${muster_said-}" ] || echo "` + SetupFailure + `$1" >&2; muster_said=yes; }
trap 'muster_complain $?' EXIT
eval "$muster_setup" 3<&- 4>&- 5>&-
muster_status=$?
[ $muster_status = 0 ] || { muster_complain $muster_status; exit $muster_status; }
trap - EXIT
exec "$muster_binary" ` + ChildCommand
	// exitTimeout is how long the agent has to end by itself once its lifeline is closed.
	exitTimeout = 2*shortGrace + time.Second
)

// Guard runs the agent as its child, and cleans up after it.
func Guard(config Config) error {
	config.ID = rand.Text()
	config.Apart = config.Credentials != nil && !config.SeesWorkspace()
	config.Sandbox, _ = os.Getwd()
	if err := proc.AdoptOrphans(); err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	proc.NotifyEnd(signals)
	scratchNote, err := memoryFile()
	if err != nil {
		return err
	}
	defer clearScratch(scratchNote)
	log, flushLog, err := relayLog()
	if err != nil {
		return err
	}
	defer flushLog()
	binary, copyFolder, err := localBinary()
	if err != nil {
		return err
	}
	config.CopyFolder = copyFolder
	defer config.removeCopy()
	child, lifeline, err := startChild(binary, config, scratchNote, log)
	if err != nil {
		return err
	}
	defer func() { _ = lifeline.Close() }()

	var askedToEnd atomic.Bool
	go func() {
		for range signals {
			askedToEnd.Store(true)
			_ = child.Signal(unix.SIGTERM)
		}
	}()
	if config.Tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			askedToEnd.Store(true)
			_ = lifeline.Close()
			time.Sleep(exitTimeout)
			_ = child.Kill()
		}()
	}
	status := waitFor(child.Pid)
	proc.KillDescendants()
	cgroup.RemoveLeftovers(child.Pid)
	endedAsAsked := askedToEnd.Load() && status.Signal() == unix.SIGTERM
	if status == 0 || endedAsAsked {
		return nil
	}

	death := fmt.Sprintf("exit status %d", status.ExitStatus())
	if status.Signaled() {
		death = "killed by " + unix.SignalName(status.Signal())
	}
	reportDeath(&config, death)
	hostname, _ := os.Hostname()
	return fmt.Errorf("the agent on %s failed (%s)", hostname, death)
}

func startChild(binary string, config Config, scratchNote, log *os.File) (_ *os.Process, lifeline *os.File, _ error) {
	childEnd, lifeline, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = childEnd.Close() }()
	command := exec.Command(binary, ChildCommand)
	inherited := []*os.File{childEnd, scratchNote}
	if config.Setup != "" {
		beforeSetup, err := memoryFile()
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = beforeSetup.Close() }()
		setup, err := fileOf(config.Setup)
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = setup.Close() }()
		command = setupCommand(binary, config.InImage)
		inherited = append(inherited, beforeSetup, setup)
	}
	command.ExtraFiles = inherited
	command.Stdout = log
	command.Stderr = log
	// Some batch systems kill a job's process group with no warning. The agent must be left to end the tasks.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return nil, nil, fmt.Errorf("cannot start the agent: %w", err)
	}
	go func() { _ = gob.NewEncoder(lifeline).Encode(config) }()
	return command.Process, lifeline, nil
}

// setupCommand runs setupScript in the user's home.
func setupCommand(binary string, inImage bool) *exec.Cmd {
	options, script := "-c", setupScript
	switch {
	case inImage:
		// A login would replace an image's PATH.
	case setupShell() == "bash":
		script = batch.ReadProfile + script
	default:
		options = "-lc"
	}
	command := exec.Command(setupShell(), options, script, "setup", binary)
	if home, _ := os.UserHomeDir(); isFolder(home) {
		command.Dir = home
	}
	return command
}

// setupShell is sh in an image that has no bash.
func setupShell() string {
	if _, err := exec.LookPath("bash"); err != nil {
		return "sh"
	}
	return "bash"
}

// waitFor reaps orphans too, until the given child ends.
func waitFor(pid int) unix.WaitStatus {
	for {
		var status unix.WaitStatus
		ended, err := unix.Wait4(-1, &status, 0, nil)
		if ended == pid || errors.Is(err, unix.ECHILD) {
			return status
		}
	}
}

// reportDeath spares the node's tasks the wait for its lease. If the server is not there, the lease decides.
func reportDeath(config *Config, death string) {
	const timeout = 3 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := dial(ctx, config, wire.AgentProtocol)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	if err := wire.Send(conn, &pb.Hello{Protocol: wire.AgentVersion, Agent: config.ID, Death: death}); err != nil {
		return
	}
	_ = wire.Receive(conn, &pb.Orders{}, timeout)
}
