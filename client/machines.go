package client

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
)

// Status sums up a workspace.
type Status struct {
	Workspace string `json:"workspace"`
	// Running reports whether a server is up. PID and Host are that server's.
	Running   bool   `json:"running"`
	PID       int    `json:"pid"`
	Host      string `json:"host"`
	Temporary bool   `json:"temporary"`
	Jobs      int    `json:"jobs"`
	Tasks     Counts `json:"tasks"`
	Nodes     int    `json:"nodes"`
	// CPUs is what the nodes offer.
	CPUs          float64 `json:"cpus"`
	CPUsUsed      float64 `json:"cpus_used"`
	Pools         int     `json:"pools"`
	PilotsQueued  int     `json:"pilots_queued"`
	PilotsRunning int     `json:"pilots_running"`
	// Warnings are faults that need attention, such as a full disk or a pool that cannot submit.
	Warnings []string `json:"warnings"`
}

// Status sums up the workspace.
func (c *Client) Status(ctx context.Context) (Status, error) {
	s, err := read(ctx, c, pbconnect.ReaderClient.GetStatus, &pb.Empty{})
	if err != nil {
		return Status{}, err
	}
	warnings := []string{}
	if s.Problem != "" {
		warnings = append(warnings, s.Problem)
	}
	return Status{
		Workspace: c.Workspace(), Running: s.Running, PID: int(s.Pid), Host: s.Host, Temporary: s.Temporary,
		Jobs: int(s.Jobs), Tasks: decodeCounts(s.Tasks),
		Nodes: int(s.Nodes), CPUs: units.FromMilli(s.MilliCpus), CPUsUsed: units.FromMilli(s.MilliCpusUsed),
		Pools: int(s.Pools), PilotsQueued: int(s.PilotsQueued), PilotsRunning: int(s.PilotsRunning),
		Warnings: append(warnings, s.Warnings...),
	}, nil
}

// Shutdown evicts all tasks, gives the pilots back and stops the server. It describes any pilot that is left.
func (c *Client) Shutdown(ctx context.Context) (warnings []string, err error) {
	response, err := change(ctx, c, c.server.Shutdown, &pb.Empty{})
	return response.GetWarnings(), err
}

// Node is one host's share of a pilot.
type Node struct {
	Name string `json:"name"`
	Host string `json:"host"`
	// Pilot is nil for an agent that the user started, and Pool is "" for a pilot that no pool submitted.
	Pilot *int   `json:"pilot"`
	Pool  string `json:"pool"`
	// System is its pilot's batch system. Handle names what Off would stop: its pilot, or else the node itself.
	System string `json:"system"`
	Handle string `json:"handle"`
	// State is idle, busy, draining, drained or gone.
	State     string `json:"state"`
	Connected bool   `json:"connected"`
	Resources
	Used    Resources `json:"used"`
	Running int       `json:"running"`
	// Limits says what bounds each resource.
	Limits     []string          `json:"limits"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Joined     *time.Time        `json:"joined"`
	// Since is when it last became idle or busy, or was drained.
	Since *time.Time `json:"since"`
	// Ends is nil if the node has no time limit. So is Retires, after which it takes no ordinary task.
	Retires *time.Time `json:"retires"`
	Ends    *time.Time `json:"ends"`
	Reason  string     `json:"reason"`
}

// Nodes lists all nodes, gone ones too.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	list, err := read(ctx, c, pbconnect.ReaderClient.ListNodes, &pb.Empty{})
	return convert(list.GetNodes(), func(n *pb.Node) Node {
		node := Node{
			Name: n.Offer.Name, Host: n.Offer.Host, Pool: n.Pool, State: n.State, Connected: n.Connected,
			Resources: decodeResources(n.Offer.Resources), Used: decodeResources(n.Used), Running: int(n.Running),
			Limits: n.Offer.Limits, Attributes: n.Offer.Attributes, Joined: instant(n.Joined), Ends: instant(n.Ends), Reason: n.Reason,
			System: n.System, Handle: n.Handle, Since: instant(n.Since), Retires: instant(n.Retires),
		}
		if n.Pilot != 0 {
			node.Pilot = new(int(n.Pilot))
		}
		return node
	}), err
}

// Pilot is one allocation.
type Pilot struct {
	ID      int    `json:"id"`
	Pool    string `json:"pool"`
	System  string `json:"system"`
	BatchID string `json:"batch_id"`
	// State is queued, running, ended or failed.
	State string `json:"state"`
	// Nodes is how many it has or will have, and Connected how many of them can take work now.
	Nodes     int `json:"nodes"`
	Connected int `json:"connected"`
	// Reason says why it waits or ended. For one that failed to start it holds the end of its error output.
	Reason    string     `json:"reason"`
	Submitted *time.Time `json:"submitted"`
	Started   *time.Time `json:"started"`
	Finished  *time.Time `json:"finished"`
	// GivenBack is set once muster has nothing more to do with it in its batch system.
	GivenBack bool `json:"given_back"`
}

// Pilots lists all pilots, oldest first.
func (c *Client) Pilots(ctx context.Context) ([]Pilot, error) {
	list, err := read(ctx, c, pbconnect.ReaderClient.ListPilots, &pb.Empty{})
	return convert(list.GetPilots(), func(p *pb.Pilot) Pilot {
		return Pilot{
			ID: int(p.Id), Pool: p.Pool, System: p.System, BatchID: p.BatchId, State: p.State,
			Nodes: int(p.Nodes), Connected: int(p.NodesConnected), Reason: p.Reason,
			Submitted: instant(p.Submitted), Started: instant(p.Started), Finished: instant(p.Finished), GivenBack: p.GivenBack,
		}
	}), err
}
