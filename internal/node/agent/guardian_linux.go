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
	// setupScript becomes the agent, so that limits set with ulimit hold too.
	setupScript = `muster_setup=$(cat <&6) muster_binary=$1; set --; exec 6<&-
env -0 >&5
eval "$muster_setup" 3<&- 4>&- 5>&-
muster_status=$?
[ $muster_status = 0 ] || { echo "muster: --setup ended with status $muster_status" >&2; exit $muster_status; }
exec "$muster_binary" ` + ChildCommand
	// abandonTime is how long the agent has to end by itself once its lifeline is cut.
	abandonTime = 2*hastyGrace + time.Second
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
	note, err := memoryFile()
	if err != nil {
		return err
	}
	defer clearScratch(note)
	child, lifeline, err := startChild(config, note)
	if err != nil {
		return err
	}
	defer func() { _ = lifeline.Close() }()
	var asked atomic.Bool
	go func() {
		for range signals {
			asked.Store(true)
			_ = child.Signal(unix.SIGTERM)
		}
	}()
	if config.Tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			asked.Store(true)
			_ = lifeline.Close()
			time.Sleep(abandonTime)
			_ = child.Kill()
		}()
	}
	status := waitFor(child.Pid)
	proc.KillDescendants()
	cgroup.RemoveLeftovers(child.Pid)
	if status == 0 || asked.Load() && status.Signal() == unix.SIGTERM {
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

func startChild(config Config, note *os.File) (child *os.Process, lifeline *os.File, err error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	childEnd, lifeline, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = childEnd.Close() }()
	command := exec.Command(binary, ChildCommand)
	command.ExtraFiles = []*os.File{childEnd, note}
	if config.Setup != "" {
		before, err := memoryFile()
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = before.Close() }()
		setup, err := fileOf(config.Setup)
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = setup.Close() }()
		// A login shell would replace an image's PATH.
		options := "-lc"
		if config.InImage {
			options = "-c"
		}
		command = exec.Command(shell(), options, setupScript, "setup", binary)
		command.ExtraFiles = []*os.File{childEnd, note, before, setup}
		if home, _ := os.UserHomeDir(); isFolder(home) {
			command.Dir = home
		}
	}
	// Some batch systems kill a job's process group with no warning. The agent must be left to end the tasks.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	if err := command.Start(); err != nil {
		return nil, nil, fmt.Errorf("cannot start the agent: %w", err)
	}
	go func() { _ = gob.NewEncoder(lifeline).Encode(config) }()
	return command.Process, lifeline, nil
}

// shell is sh in an image that has no bash.
func shell() string {
	if _, err := exec.LookPath("bash"); err != nil {
		return "sh"
	}
	return "bash"
}

// memoryFile works where the temporary folder does not, on all but the oldest kernels.
func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("muster", unix.MFD_CLOEXEC)
	if err != nil {
		return anonymousFile()
	}
	return os.NewFile(uintptr(fd), "memory"), nil
}

// fileOf returns one that has no name, and is ready to be read.
func fileOf(content string) (*os.File, error) {
	file, err := memoryFile()
	if err != nil {
		return nil, err
	}
	if _, err := file.WriteAt([]byte(content), 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func anonymousFile() (*os.File, error) {
	file, err := os.CreateTemp("", "muster-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// waitFor reaps orphans too, until the given child ends.
func waitFor(pid int) unix.WaitStatus {
	for {
		var status unix.WaitStatus
		if ended, err := unix.Wait4(-1, &status, 0, nil); ended == pid || errors.Is(err, unix.ECHILD) {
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
	if wire.Send(conn, &pb.Hello{Protocol: wire.AgentVersion, Agent: config.ID, Death: death}) == nil {
		_ = wire.Receive(conn, &pb.Orders{}, timeout)
	}
}
