// Package cluster makes the job that keeps a framework up, and leads clients to it.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	// DefaultTimeout is how long a framework has to get ready.
	DefaultTimeout = 5 * time.Minute
	grace          = 10 * time.Second
	// leastMilliCPUs keeps a worker off a node that has almost no CPU left.
	leastMilliCPUs = 100
)

// Request is a cluster as its user wants it. What is zero takes its default.
type Request struct {
	Framework, Pool     string
	Workers, MinWorkers int
	Worker              *pb.Resources
	Time, Timeout       time.Duration
	NoAuth              bool
	Driver              []string

	// The rest is only for translators of other tools' commands. Setup is as in pb.Cluster.
	Setup string
	// Head replaces the share that the head and the driver take of their node.
	Head *pb.Resources
	// Join is another cluster, whose head this one's workers serve.
	Join *pb.ClusterView
}

func (r Request) check(job *pb.JobSpec) error {
	isCount := func(n int) bool { return n >= 0 && n <= math.MaxInt32 }
	isInRange := isCount(r.Workers) && isCount(r.MinWorkers) && r.Timeout >= 0
	switch {
	case len(job.Groups) > 0:
		return errors.New("a cluster cannot have other tasks")
	case !isInRange:
		return errors.New("a count or a time is negative or too large")
	case r.Workers > 0 && r.MinWorkers > r.Workers:
		return fmt.Errorf("it cannot wait for %d of %s", r.MinWorkers, text.Count(r.Workers, "worker"))
	}
	return nil
}

// Fill gives an empty job the cluster's two groups: the head, and an array of workers.
func (r Request) Fill(job *pb.JobSpec) error {
	if err := r.check(job); err != nil {
		return err
	}
	r.Worker = cmp.Or(r.Worker, &pb.Resources{})
	kind, err := framework.ClusterNamed(r.Framework)
	if err != nil {
		return err
	}
	job.Name = cmp.Or(job.Name, r.Framework)
	job.Cluster = &pb.Cluster{
		Framework:  r.Framework,
		Everywhere: r.Workers == 0,
		MinWorkers: uint32(r.MinWorkers),
		Timeout:    int64(cmp.Or(r.Timeout, DefaultTimeout)),
		Worker:     r.Worker,
		Head:       cmp.Or(r.Head, r.headShare(kind)),
		Driver:     text.Bytes(r.Driver),
		Setup:      []byte(r.Setup),
		Join:       r.Join.GetNotice(),
		Secret:     r.Join.GetSecret(),
	}
	job.Groups = []*pb.Group{r.headGroup(), r.workerGroup(kind)}
	if !r.NoAuth && r.Join == nil {
		job.Cluster.Secret, err = kind.NewSecret()
	}
	return err
}

// headGroup is one gang: the head, and the driver if there is one. It asks for next to nothing, as the core sizes it
// for its node.
func (r Request) headGroup() *pb.Group {
	needs := &pb.Resources{MilliCpus: 1}
	task := r.template(needs, spec.HeadRole)
	if len(r.Driver) > 0 {
		task = r.template(needs, spec.HeadRole, spec.DriverRole)
		task.Command = text.Bytes(r.Driver)
		// The head is stopped when the driver has ended.
		task.Gang.Roles[0].Service = true
	}
	task.AtMostOnce = true
	task.MinTime = int64(r.Time)
	task.Gang.Roles[0].Template.TimeLimit = int64(r.Time)
	return &pb.Group{Name: spec.HeadRole, Template: task}
}

func (r Request) workerGroup(kind framework.Cluster) *pb.Group {
	_, _, leastMemory := kind.Memory()
	needs := &pb.Resources{
		MilliCpus: cmp.Or(r.Worker.MilliCpus, leastMilliCPUs),
		MemoryMib: cmp.Or(r.Worker.MemoryMib, leastMemory),
		MilliGpus: r.Worker.MilliGpus,
		Named:     r.Worker.Named,
	}
	indices := &pb.IndexRange{Last: int64(max(r.Workers, 1) - 1), Step: 1}
	return &pb.Group{Name: spec.WorkerRole, Template: r.template(needs, spec.WorkerRole), Array: []*pb.IndexRange{indices}}
}

// headShare takes none of what the user has measured out for the workers, or they would not all fit.
func (r Request) headShare(kind framework.Cluster) *pb.Resources {
	share := &pb.Resources{}
	head, driver, _ := kind.Memory()
	if r.Worker.MilliCpus == 0 {
		share.MilliCpus = units.Milli
	}
	if r.Worker.MemoryMib == 0 {
		share.MemoryMib = head
		if len(r.Driver) > 0 {
			share.MemoryMib += driver
		}
	}
	return share
}

// template returns a gang with one member of each role. Its commands are only shown: an agent runs
// clustertask.ProcessCommand for every member of a cluster. The frameworks keep to their memory themselves.
func (r Request) template(needs *pb.Resources, roles ...string) *pb.Template {
	process := func(role string) *pb.Template {
		command := text.Bytes([]string{r.Framework, role})
		return &pb.Template{Command: command, Needs: needs, Grace: int64(grace), SoftMemory: true}
	}
	task := process(roles[0])
	task.Pool = r.Pool
	task.Gang = &pb.Gang{}
	for _, role := range roles {
		task.Gang.Roles = append(task.Gang.Roles, &pb.Role{Name: role, Size: 1, Template: process(role)})
	}
	return task
}
