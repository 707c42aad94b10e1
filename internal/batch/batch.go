// Package batch is what muster needs from a batch system. Each one has a folder here, and package systems lists them.
package batch

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/host"
	"github.com/muster-hpc/muster/internal/pb"
)

// Unknown is an amount that is not known until a node has joined.
const Unknown = -1

// EndMark starts the last line of a pilot's log. It lets the server see that a pilot has failed without asking the
// batch system more often.
const EndMark = "muster: the pilot has exited"

// System is a batch system.
type System interface {
	Name() string
	// Expect checks a pool, and returns what one of its nodes will offer.
	Expect(pool *pb.PoolSpec) (*pb.Resources, error)
	// Wishes returns what the agents of such a pool must be told, because they cannot find it out.
	Wishes(pool *pb.PoolSpec) (*pb.Resources, time.Duration)
	// Preview returns what Submit would do, as shell text.
	Preview(launch Launch) string
	// Submit returns the id of the new job.
	Submit(ctx context.Context, launch Launch) (string, error)
	// Query asks once about all the jobs, and returns a status for each, in order. An error says nothing about any.
	Query(ctx context.Context, jobs []Job) ([]Status, error)
	// Cancel removes a job. It succeeds if there is none.
	Cancel(ctx context.Context, job Job) error
}

// Scheduler is a System that is an Allocator too.
type Scheduler interface {
	System
	Allocator
	// Installed reports whether jobs can be submitted from here, which suggests a login node.
	Installed() bool
}

// Allocator hands out allocations, which muster can be started in.
type Allocator interface {
	Name() string
	// Current returns the allocation that this process is in, or nil.
	Current() Allocation
	// Scope says what an environment variable describes.
	Scope(variable string) Scope
}

// Allocation is a running batch job, seen from inside.
type Allocation interface {
	System() string
	ID() string
	Nodes() (int, error)
	// Spread returns the commands that together run words once on each node.
	Spread(ctx context.Context, words []string) ([]Launcher, error)
	// Here describes this host's part. It returns false on a host that has none, such as a login node.
	Here(ctx context.Context) (Part, bool)
}

// Launcher is a command that runs another elsewhere, and passes on the end of its standard input.
type Launcher struct {
	Words, Env []string
	// Host is set if it reaches only one.
	Host string
	// Unwatched is set if the batch system would not end the other command with the job.
	Unwatched bool
}

// Part is one node's part of an allocation.
type Part struct {
	// Name is the batch system's name for the node.
	Name  string
	Grant host.Grant
	// Ends is zero if there is no limit, or if it is not known.
	Ends time.Time
}

// Scope says who may see a variable.
type Scope int

const (
	// Unrelated variables are the user's, and travel with the job.
	Unrelated Scope = iota
	// OfAllocation describes a batch job. A task sees its own node's, and never the submitter's.
	OfAllocation
	// OfStep describes one launched process. It would mislead a task, or a nested submit command.
	OfStep
)

// Launch is a pilot to submit.
type Launch struct {
	Pool *pb.PoolSpec
	Tag  string
	// Command starts the pilot's agents, and lasts as long as they do.
	Command []string
	// Log is the file for the command's output.
	Log string
	// Env is for the submit command. It describes no allocation.
	Env []string
}

// Job is a pilot in a batch system. ID is "" if the server never learned it.
type Job struct {
	ID, Tag string
	// Adopted jobs are the user's own, and do not carry the tag.
	Adopted bool
}

// State is where a job stands.
type State int

const (
	// Unclear covers every state that is not understood. Such a job still counts toward its pool's limit.
	Unclear State = iota
	Queued
	Running
	Ended
	Failed
)

// Status is what a batch system says of a job.
type Status struct {
	ID    string
	State State
	// Detail is in the batch system's own words.
	Detail string
}
