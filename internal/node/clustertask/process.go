// Package clustertask is the program that a cluster's head, driver and workers start as.
package clustertask

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

const (
	// ProcessCommand is the hidden command that calls Run.
	ProcessCommand = "cluster-process"
	// LocationFile, in the gang's folder, holds its pb.ClusterLocation.
	LocationFile = "location"
	// readyFile appears beside it when the cluster is ready, and holds the head's notice.
	readyFile = "ready"
	lookPause = 50 * time.Millisecond
)

// A cluster's set-up script ends by running its arguments. As a driver, it may add PrintEnv to get the cluster's
// variables in place of having the driver's command run.
const (
	afterSetup = "after-setup"
	PrintEnv   = "print-env"
	// AddressVariable gives a driver the head's address.
	AddressVariable = "MUSTER_CLUSTER_ADDRESS"
	// PreferredPort names a port for the head to take if it is free.
	PreferredPort = "MUSTER_PREFERRED_PORT"
)

// A process is a cluster's head, driver or worker.
type process struct {
	*pb.Cluster
	kind     framework.Cluster
	location framework.Location
	// pages is set in a head.
	pages framework.Pages
	// tell gives the server a notice.
	tell func(*pb.ClusterNotice) error
	// stopped is set in a head that has been told to end.
	stopped atomic.Bool
}

// Run plays the role of the member that this process is, and returns its exit code.
func Run(arguments []string, tell func(folder string, notice *pb.ClusterNotice) error) int {
	p := &process{}
	p.tell = func(notice *pb.ClusterNotice) error { return tell(p.location.Folder, notice) }
	err := p.run(arguments)
	if exit, ended := errors.AsType[*exec.ExitError](err); ended {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return 128 + int(status.Signal())
		}
		return exit.ExitCode()
	}
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "muster: on node %s: %v\n", os.Getenv(taskenv.Node), err)
	if _, missing := errors.AsType[*framework.MissingError](err); missing || errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return 127
	}
	return 126
}

func (p *process) run(arguments []string) error {
	if err := p.read(); err != nil {
		return err
	}
	if len(p.Setup) > 0 && !slices.Contains(arguments, afterSetup) {
		binary, err := os.Executable()
		return cmp.Or(err, become(framework.Command{Words: []string{"bash", "-c", string(p.Setup), "setup", binary, ProcessCommand, afterSetup}}))
	}
	switch os.Getenv(taskenv.Role) {
	case spec.HeadRole:
		return p.afterHead(p.head())
	case spec.DriverRole:
		return p.driver(slices.Contains(arguments, PrintEnv))
	}
	return p.worker()
}

func load(file string, message proto.Message) error {
	data, err := os.ReadFile(file)
	return cmp.Or(err, proto.Unmarshal(data, message))
}

// read takes the sizes from variables, so that a set-up script can change them.
func (p *process) read() (err error) {
	location, folder := &pb.ClusterLocation{}, os.Getenv(taskenv.Scratch)
	if err := load(filepath.Join(folder, LocationFile), location); err != nil {
		return err
	}
	cpus, _ := units.ParseAmount(os.Getenv(taskenv.CPUs))
	memory, _ := strconv.ParseInt(os.Getenv(taskenv.Memory), 10, 64)
	p.Cluster, p.location = location.Cluster, framework.Location{
		Secret: location.Cluster.GetSecret(), Head: location.Head, Folder: folder, Scratch: true, Address: os.Getenv(taskenv.Address),
		Port: os.Getenv(taskenv.Port), SparePort: fmt.Sprint(location.SparePort), Cores: max(1, int(cpus)), MemoryMiB: memory,
	}
	p.kind, err = framework.ClusterNamed(p.GetFramework())
	return err
}

func applyEnv(env []string) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
}

// become returns only with an error.
func become(command framework.Command) error {
	applyEnv(command.Env)
	path, err := exec.LookPath(command.Words[0])
	if err == nil || errors.Is(err, exec.ErrDot) {
		if err = syscall.Exec(path, command.Words, os.Environ()); errors.Is(err, syscall.ENOEXEC) {
			err = syscall.Exec("/bin/sh", append([]string{"/bin/sh", path}, command.Words[1:]...), os.Environ())
		}
	}
	return err
}

// worker waits for the head, since a framework that finds none pauses long before it tries again.
func (p *process) worker() error {
	command, err := p.kind.Worker(p.location)
	if err != nil {
		return err
	}
	const complaintTime = 30 * time.Second
	for began, complained := time.Now(), false; !cluster.Answers(p.location.Head.Address); time.Sleep(4 * lookPause) {
		if time.Since(began) > min(complaintTime, time.Duration(p.Timeout)/2) && !complained {
			fmt.Fprintf(os.Stderr, "muster: node %s still cannot reach the head at %s\n", os.Getenv(taskenv.Node), p.location.Head.Address)
			complained = true
		}
	}
	return become(command)
}

func (p *process) driver(printEnv bool) error {
	for p.location.Head = (&pb.ClusterNotice{}); load(filepath.Join(p.location.Folder, readyFile), p.location.Head) != nil; {
		time.Sleep(lookPause)
	}
	env, err := p.kind.Client(p.location)
	if env = append(env, AddressVariable+"="+p.location.Head.Address); err != nil || printEnv {
		fmt.Print(text.Exports(env))
		return err
	}
	// The command is a client, and no member of a gang.
	for _, name := range taskenv.OfGangs() {
		_ = os.Unsetenv(name)
	}
	return become(framework.Command{Words: text.Strings(p.Driver), Env: env})
}
