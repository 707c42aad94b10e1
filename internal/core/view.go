package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A page of tasks holds at most pageTasks, found among at most pageScan.
const (
	pageTasks = 2000
	pageScan  = 200_000
)

func (n *counts) view() *pb.TaskCounts {
	return &pb.TaskCounts{Waiting: n[waiting], Running: n[running], Succeeded: n[succeeded], Failed: n[failed], Cancelled: n[cancelled]}
}

// Status sums up the workspace.
func (c *Core) Status() *pb.Status {
	status := &pb.Status{Tasks: c.tasks.view(), Nodes: uint32(len(c.liveNodes)), Pools: uint32(len(c.pools))}
	for _, n := range c.liveNodes {
		used, _ := n.used()
		status.MilliCpus += n.offer.MilliCPUs
		if status.MilliCpusUsed += used.MilliCPUs; n.faulty && len(status.Warnings) < mostReasons {
			status.Warnings = append(status.Warnings, n.faultWarning())
		}
	}
	status.Problem = c.hold
	status.PilotsQueued, status.PilotsRunning = c.pilotCounts(func(*pilot) bool { return true })
	for _, pool := range c.poolsInOrder() {
		if pool.lastError != "" {
			status.Warnings = append(status.Warnings, pool.failure())
		}
	}
	if !c.serving && len(c.liveNodes) > 0 {
		status.Warnings = append(status.Warnings, "with no server, tasks, nodes and pilots are shown as they last stood")
	}
	for _, j := range c.jobs {
		if !j.forgotten {
			status.Jobs++
		}
		if warning := j.overrunWarning(); warning != "" {
			status.Warnings = append(status.Warnings, warning)
		}
	}
	for _, p := range c.openPilots {
		if p.ended != 0 && p.pool != nil && (p.note != "" || !c.serving) {
			status.Warnings = append(status.Warnings, p.notGivenBack())
		}
	}
	status.Warnings = append(status.Warnings, c.stuckWarnings()...)
	return status
}

func (c *Core) pilotCounts(include func(*pilot) bool) (queued, running uint32) {
	for _, p := range c.currentPilots() {
		if include(p) && p.started == 0 {
			queued++
		} else if include(p) {
			running++
		}
	}
	return queued, running
}

// Jobs lists all jobs.
func (c *Core) Jobs() (jobs []*pb.Job) {
	for _, j := range c.keptJobs() {
		jobs = append(jobs, j.view())
	}
	return jobs
}

func (j *job) view() *pb.Job {
	state := j.state()
	// Between two tasks of an array none may be running, but the job is under way.
	if state == waiting && j.held > 0 && j.started != 0 {
		state = running
	}
	return &pb.Job{
		Id: j.id, Name: j.spec.Name, State: state, Tasks: j.tasks.view(), Command: j.command(),
		Submitted: j.submitted, Started: j.started, Finished: j.finished, Parent: j.parent,
	}
}

func (j *job) command() [][]byte {
	first := j.groups[0].spec.Template
	if len(first.Command) > 0 {
		return first.Command
	}
	return spec.Templates(first)[0].Command
}

// Job describes the target's job.
func (t Target) Job() *pb.Job { return t.job.view() }

// String names the target in a way that later jobs cannot change.
func (t Target) String() string {
	if t.part == "" {
		return fmt.Sprint(t.job.id)
	}
	return fmt.Sprintf("%d.%s", t.job.id, t.part)
}

// State is that of the target's tasks taken together.
func (t Target) State() pb.TaskState {
	switch {
	case t.part == "":
		return t.job.state()
	case t.span.Len() == 1:
		return t.job.stateOf(t.span.Start)
	}
	return t.job.groupOf(t.span.Start).tasks.state()
}

// Includes reports whether a task is part of the target. Like Layout, it may be used while the core moves on.
func (t Target) Includes(job, slot uint32) bool {
	return job == t.job.id && slot >= t.span.Start && slot < t.span.End
}

// Layout numbers the tasks of the target's job.
func (t Target) Layout() *spec.Layout { return t.layout }

// Output returns the part of the output log in which the target's job has written.
func (t Target) Output() (start, end int64) { return t.job.outputStart, t.job.outputEnd }

// OutputEnd is the length of the output log.
func (c *Core) OutputEnd() int64 { return c.outputEnd }

// Tasks returns a page of the target's tasks.
func (c *Core) Tasks(t Target, request *pb.ListTasksRequest) *pb.TaskList {
	list := &pb.TaskList{Target: t.String()}
	slot := max(t.span.Start, request.FromSlot)
	if len(request.States) > 0 && !request.FinishedPrefix && !t.job.tasks.hasAny(request.States) {
		slot = max(slot, t.span.End)
	}
	most := min(pageTasks, int(cmp.Or(request.Limit, pageTasks)))
	for limit := min(t.span.End, slot+pageScan); slot < limit && len(list.Tasks) < most; slot++ {
		state := t.job.stateOf(slot)
		if request.FinishedPrefix && (state == waiting || state == running) {
			break
		}
		if len(request.States) == 0 || slices.Contains(request.States, state) {
			list.Tasks = append(list.Tasks, c.task(t.job, slot))
		}
	}
	list.NextSlot, list.More = slot, slot < t.span.End
	return list
}

func (c *Core) task(j *job, slot uint32) *pb.Task {
	task := &pb.Task{Job: j.id, Slot: slot, Index: j.layout.Index(slot), Name: j.layout.Name(slot), State: j.stateOf(slot)}
	task.Item = j.layout.ShownItem(slot)
	for _, earlier := range j.ledger.earlier[slot] {
		task.Attempts = append(task.Attempts, c.attempt(j, slot, earlier))
	}
	if current := j.ledger.peek(slot); current.state != 0 && !current.is(waiting) {
		current.output = j.outputOf(slot)
		task.Attempts = append(task.Attempts, c.attempt(j, slot, current))
	}
	if task.State == cancelled {
		task.Reason = j.cancelReason(slot)
	} else if len(task.Attempts) > 0 {
		task.Reason = task.Attempts[len(task.Attempts)-1].Reason
	}
	return task
}

func (c *Core) attempt(j *job, slot uint32, r record) *pb.Attempt {
	attempt := &pb.Attempt{
		Number: r.attempts, Node: c.nodes[r.node-1].info.GetName(), Started: r.started,
		CpuTime: r.cpuTime, PeakMemoryKib: r.peakKiB, Output: r.output, Interrupted: interrupted(pb.Outcome(r.outcome)),
	}
	if kept := j.ledger.gangOf(slot, r); kept != nil {
		defer c.describeGang(attempt, j.layout.Member(slot, kept.member), kept)
	}
	if r.outcome == 0 {
		return attempt
	}
	if r.started != 0 {
		attempt.Finished = r.started + r.duration
	}
	if r.exitCode >= 0 {
		attempt.ExitCode = new(int32(r.exitCode))
	}
	if attempt.Reason = j.reason(r); pb.Outcome(r.outcome) == pb.Outcome_OUTCOME_OUT_OF_MEMORY {
		attempt.Reason += ", peak " + units.FormatSize((r.peakKiB+1023)/1024)
	}
	return attempt
}

// reason says how an attempt ended, in words that are the same for all that ended alike.
func (j *job) reason(r record) string {
	detail := j.ledger.detail(r)
	switch pb.Outcome(r.outcome) {
	case pb.Outcome_OUTCOME_EXITED:
		if r.exitCode == 0 {
			return detail
		}
		return fmt.Sprintf("exit code %d", r.exitCode) + explainExit(r.exitCode)
	case pb.Outcome_OUTCOME_SIGNALED:
		return fmt.Sprintf("killed by signal %d (%s)", r.exitCode-128, detail) + explainExit(r.exitCode)
	case pb.Outcome_OUTCOME_OUTLASTED:
		return fmt.Sprintf("outlasted %d whole pilots, the last of %s: ask for pilots with a longer --time, "+
			"or have it save its progress and add --signal", maxOverruns, detail)
	case pb.Outcome_OUTCOME_NOT_WRITTEN:
		return "its output could not be written: " + detail
	case pb.Outcome_OUTCOME_NOT_STARTED:
		return "could not start: " + detail
	case pb.Outcome_OUTCOME_NOT_STAGED:
		return "could not stage out " + detail
	case pb.Outcome_OUTCOME_TIMED_OUT:
		return "timed out: over its time limit of " + detail
	case pb.Outcome_OUTCOME_OUT_OF_MEMORY:
		return "out of memory: limit " + detail
	case pb.Outcome_OUTCOME_CANCELLED:
		return "cancelled"
	case pb.Outcome_OUTCOME_EVICTED:
		if pb.TaskState(r.state) != failed {
			return "evicted: " + detail
		}
	}
	return "lost with its node: " + detail
}

func explainExit(code int16) string {
	const brokenPipe = 128 + 13
	if code != brokenPipe {
		return ""
	}
	return ": SIGPIPE ended a program whose reader had stopped, as in `cmd | head`; if that is meant, start the script with `set +o pipefail`"
}

func (n *node) used() (used resource.Amount, tasks int) {
	for _, s := range n.shares {
		used, tasks = used.Plus(s.running, s.class.need), tasks+s.running
	}
	for _, p := range n.parts {
		used, tasks = used.Plus(1, p.need), tasks+1
	}
	return used, tasks
}

// Nodes lists all nodes, gone ones too.
func (c *Core) Nodes() []*pb.Node {
	nodes := make([]*pb.Node, len(c.nodes))
	for i, n := range c.nodes {
		nodes[i] = n.view()
		nodes[i].Reason = c.noteOn(n)
	}
	return nodes
}

func (n *node) view() *pb.Node {
	used, tasks := n.used()
	view := &pb.Node{
		Id: n.id, Offer: n.info, Pool: n.poolName(), Handle: n.unit().handle(), State: n.state(), Connected: n.reconciled,
		Used: used.Proto(), Running: uint32(tasks), Joined: n.joined, Since: n.since, Ends: n.ends, Reason: n.drained,
	}
	if n.pilot != nil {
		view.Pilot, view.System = n.pilot.id, n.pilot.request.System
	}
	if n.ends != 0 {
		view.Retires = n.ends - int64(spec.DefaultLead(n.life()))
	}
	return view
}

func (n *node) state() string {
	switch {
	case n.gone != "":
		return "gone"
	case n.draining() && n.working():
		return "draining"
	case n.draining():
		return "drained"
	case n.working():
		return "busy"
	}
	return "idle"
}

// Pilots lists all pilots.
func (c *Core) Pilots() []*pb.Pilot {
	pilots := make([]*pb.Pilot, len(c.pilots))
	for i, p := range c.pilots {
		pilots[i] = &pb.Pilot{
			Id: p.id, Pool: p.request.Pool, System: p.request.System, BatchId: p.batchID, State: p.state(),
			Nodes: p.request.Nodes, NodesConnected: uint32(p.ready()),
			Reason: cmp.Or(p.reason, p.note), Submitted: p.requested, Started: p.started, Finished: p.ended, GivenBack: p.cleared,
		}
		if p.reason != "" && p.note != "" {
			pilots[i].Reason += "\nnot yet given back: " + p.note
		}
	}
	return pilots
}

func (p *pilot) state() string {
	switch {
	case p.failed:
		return "failed"
	case p.ended != 0:
		return "ended"
	case p.started != 0:
		return "running"
	}
	return "queued"
}

// Pools lists all pools.
func (c *Core) Pools() []*pb.Pool {
	var pools []*pb.Pool
	for _, pool := range c.poolsInOrder() {
		view := &pb.Pool{Spec: pool.spec, Error: pool.lastError}
		view.PilotsQueued, view.PilotsRunning = c.pilotCounts(func(p *pilot) bool { return p.pool == pool })
		if pool.retryAt() > c.now {
			view.RetryAt = pool.retryAt()
		}
		pools = append(pools, view)
	}
	return pools
}

func (c *Core) until(instant int64) string { return units.FormatTime(time.Duration(instant - c.now)) }
