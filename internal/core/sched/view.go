package sched

import (
	"iter"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// View is what a pass knows. Instants are nanoseconds since 1970.
type View struct {
	Now int64
	// RoundTrip is how long it takes from a task's end until its node has an order in reply.
	RoundTrip time.Duration
	// Classes have tasks that wait, or that are queued on a node.
	Classes []*Class
	// Nodes take work, and may have room that they did not have in the last pass. They are all that take work if
	// NeedsAllNodes says so.
	Nodes []*Node
	// NodeCount is how many nodes there are in all.
	NodeCount int
	// Queuing yields each connected node on which tasks of a class are queued, whether it is among Nodes or not.
	Queuing func(*Class) iter.Seq[*Node]
}

// A Class is all tasks that are alike to placement. So the cost of a pass follows the number of classes, not of tasks.
type Class struct {
	// Need is each task's. A gang's is in Gang, unless it belongs to a cluster.
	Need resource.Amount
	Gang *gang.Shape
	// Cluster is set for a cluster's head or workers, which are gangs on one node.
	Cluster *Cluster
	Pool    string
	// Requirement is nil without --require.
	Requirement *Requirement
	// MinTime is --min-time, and Lead is that of --signal.
	MinTime, Lead time.Duration
	Priority      int32
	AtMostOnce    bool

	// Waiting has the tasks that are on no node, oldest job first.
	Waiting []Waiting
	// Queued counts those that are on nodes and have not started.
	Queued int

	// These come from the actions of earlier passes.
	RecalledAt  int64
	Reservation Reservation
}

// Waiting is one job's tasks of one class that are on no node.
type Waiting interface {
	Job() Job
	// Ready counts those that wait for nothing but room. It may stop counting at enough.
	Ready(enough int) int
}

// Job has the limits that a job's classes share.
type Job struct {
	ID uint32
	// Headroom is how many more of its tasks may be on nodes, and QueueHeadroom how many may be queued ahead.
	Headroom, QueueHeadroom int
	HasGangOnNodes          bool
}

// Cluster is what a cluster's class knows of its cluster.
type Cluster struct {
	Job  uint32
	Spec *pb.Cluster
	// IsHead tells the head's class from the workers'.
	IsHead                     bool
	HeadIsPlaced, HeadHasBegun bool
	// Avoid has the nodes on which its workers have failed for good.
	Avoid map[uint32]bool
}

// A Node's first group of fields is fixed for its life.
type Node struct {
	ID, Pilot  uint32
	Host, Pool string
	Offer      resource.Amount
	// Ends is 0 if it has no time limit.
	Joined, Ends int64
	// Ad has what a requirement may ask of it.
	Ad func() classad.Ad
	// Running yields the start and the need of each running task, and of each part of a gang outside a cluster.
	Running iter.Seq2[int64, resource.Amount]

	Loads []Load
	Parts []Part
	// FreeGPUs is what its running tasks leave.
	FreeGPUs resource.GPUs
	Pace     Pace
	// Doubt is set if it has just failed some tasks.
	Doubt *Doubt
}

// A Load counts the tasks of one class on one node.
type Load struct {
	Class           *Class
	Queued, Running int
}

// A Part is the members of a gang on one node.
type Part struct {
	Shape  *gang.Shape
	Counts []uint32
	Need   resource.Amount
	// IsBooked is set once the node has given it its room, and so has left its GPUs out of FreeGPUs.
	IsBooked bool
	// Cluster is the job of its cluster, or 0.
	Cluster uint32
	IsHead  bool
}

// Pace is how long a node's tasks have been taking. With no Samples nothing is known.
type Pace struct {
	Mean    time.Duration
	Samples int
	Updated int64
}

// A Doubt is about a node that may be broken, as it has failed the tasks that are next in line. If other nodes can
// show whether the tasks are at fault, it gets only a few, and none that it has failed.
type Doubt struct {
	About Waiting
	// Allowed is how many it may get then.
	Allowed int
	// OthersRunThem is set if a node that is not in doubt holds some already.
	OthersRunThem bool
}

// A Reservation is the room that a gang waits for.
type Reservation struct {
	Places []Place
	// At Until it is made anew, for twice its Duration.
	Until    int64
	Duration time.Duration
}

// A Place is where some of a gang's members go.
type Place struct {
	Node *Node
	// Counts has the number of each role.
	Counts []uint32
	// Need is set for a cluster's task, which is sized for its node.
	Need *pb.Resources
}
