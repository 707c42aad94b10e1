package view

import (
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Resources are what a task needs, or a node has.
type Resources struct {
	CPUs      float64          `json:"cpus"`
	GPUs      float64          `json:"gpus"`
	MemoryMiB int64            `json:"memory_mib"`
	Named     map[string]int64 `json:"resources,omitempty"`
}

// ResourcesOf decodes one.
func ResourcesOf(r *pb.Resources) Resources {
	return Resources{units.FromMilli(r.GetMilliCpus()), units.FromMilli(r.GetMilliGpus()), r.GetMemoryMib(), r.GetNamed()}
}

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
	// CPUs and GPUs are what the nodes offer.
	CPUs          float64 `json:"cpus"`
	CPUsUsed      float64 `json:"cpus_used"`
	GPUs          float64 `json:"gpus"`
	GPUsUsed      float64 `json:"gpus_used"`
	Pools         int     `json:"pools"`
	PilotsQueued  int     `json:"pilots_queued"`
	PilotsRunning int     `json:"pilots_running"`
	// Warnings are faults that need attention, such as a full disk or a pool that cannot submit.
	Warnings []string `json:"warnings"`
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
	// State is idle, busy, ending, draining, drained or gone.
	State     string `json:"state"`
	Connected bool   `json:"connected"`
	// SilentSeconds is how long its agent has not been heard. It is 0 until a heartbeat is overdue.
	SilentSeconds float64 `json:"silent_seconds"`
	Resources
	// These are the newest reading of its GPUs, all taken together. GPUBusy is from 0 to 1. They are nil without one.
	GPUBusy          *float64  `json:"gpu_busy,omitempty"`
	GPUMemoryMiB     *int64    `json:"gpu_memory_mib,omitempty"`
	GPUMemoryUsedMiB *int64    `json:"gpu_memory_used_mib,omitempty"`
	Used             Resources `json:"used"`
	Running          int       `json:"running"`
	// Limits says what bounds each resource.
	Limits     []string          `json:"limits"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Joined     *time.Time        `json:"joined"`
	// Since is when it last became idle or busy, or was drained.
	Since *time.Time `json:"since"`
	// Ends is nil if the node has no time limit. So is Retires, after which it takes no ordinary task.
	Retires *time.Time `json:"retires"`
	Ends    *time.Time `json:"ends"`
	// Left is nil until it has gone.
	Left   *time.Time `json:"left"`
	Reason string     `json:"reason"`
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

// OffTarget is a pilot that is turned off, or a node that has none.
type OffTarget struct {
	Pilot   *int   `json:"pilot"`
	Pool    string `json:"pool"`
	BatchID string `json:"batch_id"`
	// Handle is as in Node.
	Handle string   `json:"handle"`
	Nodes  []string `json:"nodes"`
	// Running is how many tasks it has, and Tasks names the first few.
	Running int      `json:"running"`
	Tasks   []string `json:"tasks"`
	// EvictsInSeconds is how long those have left. It is nil if they may take as long as they like.
	EvictsInSeconds *float64 `json:"evicts_in_seconds"`
}

// EncodeResources is the reverse of ResourcesOf.
func EncodeResources(r Resources) *pb.Resources {
	return &pb.Resources{
		MilliCpus: units.ToMilli(r.CPUs), MilliGpus: units.ToMilli(r.GPUs), MemoryMib: r.MemoryMiB, Named: r.Named,
	}
}

// StatusOf decodes that of a workspace.
func StatusOf(workspace string, s *pb.Status) Status {
	warnings := notNil(s.Warnings)
	if s.Problem != "" {
		warnings = append([]string{s.Problem}, warnings...)
	}
	return Status{
		Workspace: workspace, Running: s.Running, PID: int(s.Pid), Host: s.Host, Temporary: s.Temporary,
		Jobs: int(s.Jobs), Tasks: CountsOf(s.Tasks),
		Nodes: int(s.Nodes), CPUs: units.FromMilli(s.MilliCpus), CPUsUsed: units.FromMilli(s.MilliCpusUsed),
		GPUs: units.FromMilli(s.MilliGpus), GPUsUsed: units.FromMilli(s.MilliGpusUsed),
		Pools: int(s.Pools), PilotsQueued: int(s.PilotsQueued), PilotsRunning: int(s.PilotsRunning),
		Warnings: warnings,
	}
}

// NodeOf decodes one.
func NodeOf(n *pb.Node) Node {
	node := Node{
		Name: n.Offer.Name, Host: n.Offer.Host, Pilot: idOrNil(n.Pilot), Pool: n.Pool, System: n.System, Handle: n.Handle,
		State: n.State, Connected: n.Connected, Reason: n.Reason,
		Resources: ResourcesOf(n.Offer.Resources), Used: ResourcesOf(n.Used), Running: int(n.Running),
		Limits: n.Offer.Limits, Attributes: n.Offer.Attributes,
		Joined: instant(n.Joined), Since: instant(n.Since), Retires: instant(n.Retires), Ends: instant(n.Ends),
		Left: instant(n.Left), SilentSeconds: time.Duration(n.Silence).Seconds(),
	}
	if reading := n.GpuReading; reading != nil {
		node.GPUBusy = new(gauge.Rounded(reading.GpuBusy))
		node.GPUMemoryMiB = new(int64(reading.GpuMemoryMib))
		node.GPUMemoryUsedMiB = new(int64(reading.GpuMemoryUsedMib))
	}
	return node
}

// EncodeNode is the reverse of NodeOf, for the attributes that expressions ask of a node. It leaves out the Limits.
func EncodeNode(n Node) *pb.Node {
	node := &pb.Node{
		Offer: &pb.Offer{Name: n.Name, Host: n.Host, Resources: EncodeResources(n.Resources), Attributes: n.Attributes},
		Pool:  n.Pool, System: n.System, Handle: n.Handle, State: n.State, Connected: n.Connected, Reason: n.Reason,
		Used: EncodeResources(n.Used), Running: uint32(n.Running),
		Joined: encodeInstant(n.Joined), Since: encodeInstant(n.Since),
		Retires: encodeInstant(n.Retires), Ends: encodeInstant(n.Ends),
		Left: encodeInstant(n.Left), Silence: nanoseconds(n.SilentSeconds),
	}
	if n.GPUBusy != nil {
		node.GpuReading = &pb.Gauges{
			GpuBusy: float32(*n.GPUBusy), GpuMemoryMib: uint32(*n.GPUMemoryMiB), GpuMemoryUsedMib: uint32(*n.GPUMemoryUsedMiB),
		}
	}
	if n.Pilot != nil {
		node.Pilot = uint32(*n.Pilot)
	}
	return node
}

// TakesWork reports whether a node is neither draining, drained nor gone.
func TakesWork(n Node) bool { return n.State == "idle" || n.State == "busy" || n.State == "ending" }

// PilotOf decodes one.
func PilotOf(p *pb.Pilot) Pilot {
	return Pilot{
		ID: int(p.Id), Pool: p.Pool, System: p.System, BatchID: p.BatchId, State: p.State,
		Nodes: int(p.Nodes), Connected: int(p.NodesConnected), Reason: p.Reason, GivenBack: p.GivenBack,
		Submitted: instant(p.Submitted), Started: instant(p.Started), Finished: instant(p.Finished),
	}
}

// OffTargetOf decodes one.
func OffTargetOf(t *pb.OffTarget) OffTarget {
	target := OffTarget{
		Pilot: idOrNil(t.Pilot), Pool: t.Pool, BatchID: t.BatchId, Handle: t.Handle,
		Nodes: notNil(t.Nodes), Running: int(t.Running), Tasks: notNil(t.Tasks),
	}
	if t.EvictionIn != nil {
		target.EvictsInSeconds = new(time.Duration(*t.EvictionIn).Seconds())
	}
	return target
}
