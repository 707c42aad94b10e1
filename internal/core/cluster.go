package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A cluster is a job of two groups, whose tasks are gangs on one node: the head, with the driver if there is one,
// and an array of workers. Workers start once the head has given its address, and all ends with the head.

const (
	headSlot = 0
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
	notice  *pb.ClusterNotice
	address string
	readyAt int64
	// growsEverywhere is set while it is to get a worker on each idle node.
	growsEverywhere bool
	failure         string

	// waited is how long the framework has had all that it needs to be ready. It is not stored.
	waited time.Duration
}

func (cl *cluster) head() *group    { return cl.job.groups[0] }
func (cl *cluster) workers() *group { return cl.job.groups[1] }
func (cl *cluster) isReady() bool   { return cl.notice.GetReady() }
func (cl *cluster) hasFailed() bool { return cl.failure != "" }

func (cl *cluster) isOver() bool {
	return cl.head().tasks.areFinished() || cl.job.ledger.peek(headSlot).isCancelling()
}

// outcome is that of the head, however its workers have ended.
func (cl *cluster) outcome() pb.TaskState {
	if cl.hasFailed() {
		return failed
	}
	return cl.head().tasks.state()
}

// wantedWorkers are those that have not been given up.
func (cl *cluster) wantedWorkers() ranges.Set {
	slots := slices.Clone(cl.workers().unplaced)
	for _, placed := range cl.job.gangsAmong(ranges.Set{cl.workers().span}) {
		if !placed.record().isCancelling() {
			slots.Add(ranges.One(placed.slot))
		}
	}
	return slots
}

// failedWorkers have failed for good.
func (cl *cluster) failedWorkers() ranges.Set {
	if cl.workers().tasks[failed] == 0 {
		return nil
	}
	hasFailed := func(slot uint32) bool { return cl.job.ledger.peek(slot).phase == phaseFailed }
	return slotsWhere(ranges.Set{cl.workers().span}, hasFailed)
}

// nodesToAvoid are those of failedWorkers, by number.
func (cl *cluster) nodesToAvoid() map[uint32]bool {
	nodes := map[uint32]bool{}
	for slot := range cl.failedWorkers().All() {
		nodes[cl.job.ledger.peek(slot).node] = true
	}
	return nodes
}

func (c *Core) addCluster(j *job) {
	j.cluster = &cluster{job: j, spec: j.spec.Cluster, growsEverywhere: j.spec.Cluster.Everywhere}
	c.clusters = append(c.clusters, j.cluster)
}

// newClass is shared with no other job, since where a cluster's tasks fit depends on each other.
func (cl *cluster) newClass(template *pb.Template, isHead bool) *class {
	own := newClass(template)
	own.Cluster = &sched.Cluster{Job: cl.job.id, Spec: cl.spec, IsHead: isHead}
	own.cluster = cl
	own.unfinishedGroups = 1
	return own
}

func (c *Core) liveCluster(name string) *cluster {
	for _, cl := range c.clusters {
		if cl.job.spec.Name == name && !cl.isOver() && c.runs(cl.job) {
			return cl
		}
	}
	return nil
}

// admitCluster also fills in what the request leaves to the server.
func (c *Core) admitCluster(request *pb.SubmitRequest) error {
	job, wanted := request.Spec, request.Spec.Cluster
	if other := c.liveCluster(job.Name); other != nil && len(wanted.Driver) == 0 {
		return fmt.Errorf("there is already a cluster %q, job %d: stop it, or choose another --name", job.Name, other.job.id)
	}
	job.Name = freeName(job.Name, func(name string) bool { return c.liveCluster(name) != nil })
	head, workers := newClass(job.Groups[0].Template), newClass(job.Groups[1].Template)
	workers.Cluster = &sched.Cluster{Spec: wanted}
	c.sizeCluster(workers, job.Groups[1].Array[0])
	if !request.MustFit {
		return nil
	}
	if err := c.checkFit(head); err != nil && head.MinTime > 0 {
		return fmt.Errorf("the cluster's --time does not fit: %w", err)
	}
	if err := cmp.Or(c.checkFit(workers), c.checkWorkersFit(workers, int(wanted.MinWorkers))); err != nil {
		return fmt.Errorf("the cluster's workers do not fit: %w", err)
	}
	return nil
}

func (cl *cluster) takeNotice(notice *pb.ClusterNotice, when int64) {
	cl.notice = notice
	if notice.Ready && cl.readyAt == 0 {
		cl.readyAt = when
	}
}

// nextWorkerState replaces a worker that has ended by itself, even with exit code 0.
func nextWorkerState(r record, result *pb.Result) pb.TaskState {
	switch {
	case r.isCancelling():
		return cancelled
	case isInterruption(result.Outcome):
		return waiting
	case result.Outcome == pb.Outcome_OUTCOME_NOT_STARTED || result.ExitCode == missingProgram:
		return failed
	case r.failures+1 >= mostWorkerFailures && time.Duration(result.Duration) < steadyWorkerTime:
		return failed
	}
	return waiting
}

// handleClusterResult sees what the end of one of its tasks means for a cluster.
func (c *Core) handleClusterResult(cl *cluster, result *pb.Result) {
	if cl.isOver() {
		if result.Slot == headSlot {
			c.cancel(cl.job, cl.job.allSlots(), because(asUnneeded, "the cluster has ended"), "")
		}
		return
	}
	if result.Next != failed {
		return
	}
	left := cl.wantedWorkers().Len()
	if left == 0 || !cl.isReady() && left < int(cl.spec.MinWorkers) {
		c.failCluster(cl, c.workerFailure(cl, result.Slot))
	}
}

func (c *Core) workerFailure(cl *cluster, slot uint32) string {
	task := c.task(cl.job, slot)
	return fmt.Sprintf("%s failed on node %s: %s", task.Name, task.Attempts[len(task.Attempts)-1].Node, task.Reason)
}

func (c *Core) failCluster(cl *cluster, reason string) {
	c.emit(&pb.Fact{Kind: &pb.Fact_ClusterFailed{ClusterFailed: &pb.ClusterFailed{Job: cl.job.id, Reason: reason}}})
	c.cancel(cl.job, cl.job.allSlots(), because(asUnneeded, "the cluster has failed"), "")
}

func (c *Core) numberedCluster(job uint32) (*cluster, error) {
	j, err := numbered(c.jobs, "job", job)
	if err != nil || j.cluster == nil {
		return nil, fmt.Errorf("job %d is no cluster", job)
	}
	return j.cluster, nil
}

func (c *Core) applyClusterFailed(failure *pb.ClusterFailed) error {
	cl, err := c.numberedCluster(failure.Job)
	if err != nil {
		return err
	}
	cl.failure = failure.Reason
	return nil
}

// reviewClusters ends those that do not get ready, and grows those that are to use every node.
func (c *Core) reviewClusters(elapsed time.Duration) {
	for _, cl := range c.clusters {
		switch {
		case !c.runs(cl.job) || cl.isOver() || c.isStopping():
		case !cl.isReady():
			c.awaitReadiness(cl, elapsed)
		case cl.growsEverywhere && cl.workers().unplacedCount() == 0:
			c.growOntoIdleNodes(cl)
		}
	}
	c.cancelDependents()
}

// awaitReadiness does not count the time that tasks wait for nodes, unless none can come.
func (c *Core) awaitReadiness(cl *cluster, elapsed time.Duration) {
	if cl.head().tasks[running] == 0 {
		return
	}
	progress := "its head does not answer"
	if cl.notice.GetUp() {
		progress = cl.progress(int(cl.spec.MinWorkers))
	}
	if cl.notice.GetUp() && cl.workers().tasks[running] < int64(cl.spec.MinWorkers) {
		err := c.checkWorkersFit(cl.workers().first().class, int(cl.spec.MinWorkers))
		if err == nil {
			return
		}
		progress = err.Error()
	}
	cl.waited += elapsed
	if timeout := time.Duration(cl.spec.Timeout); cl.waited > timeout {
		c.failCluster(cl, fmt.Sprintf("it was not ready within %s (--timeout): %s", units.FormatTime(timeout), progress))
	}
}

func (cl *cluster) progress(wanted int) string {
	return fmt.Sprintf("%s reports %d of %s", cl.spec.Framework, cl.notice.GetWorkers(), text.Count(wanted, "worker"))
}
