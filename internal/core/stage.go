package core

import (
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Staging describes an attempt whose files a node asks to carry, with its job's folder. It is not wanted if the node
// has lost the attempt, or if its outputs are those of a gang that has not succeeded. pilotID is as for Join.
func (c *Core) Staging(pilotID uint32, request *pb.StageRequest) (staged spec.Staged, folder string, isWanted bool) {
	if request.Shell != "" {
		return c.shellStaging(pilotID, request)
	}
	g := c.groupToStage(pilotID, request)
	if g == nil {
		return staged, "", false
	}
	j, slot := g.job, request.Slot
	attempt := j.ledger.peek(slot).currentAttempt()
	values := placeholder.Values{Index: j.layout.OwnIndex(slot), Job: j.id, Attempt: attempt, Row: j.layout.Row(slot)}
	staged = spec.Staged{Template: g.spec.Template, Items: g.spec.Items, Values: values}
	return staged, string(j.spec.Directory), attempt == request.Attempt
}

func (c *Core) groupToStage(pilotID uint32, request *pb.StageRequest) *group {
	n, err := numbered(c.nodes, "node", request.Node)
	if err != nil || pilotID != 0 && n.snapshot.Pilot != pilotID {
		return nil
	}
	task := taskKey{request.Job, request.Slot}
	p := n.parts[task]
	if p == nil {
		return n.held.groupOf(task)
	}
	hasSucceeded := p.gang.membersSucceeded() && !p.gang.isWarned
	if request.Out && !hasSucceeded {
		return nil
	}
	return p.gang.group
}

// ChannelOf names the channel of an attempt that the node holds, or returns "".
func (c *Core) ChannelOf(pilotID uint32, hello *pb.ChannelHello) string {
	request := &pb.StageRequest{Node: hello.Node, Job: hello.Job, Slot: hello.Slot, Attempt: hello.Attempt}
	attempt, _, isHeld := c.Staging(pilotID, request)
	if !isHeld {
		return ""
	}
	return attempt.Template.Channel.GetName()
}

// Precedes reports whether one of a job's tasks has to succeed before another starts.
func (c *Core) Precedes(job, earlier, later uint32) bool {
	j := c.jobs[job-1]
	return !j.isForgotten && j.groupOf(earlier).downstream(func(*group) bool { return true }).Contains(later)
}

// SiblingsSince returns from when a job's other tasks may have staged files out that this one is not to replace. It
// returns 0 if those files could also be of its own earlier attempt, or of a task that it comes after.
func (c *Core) SiblingsSince(job, slot, attempt uint32) int64 {
	j := c.jobs[job-1]
	if j.isForgotten || attempt > 1 || len(j.groupOf(slot).after) > 0 {
		return 0
	}
	return j.started
}

// UmaskOf returns that of a job's submitter.
func (c *Core) UmaskOf(job uint32) uint32 { return c.jobs[job-1].spec.GetUmask() }
