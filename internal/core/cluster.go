package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A cluster is a job of two groups, whose tasks are gangs on one node: the head, with the driver if there is one,
// and an array of workers. Workers start once the head has given its address, and all ends with the head.

const (
	// A worker is replaced unless it has ended so often, and this time so soon, that the next would do no better.
	mostWorkerFailures = 3
	steadyWorkerTime   = time.Minute
	// missingProgram is the exit code of a worker whose node lacks the framework.
	missingProgram = 127
)

type cluster struct {
	job  *job
	spec *pb.Cluster
	// notice is the head's latest, or nil. address is that of its node.
	notice     *pb.ClusterNotice
	address    string
	readyAt    int64
	everywhere bool
	failure    string

	// waited is how long the framework has had all that it needs to be ready.
	waited time.Duration
}

func (cl *cluster) head() *group    { return cl.job.groups[0] }
func (cl *cluster) workers() *group { return cl.job.groups[1] }

func (cl *cluster) over() bool {
	return cl.head().tasks.unfinished() == 0 || cl.job.ledger.peek(0).cancelling
}

// wanted returns the workers that have not been given up.
func (cl *cluster) wanted() ranges.Set {
	slots := slices.Clone(cl.workers().unplaced)
	for _, placed := range cl.job.gangsAmong(ranges.Set{cl.workers().span}) {
		if !placed.record().cancelling {
			slots.Add(ranges.One(placed.slot))
		}
	}
	return slots
}

// addCluster gives the groups classes of their own, since where they fit depends on each other.
func (c *Core) addCluster(j *job) {
	j.cluster = &cluster{job: j, spec: j.spec.Cluster, everywhere: j.spec.Cluster.Everywhere}
	for _, g := range j.groups {
		g.class = clusterClass(g.spec.Template, j.cluster)
	}
	c.clusters = append(c.clusters, j.cluster)
}

func clusterClass(template *pb.Template, cl *cluster) *class {
	return &class{classKey: keyOf(template), need: resource.From(template.Needs), gang: gang.ShapeOf(template.Gang), cluster: cl}
}

func (c *Core) liveCluster(name string) *cluster {
	for _, cl := range c.clusters {
		if cl.job.spec.Name == name && !cl.over() && c.runs(cl.job) {
			return cl
		}
	}
	return nil
}

// settleCluster fills in what a new cluster leaves to the server.
func (c *Core) settleCluster(request *pb.SubmitRequest) error {
	job, wanted := request.Spec, request.Spec.Cluster
	if other := c.liveCluster(job.Name); other != nil && len(wanted.Driver) == 0 {
		return fmt.Errorf("there is already a cluster %q, job %d: stop it, or choose another --name", job.Name, other.job.id)
	}
	for name, i := job.Name, 2; c.liveCluster(job.Name) != nil; i++ {
		job.Name = fmt.Sprintf("%s-%d", name, i)
	}
	class, workers := clusterClass(job.Groups[1].Template, &cluster{spec: wanted}), job.Groups[1].Array[0]
	if wanted.PerNode = 1; wanted.Everywhere {
		workers.Last = int64(c.defaultWorkers(class)) - 1
	}
	size := int(workers.Last + 1)
	if nodes := c.workerCapacity(class); nodes > 0 && class.elastic() {
		wanted.PerNode = uint32((size + nodes - 1) / nodes)
	}
	wanted.MinWorkers = min(cmp.Or(wanted.MinWorkers, uint32(size)), uint32(size))
	if !request.MustFit {
		return nil
	}
	if unfit := c.unfit(c.classOf(job.Groups[0].Template)); unfit != "" && job.Groups[0].Template.MinTime > 0 {
		return errors.New("the cluster's --time does not fit: " + unfit)
	}
	if unfit := cmp.Or(c.unfit(class), c.tooFewWorkers(class, int(wanted.MinWorkers))); unfit != "" {
		return errors.New("the cluster's workers do not fit: " + unfit)
	}
	return nil
}

func (c *Core) applyClusterScaled(fact *pb.Fact, scaled *pb.ClusterScaled) error {
	j, err := numbered(c.jobs, "job", scaled.Job)
	if err != nil || j.cluster == nil {
		return fmt.Errorf("job %d is no cluster", scaled.Job)
	}
	c.remember(fact, answer{subject: j.id})
	if j.cluster.everywhere = scaled.Everywhere; scaled.Added == 0 {
		return nil
	}
	// The old spec may be in a fact that is still being written, so it is replaced, not changed.
	g := j.cluster.workers()
	added := ranges.Span{Start: g.span.End, End: g.span.End + scaled.Added}
	g.spec = proto.CloneOf(g.spec)
	g.spec.Array[0].Last += int64(scaled.Added)
	j.spec = &pb.JobSpec{
		Name: j.spec.Name, Directory: j.spec.Directory, Environment: j.spec.Environment, After: j.spec.After, Cluster: j.spec.Cluster,
		Groups: []*pb.Group{j.cluster.head().spec, g.spec},
	}
	j.layout, g.span.End = spec.NewLayout(j.spec), added.End
	j.ledger.grow(added.End)
	g.unplaced.Add(added)
	for _, tasks := range [...]*counts{&g.tasks, &j.tasks, &c.tasks} {
		tasks[waiting] += int64(scaled.Added)
	}
	c.offer(g)
	return nil
}

func (c *Core) applyClusterFailed(failure *pb.ClusterFailed) error {
	j, err := numbered(c.jobs, "job", failure.Job)
	if err != nil || j.cluster == nil {
		return fmt.Errorf("job %d is no cluster", failure.Job)
	}
	j.cluster.failure = failure.Reason
	return nil
}

// ScaleCluster sets the number of workers. Those that wait go first, and then the newest.
func (c *Core) ScaleCluster(request *pb.ScaleClusterRequest) (*pb.ScaleClusterResponse, error) {
	if _, repeated := c.answers[request.Request]; repeated {
		return &pb.ScaleClusterResponse{}, nil
	}
	cl, err := c.findCluster(request.Name)
	switch {
	case err != nil:
		return nil, err
	case cl.over():
		return nil, fmt.Errorf("the cluster %s has ended: %s", request.Name, cl.reason(c))
	case request.Workers > spec.MaxWorkers:
		return nil, fmt.Errorf("a cluster may have at most %s workers", text.Number(spec.MaxWorkers))
	case !cl.notice.GetReady() && request.Workers < cl.spec.MinWorkers:
		return nil, fmt.Errorf("the cluster is still waiting for %s: stop it, and start a smaller one", text.Count(cl.spec.MinWorkers, "worker"))
	}
	wanted := cl.wanted()
	surplus := wanted.Len() - int(request.Workers)
	scaled := &pb.ClusterScaled{Job: cl.job.id, Added: uint32(max(0, -surplus))}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_ClusterScaled{ClusterScaled: scaled}})
	if surplus > 0 {
		doomed := cl.workers().unplaced.First(surplus)
		for _, slot := range slices.Backward(slices.Collect(wanted.All())) {
			if doomed.Len() < surplus {
				doomed.Add(ranges.One(slot))
			}
		}
		c.cancel(cl.job, doomed, unneeded("the cluster was scaled down"), "")
	}
	var warnings reasonList
	warnings.add(c.tooFewWorkers(cl.workers().class, int(request.Workers)))
	return &pb.ScaleClusterResponse{Warnings: warnings}, nil
}

// workerVerdict replaces a worker that has ended by itself, even with exit code 0.
func workerVerdict(r record, result *pb.Result) pb.TaskState {
	switch {
	case r.cancelling:
		return cancelled
	case interrupted(result.Outcome):
		return waiting
	case result.Outcome == pb.Outcome_OUTCOME_NOT_STARTED || result.ExitCode == missingProgram:
		return failed
	case r.failures+1 >= mostWorkerFailures && time.Duration(result.Duration) < steadyWorkerTime:
		return failed
	}
	return waiting
}

// followCluster sees what the end of one of its tasks means for a cluster.
func (c *Core) followCluster(cl *cluster, result *pb.Result) {
	switch {
	case result.Slot == 0 && cl.over():
		c.cancel(cl.job, ranges.Set{cl.job.all()}, unneeded("the cluster has ended"), "")
	case result.Next != failed || cl.over():
	case cl.wanted().Len() == 0 || !cl.notice.GetReady() && cl.wanted().Len() < int(cl.spec.MinWorkers):
		c.failCluster(cl, c.workerFailure(cl, result.Slot))
	}
}

func (c *Core) workerFailure(cl *cluster, slot uint32) string {
	task := c.task(cl.job, slot)
	return fmt.Sprintf("%s failed on node %s: %s", task.Name, task.Attempts[len(task.Attempts)-1].Node, task.Reason)
}

// givenUp lists the workers that have failed for good, and their nodes, which get no others.
func (cl *cluster) givenUp() (slots []uint32, nodes map[uint32]bool) {
	workers := cl.workers()
	for slot := workers.span.Start; slot < workers.span.End && len(slots) < int(workers.tasks[failed]); slot++ {
		if r := cl.job.ledger.peek(slot); r.is(failed) {
			if slots = append(slots, slot); nodes == nil {
				nodes = map[uint32]bool{}
			}
			nodes[r.node] = true
		}
	}
	return slots, nodes
}

func (c *Core) failCluster(cl *cluster, reason string) {
	c.emit(&pb.Fact{Kind: &pb.Fact_ClusterFailed{ClusterFailed: &pb.ClusterFailed{Job: cl.job.id, Reason: reason}}})
	c.cancel(cl.job, ranges.Set{cl.job.all()}, unneeded("the cluster has failed"), "")
}

// tendClusters ends those that do not get ready, and grows those that are to use every node.
func (c *Core) tendClusters(elapsed time.Duration) {
	for _, cl := range c.clusters {
		switch {
		case !c.runs(cl.job) || cl.over() || c.stopping != "":
		case !cl.notice.GetReady():
			c.awaitReadiness(cl, elapsed)
		case cl.everywhere && cl.workers().unplacedCount() == 0:
			if idle := c.idleNodesFor(cl); idle > 0 {
				c.emit(&pb.Fact{Kind: &pb.Fact_ClusterScaled{ClusterScaled: &pb.ClusterScaled{Job: cl.job.id, Added: uint32(idle), Everywhere: true}}})
			}
		}
	}
	c.cancelDoomed()
}

// awaitReadiness does not count the time that tasks wait for nodes, unless none can come.
func (c *Core) awaitReadiness(cl *cluster, elapsed time.Duration) {
	if cl.head().tasks[running] == 0 {
		return
	}
	tooFew := ""
	if cl.notice.GetUp() && cl.workers().tasks[running] < int64(cl.spec.MinWorkers) {
		if tooFew = c.tooFewWorkers(cl.workers().class, int(cl.spec.MinWorkers)); tooFew == "" {
			return
		}
	}
	timeout := time.Duration(cl.spec.Timeout)
	if cl.waited += elapsed; cl.waited <= timeout {
		return
	}
	progress := "its head does not answer"
	if cl.notice.GetUp() {
		progress = fmt.Sprintf("%s reports %d of %s", cl.spec.Framework, cl.notice.Workers, text.Count(cl.spec.MinWorkers, "worker"))
	}
	c.failCluster(cl, fmt.Sprintf("it was not ready within %s (--timeout): %s", units.FormatTime(timeout), cmp.Or(tooFew, progress)))
}
