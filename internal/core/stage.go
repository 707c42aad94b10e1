package core

import (
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Staging describes an attempt whose files a node asks to carry, with its job's folder. It is not wanted if the node
// has lost the attempt, or if its outputs are those of a gang that has not succeeded. pilotID is as for Join.
func (c *Core) Staging(pilotID uint32, request *pb.StageRequest) (staged spec.Staged, folder string, wanted bool) {
	n, err := numbered(c.nodes, "node", request.Node)
	if err != nil || pilotID != 0 && (n.pilot == nil || n.pilot.id != pilotID) {
		return staged, "", false
	}
	task := taskKey{request.Job, request.Slot}
	g := n.held[task]
	if p := n.parts[task]; p != nil && (!request.Out || p.gang.membersSucceeded() && !p.gang.warned) {
		g = p.gang.group
	}
	if g == nil {
		return staged, "", false
	}
	j := g.job
	r := j.ledger.peek(task.slot)
	// Its start may not have been reported yet.
	if !r.is(running) {
		r.attempts++
	}
	values := placeholder.Values{Index: j.layout.OwnIndex(task.slot), Job: j.id, Attempt: r.attempts, Row: j.layout.Row(task.slot)}
	return spec.Staged{Template: g.spec.Template, Items: g.spec.Items, Values: values}, string(j.spec.Directory), r.attempts == request.Attempt
}

// ChannelOf names the channel of an attempt that the node holds, or returns "".
func (c *Core) ChannelOf(pilotID uint32, hello *pb.ChannelHello) string {
	if attempt, _, held := c.Staging(pilotID, &pb.StageRequest{Node: hello.Node, Job: hello.Job, Slot: hello.Slot, Attempt: hello.Attempt}); held {
		return attempt.Template.Channel.GetName()
	}
	return ""
}

// noteStaging follows whether a part's outputs arrive. Its members have succeeded by then, or they are not wanted.
func (p *part) noteStaging(report *pb.PartReport) {
	p.staged = p.staged || report.Staged
	if failure := report.Failure; failure != nil && (failure.Outcome == pb.Outcome_OUTCOME_NOT_STAGED || interrupted(failure.Outcome)) {
		p.stagingFailure = failure
	}
}

// stagingFailure is why the outputs of a gang whose members have succeeded are not all there, or nil.
func (p *placedGang) stagingFailure() *pb.Result {
	for _, part := range p.parts {
		hasSandbox := spec.Stages(p.group.spec.Template) || part.endpoint.GetSandboxed()
		if !hasSandbox || part.staged {
			continue
		}
		if part.stagingFailure != nil {
			return part.stagingFailure
		}
		return &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST, ExitCode: -1, Detail: "node " + part.node.info.GetName() + " left before it had staged out"}
	}
	return nil
}

// Precedes reports whether one of a job's tasks has to succeed before another starts.
func (c *Core) Precedes(job, earlier, later uint32) bool {
	j := c.jobs[job-1]
	return !j.forgotten && downstream([]*group{j.groupOf(earlier)}, func(*group) bool { return true }).Contains(later)
}

// SiblingsSince returns from when a job's other tasks may have staged files out that this one is not to replace. It returns 0
// if those files could also be of its own earlier attempt, or of a task that it comes after.
func (c *Core) SiblingsSince(job, slot, attempt uint32) int64 {
	j := c.jobs[job-1]
	if j.forgotten || attempt > 1 || len(j.groupOf(slot).after) > 0 {
		return 0
	}
	return j.started
}

// UmaskOf returns that of a job's submitter.
func (c *Core) UmaskOf(job uint32) uint32 { return c.jobs[job-1].spec.GetUmask() }

// lostProgress is the failure of a warned gang that has saved its work in a sandbox, or nil.
func (p *placedGang) lostProgress() *pb.Result {
	for _, part := range p.parts {
		if part.stagingFailure.GetOutcome() == pb.Outcome_OUTCOME_NOT_STAGED {
			return part.stagingFailure
		}
	}
	return nil
}
