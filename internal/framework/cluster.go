package framework

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/text"
)

// Cluster is a framework with a head and workers. To add one, write a file that calls register.
type Cluster interface {
	// Memory is what its head and a driver take, and the least that a worker can do with, in MiB.
	Memory() (head, driver, worker int64)
	NewSecret() ([]byte, error)
	// Head also says where it will answer.
	Head(Seat) (Command, *pb.ClusterNotice, error)
	Worker(Seat) (Command, error)
	// Client returns the variables that lead a program to the cluster.
	Client(Seat) ([]string, error)
	// Survey asks a head about its workers. leastMemoryMiB is 0 if it does not matter.
	Survey(ctx context.Context, dashboard string) (workers int, leastMemoryMiB int64, err error)
}

// Seat is where one of a cluster's processes, or a client, finds itself.
type Seat struct {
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

// Command is a process to start, with variables on top of the task's.
type Command struct{ Words, Env []string }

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
	return nil, fmt.Errorf("there is no framework %q: choose from %s%s", name, strings.Join(ClusterNames(), ", "), text.Suggest(name, ClusterNames()))
}

func (s Seat) url(scheme, port string) string {
	return scheme + "://" + net.JoinHostPort(s.Address, port)
}

// getJSON goes past any proxy in the environment, which would not know the node.
func getJSON(ctx context.Context, url string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(into)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
