package framework

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Cluster is a framework with a head and workers. To add one, write a file that calls register.
type Cluster interface {
	// Memory is what its head and a driver take, and the least that a worker can do with, in MiB.
	Memory() (head, driver, worker int64)
	NewSecret() ([]byte, error)
	// Certificate returns, in PEM and with its key, the certificate that the pages of a cluster with this secret show
	// and ask for. It is nil if the framework has no pages.
	Certificate(secret []byte) ([]byte, error)
	// Head returns the head's command, and where the head will answer.
	Head(Location) (Command, *pb.ClusterNotice, error)
	Worker(Location) (Command, error)
	// Client returns the variables that lead a program to the cluster.
	Client(Location) ([]string, error)
	// Survey asks the location's head about its workers. leastMemoryMiB is 0 if it does not matter.
	Survey(context.Context, Location, Pages) (workers int, leastMemoryMiB int64, err error)
}

// Location is where one of a cluster's processes, or a client, finds itself.
type Location struct {
	// Secret is empty if anyone may use the cluster.
	Secret []byte
	Head   *pb.ClusterNotice
	// Folder is private. If Scratch is set it is also on the node's own disk, and goes with the process.
	Folder  string
	Scratch bool
	// Address is "" for a client whose host is not known.
	Address         string
	Port, SparePort string
	Cores           int
	MemoryMiB       int64
}

// Command is a process to start, with variables on top of the task's. A name with no = is unset.
type Command struct {
	Words, Env []string
	// PagesSocket is set for a head that cannot protect its pages. It serves them on that socket, and leaves SparePort
	// to muster.
	PagesSocket string
}

// MissingError means that a program is not installed.
type MissingError struct{ Program, Advice string }

func (e *MissingError) Error() string { return fmt.Sprintf("cannot find %s: %s", e.Program, e.Advice) }

var clusters = map[string]Cluster{}

func register(name string, cluster Cluster) { clusters[name] = cluster }

// ClusterNames lists the frameworks.
func ClusterNames() []string { return slices.Sorted(maps.Keys(clusters)) }

// ClusterNamed returns a framework.
func ClusterNamed(name string) (Cluster, error) {
	if cluster := clusters[name]; cluster != nil {
		return cluster, nil
	}
	names := ClusterNames()
	return nil, fmt.Errorf("there is no framework %q: choose from %s%s",
		name, strings.Join(names, ", "), text.Suggest(name, names))
}

func (l Location) url(scheme, port string) string {
	return scheme + "://" + net.JoinHostPort(l.Address, port)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
