package batch

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Unknown is an amount that is not known until a node has joined.
const Unknown = -1

// EndMark starts the last line of a pilot's log. It lets the server see that a pilot has failed without asking the
// batch system more often.
const EndMark = "muster: the pilot has exited"

// System is what every batch system implements. The package comment says how to add one.
type System interface {
	// Name is what --on takes.
	Name() string
	// Expect checks a pool, and returns what one of its nodes will offer.
	Expect(pool *pb.PoolSpec) (*pb.Resources, error)
	// NodeSettings returns what the agents of such a pool must be told, because they cannot find it out.
	NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration)
	// Preview returns what Submit would do, as shell text.
	Preview(launch Launch) string
	// Submit returns the id of the new job.
	Submit(ctx context.Context, launch Launch) (string, error)
	// Query asks once about all the jobs, and returns a status for each, in order. An error says nothing about any.
	Query(ctx context.Context, jobs []Job) ([]Status, error)
	// Cancel removes a job. It succeeds if there is none.
	Cancel(ctx context.Context, job Job) error
}

// Commanded is a System that is used through commands, which must be on the server's PATH.
type Commanded interface {
	SubmitCommand() string
}

// Probed is a Commanded whose command may be installed where the system cannot be used.
type Probed interface {
	// Probe says why it cannot.
	Probe() error
}

// Charged is a System that has queues, and projects to charge.
type Charged interface {
	// ChargeFlags are the native flags that name each.
	ChargeFlags() (queue, project string)
}

// Prompt is a System that is asked soon after each submission, and then less and less often. Its Query is cheap, and
// is how its pilots' messages arrive.
type Prompt interface {
	Prompt()
}

// Listed is a System whose pools have at most one pilot on each of a list of hosts. A job's id is its host.
type Listed interface {
	Hosts(pool *pb.PoolSpec) []string
}

// Contained is a System whose pilots may run in an image.
type Contained interface {
	InImage(pool *pb.PoolSpec) bool
}

// Files are a pilot's files, all in one folder of the workspace.
type Files struct {
	// Binary is a copy of muster. Ticket is one line of text, and a secret. Log is for the pilot's output.
	Binary, Ticket, Log string
}

// Launch is a pilot to submit.
type Launch struct {
	Pool *pb.PoolSpec
	// Tag is a name that no other job has.
	Tag string
	Files
	// Env is for the submit command. It describes no allocation.
	Env []string
	// Number is the pilot's, and Others are the ids that it must not take.
	Number uint32
	Others []string
	// Tied pilots end with this process. Only Mesos offers that.
	Tied bool
}

// Command starts the pilot's agents on a host that has its files, and lasts as long as they do. In a system that is
// no Allocator it serves that one host.
func (f Files) Command(tag string) []string {
	return []string{f.Binary, "pilot-process", "--ticket", f.Ticket, tag}
}

// Job is a pilot in a batch system. ID is "" if the server never learned it.
type Job struct {
	ID, Tag string
	// Adopted jobs are the user's own. They do not carry the tag, and have no Pool.
	Adopted bool
	// Pool is as it was when the pilot was submitted.
	Pool *pb.PoolSpec
	Files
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
