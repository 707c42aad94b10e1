// Package clustertask is the program that a cluster's head, driver and workers start as.
package clustertask

import (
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
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

const (
	// ProcessCommand is the hidden command that calls Run.
	ProcessCommand = "cluster-process"
	// LocationFile, in the gang's folder, holds its pb.ClusterLocation.
	LocationFile = "location"
	// readyFile appears beside it when the cluster is ready, and holds the head's notice.
	readyFile    = "ready"
	pollInterval = 50 * time.Millisecond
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
	tell func(folder string, notice *pb.ClusterNotice) error
	// stopped is set in a head that has been told to end.
	stopped atomic.Bool
}

// Run plays the role of the member that this process is, and returns its exit code.
func Run(arguments []string, tell func(folder string, notice *pb.ClusterNotice) error) int {
	p := &process{tell: tell}
	err := p.run(arguments)
	if err == nil {
		return 0
	}
	// The codes are those that a shell would give.
	if exit, ended := errors.AsType[*exec.ExitError](err); ended {
		return proc.ExitCode(exit.ProcessState)
	}
	fmt.Fprintf(os.Stderr, "muster: on node %s: %v\n", os.Getenv(taskenv.Node), err)
	if isMissing(err) {
		return 127
	}
	return 126
}

func isMissing(err error) bool {
	_, lacksFramework := errors.AsType[*framework.MissingError](err)
	return lacksFramework || errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist)
}

func (p *process) run(arguments []string) error {
	if err := p.readLocation(); err != nil {
		return err
	}
	if len(p.Setup) > 0 && !slices.Contains(arguments, afterSetup) {
		return p.runSetup()
	}
	switch os.Getenv(taskenv.Role) {
	case spec.HeadRole:
		if err := p.runHead(); err != nil {
			return err
		}
		return p.awaitDriver()
	case spec.DriverRole:
		return p.runDriver(slices.Contains(arguments, PrintEnv))
	}
	return p.runWorker()
}

func load(file string, message proto.Message) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, message)
}

// readLocation takes the sizes from variables, so that a set-up script can change them.
func (p *process) readLocation() (err error) {
	folder := os.Getenv(taskenv.Scratch)
	stored := &pb.ClusterLocation{}
	if err := load(filepath.Join(folder, LocationFile), stored); err != nil {
		return err
	}
	cpus, _ := units.ParseAmount(os.Getenv(taskenv.CPUs))
	memory, _ := strconv.ParseInt(os.Getenv(taskenv.Memory), 10, 64)
	p.Cluster = stored.Cluster
	p.location = framework.Location{
		Secret:    stored.Cluster.GetSecret(),
		Head:      stored.Head,
		Folder:    folder,
		Scratch:   true,
		Address:   os.Getenv(taskenv.Address),
		Port:      os.Getenv(taskenv.Port),
		SparePort: fmt.Sprint(stored.SparePort),
		Cores:     max(1, int(cpus)),
		MemoryMiB: memory,
	}
	p.kind, err = framework.ClusterNamed(p.GetFramework())
	return err
}

func applyEnv(env []string) {
	for _, variable := range env {
		if name, value, hasValue := strings.Cut(variable, "="); hasValue {
			_ = os.Setenv(name, value)
		} else {
			_ = os.Unsetenv(name)
		}
	}
}

// execute replaces this process with the command, and so returns only with an error.
func execute(command framework.Command) error {
	applyEnv(command.Env)
	path, err := exec.LookPath(command.Words[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	err = syscall.Exec(path, command.Words, os.Environ())
	if !errors.Is(err, syscall.ENOEXEC) {
		return err
	}
	// It is a script with no #! line, which shells run too.
	return syscall.Exec("/bin/sh", append([]string{"/bin/sh", path}, command.Words[1:]...), os.Environ())
}

// runSetup executes the set-up script, which comes back to Run.
func (p *process) runSetup() error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	words := []string{"bash", "-c", string(p.Setup), "setup", binary, ProcessCommand, afterSetup}
	return execute(framework.Command{Words: words})
}

func (p *process) runWorker() error {
	command, err := p.kind.Worker(p.location)
	if err != nil {
		return err
	}
	// A framework that finds no head pauses long before it tries again.
	p.awaitHead()
	return execute(command)
}

func (p *process) awaitHead() {
	head := p.location.Head.Address
	warnAt := time.Now().Add(min(30*time.Second, time.Duration(p.Timeout)/2))
	warned := false
	for !cluster.Answers(head) {
		if !warned && time.Now().After(warnAt) {
			fmt.Fprintf(os.Stderr, "muster: node %s still cannot reach the head at %s\n", os.Getenv(taskenv.Node), head)
			warned = true
		}
		time.Sleep(4 * pollInterval)
	}
}

func (p *process) runDriver(printEnv bool) error {
	p.location.Head = p.awaitReady()
	env, err := p.kind.Client(p.location)
	env = append(env, AddressVariable+"="+p.location.Head.Address)
	if err != nil || printEnv {
		fmt.Print(text.Exports(env))
		return err
	}
	// The command is a client, and no member of a gang.
	for _, name := range taskenv.OfGangs() {
		_ = os.Unsetenv(name)
	}
	return execute(framework.Command{Words: text.Strings(p.Driver), Env: env})
}

// awaitReady returns the head's notice, once the cluster is ready.
func (p *process) awaitReady() *pb.ClusterNotice {
	for {
		notice := &pb.ClusterNotice{}
		if err := load(filepath.Join(p.location.Folder, readyFile), notice); err == nil {
			return notice
		}
		time.Sleep(pollInterval)
	}
}
