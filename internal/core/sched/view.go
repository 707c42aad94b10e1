package sched

import (
	"iter"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// The caller writes the exported fields of these types, and the Scheduler only reads them. The others are its own.

// View is what a pass is told. Instants are nanoseconds since 1970.
type View struct {
	Now int64
	// RoundTrip is how long it takes from a task's end until its node has an order in reply.
	RoundTrip time.Duration
	// Queues and Nodes are those that are new or have changed since the last pass.
	Queues []*Queue
	Nodes  []*Node
	// AllNodes yields those that have not gone. There are NodeCount of them, and together they offer Total.
	AllNodes  iter.Seq[*Node]
	NodeCount int
	Total     resource.Amount
	// IsReview asks for a look at all nodes and all held room, as time alone changes what is best.
	IsReview bool
}

// A Class is all tasks that are alike to placement.
type Class struct {
	// Need is each task's. A gang's is in Gang, unless it belongs to a cluster.
	Need resource.Amount
	// Or is the next alternative to Need. It is a class too, and its Main is the one whose tasks it is for.
	Or, Main *Class
	Gang     *gang.Shape
	// Cluster is set for a cluster's head or workers, which are gangs on one node.
	Cluster *Cluster
	Pool    string
	// Requirement is nil without --require.
	Requirement *Requirement
	// MinTime is --min-time, and Lead is that of --signal.
	MinTime, Lead time.Duration
	// Limit is --time with its --grace, or 0.
	Limit      time.Duration
	Priority   int32
	AtMostOnce bool

	// queues have tasks that wait for nothing but room.
	queues queueHeap
	entry
	holding
	progress
}

// A Queue is one job's tasks of one class.
type Queue struct {
	Job   *Job
	Class *Class
	// Number tells it from its job's others.
	Number int
	// Ready counts those that wait for nothing but room, leaving the job's limit aside.
	Ready   int
	OnNodes int
	Next    Next

	standing
	// taken is how many this pass has placed.
	taken int
}

// Next is about a queue's next so many tasks, which have one template.
type Next struct {
	Count int
	// Path is how long they and the longest chain of tasks after them may take. It orders a job's queues.
	Path time.Duration
	// Typical is how long such tasks have taken, and Longest a cautious estimate. Both are 0 if none has finished.
	Typical, Longest time.Duration
}

// A Job is what its queues share.
type Job struct {
	ID uint32
	// Booked is what its tasks have room for.
	Booked resource.Amount
	// Headroom is how many more of its tasks may be on nodes, and QueueHeadroom how many may be queued ahead.
	Headroom, QueueHeadroom int
	// Typical is how long its tasks have taken, or 0.
	Typical time.Duration
	// IsAwaited is set if a running task may be waiting for it.
	IsAwaited  bool
	HasOneTask bool

	jobStanding
	// taken and given are what this pass has placed, and what it has booked for that.
	taken int
	given resource.Amount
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
	// Running yields each running task, and each part of a gang outside a cluster.
	Running iter.Seq[Running]
	// Refresh brings the next group of fields up to date.
	Refresh func() (takesWork bool)

	Loads []Load
	Parts []Part
	// FreeGPUs is what its running tasks leave.
	FreeGPUs resource.GPUs
	Pace     Pace
	// Doubt is set if it has just failed some tasks.
	Doubt *Doubt

	room room
}

// Running is a task that has room on a node.
type Running struct {
	Started int64
	Need    resource.Amount
	// Limit is as in Class, and Typical as in Next.
	Limit, Typical time.Duration
	// Awaits is set if it may be waiting for a job that IsAwaited.
	Awaits bool
}

// A Load counts the tasks of one class, or of one alternative, on one node.
type Load struct {
	Class           *Class
	Queued, Running int
	// Moved is when it came to the node, or one of its tasks last started or ended. It is 0 for just now.
	Moved int64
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
	// IsOfSeries is set if they were many jobs of one task each. The next such job is then expected to be like them.
	IsOfSeries bool
}

// A Doubt is about a node that may be broken, as it has failed the tasks that are next in line. If other nodes can
// show whether the tasks are at fault, it gets only a few, and none that it has failed.
type Doubt struct {
	About *Queue
	// Allowed is how many it may get then.
	Allowed int
	// OthersRunThem is set if a node that is not in doubt holds some already.
	OthersRunThem bool
}

// A Place is where some of a gang's members go.
type Place struct {
	Node *Node
	// Counts has the number of each role.
	Counts []uint32
	// Need is set for a cluster's task, which is sized for its node.
	Need *pb.Resources
}
