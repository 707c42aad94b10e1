package core

import (
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func (c *Core) endGang(placed *placedGang) {
	result := &pb.Result{Job: placed.job, Slot: placed.slot}
	if placed.isLaunched {
		r := placed.record()
		result.Started = r.started
		result.Duration = max(0, c.now-r.started)
		result.CpuTime = placed.cpuTime
		result.PeakMemoryKib = placed.peakKiB
		result.GpuUse = placed.gpuUse
		result.Output = r.output
		placed.fillOutcome(result)
		c.addVerdict(placed.group, result, placed.nodes()...)
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_GangEnded{GangEnded: &pb.GangEnded{Result: result}}})
	c.handleResults([]*pb.Result{result})
}

func (p *placedGang) fillOutcome(result *pb.Result) {
	failure := p.failure
	switch {
	case p.isWarned:
		failure = p.lostProgress()
	case p.membersSucceeded():
		failure = p.stagingFailure()
	}
	result.ExitCode = -1
	switch {
	case failure != nil:
		result.Outcome = failure.Outcome
		result.ExitCode = failure.ExitCode
		result.Detail = failure.Detail
		result.Member = failure.Member
	case p.isWarned:
		result.Outcome = pb.Outcome_OUTCOME_EVICTED
		result.Detail = "one of its pilots was about to end"
	case p.unsuccessful == 0:
		result.Outcome = pb.Outcome_OUTCOME_EXITED
		result.ExitCode = 0
		result.Detail = p.note
	default:
		result.Outcome = pb.Outcome_OUTCOME_CANCELLED
	}
}

func endOf(result *pb.Result) int64 { return result.Started + result.Duration }

// isCauseOf compares two failures. Members fail when a peer vanishes, often before the server hears that its node has.
func isCauseOf(a, b *pb.Result) bool {
	if isInterruption(b.Outcome) {
		return false
	}
	return isInterruption(a.Outcome) || endOf(a) < endOf(b)
}

// membersSucceeded allows for a service that fails once its clients have gone.
func (p *placedGang) membersSucceeded() bool {
	failedFirst := p.failure != nil && !isInterruption(p.failure.Outcome) && endOf(p.failure) < p.lastSuccess
	return p.unsuccessful == 0 && !failedFirst
}

// noteStaging follows whether a part's outputs arrive. Its members have succeeded by then, or they are not wanted.
func (p *part) noteStaging(report *pb.PartReport) {
	p.isStaged = p.isStaged || report.Staged
	if outcome := report.Failure.GetOutcome(); outcome == pb.Outcome_OUTCOME_NOT_STAGED || isInterruption(outcome) {
		p.stagingFailure = report.Failure
	}
}

// stagingFailure is why the outputs of a gang whose members have succeeded are not all there, or nil.
func (p *placedGang) stagingFailure() *pb.Result {
	for _, part := range p.parts {
		hasSandbox := spec.HasSandbox(p.group.spec.Template) || part.endpoint.GetSandboxed()
		if !hasSandbox || part.isStaged {
			continue
		}
		if part.stagingFailure != nil {
			return part.stagingFailure
		}
		detail := "node " + part.node.name() + " left before it had staged out"
		return &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST, ExitCode: -1, Detail: detail}
	}
	return nil
}

// lostProgress is the failure of a warned gang that has saved its work in a sandbox, or nil.
func (p *placedGang) lostProgress() *pb.Result {
	for _, part := range p.parts {
		if part.stagingFailure.GetOutcome() == pb.Outcome_OUTCOME_NOT_STAGED {
			return part.stagingFailure
		}
	}
	return nil
}
