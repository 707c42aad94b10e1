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
	// leastMilliCPUs keeps a worker off a node of which only crumbs are left.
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
	switch {
	case len(job.Groups) > 0:
		return errors.New("a cluster cannot have other tasks")
	case !isCount(r.Workers) || !isCount(r.MinWorkers) || r.Timeout < 0:
		return errors.New("a count or a time is negative or too large")
	case r.Workers > 0 && r.MinWorkers > r.Workers:
		return fmt.Errorf("it cannot wait for %d of %s", r.MinWorkers, text.Count(r.Workers, "worker"))
	}
	return nil
}

// Fill makes a job the cluster.
func (r Request) Fill(job *pb.JobSpec) error {
	if err := r.check(job); err != nil {
		return err
	}
	r.Worker = cmp.Or(r.Worker, &pb.Resources{})
	kind, err := framework.ClusterNamed(r.Framework)
	if err != nil {
		return err
	}
	job.Name, job.Cluster = cmp.Or(job.Name, r.Framework), &pb.Cluster{
		Framework: r.Framework, Everywhere: r.Workers == 0, MinWorkers: uint32(r.MinWorkers), Timeout: int64(cmp.Or(r.Timeout, DefaultTimeout)),
		Worker: r.Worker, Head: cmp.Or(r.Head, r.headShare(kind)), Driver: text.Bytes(r.Driver), Setup: []byte(r.Setup),
		Join: r.Join.GetNotice(), Secret: r.Join.GetSecret(),
	}
	if !r.NoAuth && r.Join == nil {
		job.Cluster.Secret, err = kind.NewSecret()
	}
	head := r.template(&pb.Resources{MilliCpus: 1}, spec.HeadRole)
	if len(r.Driver) > 0 {
		head = r.template(&pb.Resources{MilliCpus: 1}, spec.HeadRole, spec.DriverRole)
		head.Gang.Roles[0].Service, head.Command = true, text.Bytes(r.Driver)
	}
	head.AtMostOnce, head.MinTime = true, int64(r.Time)
	head.Gang.Roles[0].Template.TimeLimit = int64(r.Time)
	_, _, leastMemory := kind.Memory()
	worker := r.template(&pb.Resources{
		MilliCpus: cmp.Or(r.Worker.MilliCpus, leastMilliCPUs), MemoryMib: cmp.Or(r.Worker.MemoryMib, leastMemory),
		MilliGpus: r.Worker.MilliGpus, Named: r.Worker.Named,
	}, spec.WorkerRole)
	job.Groups = []*pb.Group{
		{Name: spec.HeadRole, Template: head},
		{Name: spec.WorkerRole, Template: worker, Array: []*pb.IndexRange{{Last: int64(max(r.Workers, 1) - 1), Step: 1}}},
	}
	return err
}

// headShare takes none of what the user has measured out for the workers, or they would not all fit.
func (r Request) headShare(kind framework.Cluster) *pb.Resources {
	share := &pb.Resources{}
	head, driver, _ := kind.Memory()
	if r.Worker.MilliCpus == 0 {
		share.MilliCpus = units.Milli
	}
	if r.Worker.MemoryMib == 0 {
		share.MemoryMib = head + driver*int64(min(len(r.Driver), 1))
	}
	return share
}

// template's commands are only shown: an agent runs ProcessCommand for every member of a cluster. The frameworks
// keep to their memory themselves.
func (r Request) template(needs *pb.Resources, roles ...string) *pb.Template {
	process := func(role string) *pb.Template {
		return &pb.Template{Command: text.Bytes([]string{r.Framework, role}), Needs: needs, Grace: int64(grace), SoftMemory: true}
	}
	task := process(roles[0])
	task.Pool, task.Gang = r.Pool, &pb.Gang{}
	for _, role := range roles {
		task.Gang.Roles = append(task.Gang.Roles, &pb.Role{Name: role, Size: 1, Template: process(role)})
	}
	return task
}
