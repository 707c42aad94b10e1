package batch

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// Allocator hands out allocations, which muster can be started in.
type Allocator interface {
	Name() string
	// Current returns the allocation that this process is in, or nil.
	Current() Allocation
	// Scope says what an environment variable describes.
	Scope(variable string) Scope
}

// VariableSetter is an Allocator that sets variables which users set too, such as OMP_NUM_THREADS.
type VariableSetter interface {
	// SetByBatchSystem names those of a job's environment that the user has not changed.
	SetByBatchSystem(env map[string]string) []string
}

// Allocation is a running batch job, seen from inside.
type Allocation interface {
	// System is the Name of its Allocator.
	System() string
	ID() string
	// Nodes counts the job's hosts.
	Nodes() (int, error)
	// Spread returns the commands that together run words once on each node.
	Spread(ctx context.Context, words []string) ([]Launcher, error)
	// Here describes this host's part. It returns false on a host that has none, such as a login node.
	Here(ctx context.Context) (Part, bool)
}

// Marked is an Allocation whose end may not reach a detached process. Mark is a file that lasts as long as it does.
type Marked interface {
	Mark() string
}

// Repeating is an Allocation whose launcher may have started this process on many nodes.
type Repeating interface {
	// Copies is 0 or 1 for a process that is alone.
	Copies() int
}

// WithoutStdio is an Allocation whose launchers, unless Direct, do not pass on standard input or bring back output.
type WithoutStdio interface {
	WithoutStdio()
}

// Launcher is a command that runs another elsewhere, and passes on the end of its standard input.
type Launcher struct {
	Words, Env []string
	// Host is set if it reaches only one.
	Host string
	// Unwatched is set if the batch system would not end the other command with the job.
	Unwatched bool
	// Direct is set if Words are the other command itself.
	Direct bool
}

// Part is one node's part of an allocation.
type Part struct {
	// Name is the batch system's name for the node.
	Name  string
	Grant resource.Grant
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
