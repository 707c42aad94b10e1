package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

func (c *Core) assignGang(g *group, places []place) {
	slots := g.unplaced.First(1)
	assigned := &pb.GangAssigned{Job: g.job.id, Slot: slots[0].Start}
	for _, p := range places {
		assigned.Parts = append(assigned.Parts, &pb.Part{Node: p.node.id, Counts: p.counts, Need: p.need})
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_GangAssigned{GangAssigned: assigned}})
	task := g.assignment(slots)
	ranks := make([]uint32, len(places[0].counts))
	for _, p := range places {
		c.sendContext(p.node, g.job)
		part := &pb.PartAssignment{Task: task, Counts: p.counts, Need: p.need, FirstRanks: slices.Clone(ranks)}
		c.order(p.node.session, &pb.Order{Kind: &pb.Order_Part{Part: part}})
		for role, count := range p.counts {
			ranks[role] += count
		}
	}
}

// advance takes the step, if any, that the gang's state calls for.
func (c *Core) advance(placed *placedGang) {
	switch {
	case placed.present == 0:
		c.endGang(placed)
	case placed.decided() && !placed.stopped:
		placed.stopped = true
		for _, p := range placed.parts {
			c.stopPart(p)
		}
	case !placed.decided() && !placed.launched && placed.unready == 0:
		launched := &pb.GangLaunched{Job: placed.job, Slot: placed.slot}
		if placed.group.job.cluster != nil || placed.spec().Visited && placed.peers()[0].Address == gang.Loopback {
			launched.Address = c.openAddress(placed)
		}
		c.emit(&pb.Fact{Kind: &pb.Fact_GangLaunched{GangLaunched: launched}})
		c.sendLaunch(placed)
	}
}

// decided gangs have nothing more to run for.
func (p *placedGang) decided() bool {
	return p.failure != nil || p.broken || p.unsuccessful == 0 || p.record().cancelling
}

func (p *part) present() bool { return p.node.parts[p.gang.taskKey] == p }

func (c *Core) stopPart(p *part) {
	if !p.present() {
		return
	}
	placed := p.gang
	slots := ranges.Set{ranges.One(placed.slot)}.Of(placed.job)
	order := &pb.Order{Kind: &pb.Order_Cancel{Cancel: slots}}
	isEvicted := placed.failure.GetOutcome() == pb.Outcome_OUTCOME_EVICTED && placed.unsuccessful > 0 && !placed.record().cancelling
	if isEvicted && placed.group.spec.Template.Warning != nil {
		order.Kind = &pb.Order_Evict{Evict: slots}
	}
	c.order(p.node.session, order)
}

func (p *placedGang) peers() []*pb.Peer {
	endpoints := make([]*pb.Endpoint, len(p.parts))
	for i, part := range p.parts {
		endpoints[i] = part.endpoint
	}
	peers := make([]*pb.Peer, len(p.parts))
	for i, address := range gang.Addresses(endpoints) {
		peers[i] = &pb.Peer{Counts: p.parts[i].counts, Address: cmp.Or(p.address, address), Ports: endpoints[i].Ports}
		if p.spec().Mpi {
			peers[i].Scratch = endpoints[i].Scratch
		}
	}
	return peers
}

// sendLaunch orders the parts that are named, or else all.
func (c *Core) sendLaunch(placed *placedGang, only ...*part) {
	peers, timeLeft := placed.peers(), int64(0)
	for _, p := range placed.parts {
		if left := max(1, p.node.ends-c.now); p.node.ends != 0 {
			timeLeft = min(cmp.Or(timeLeft, left), left)
		}
	}
	for here, p := range placed.parts {
		if p.present() && (len(only) == 0 || slices.Contains(only, p)) {
			launch := &pb.Launch{Job: placed.job, Slot: placed.slot, Peers: peers, Here: uint32(here), Location: placed.location(), TimeLeft: timeLeft}
			c.order(p.node.session, &pb.Order{Kind: &pb.Order_Launch{Launch: launch}})
		}
	}
}

// reconcileParts makes up for orders about gangs that were lost with an earlier session.
func (c *Core) reconcileParts(n *node, held ranges.Tasks) {
	for _, p := range n.partsInOrder() {
		switch placed := p.gang; {
		case !held.Contains(placed.job, placed.slot):
			c.record(n, &pb.Report{Parts: []*pb.PartReport{{Job: placed.job, Slot: placed.slot, Left: true}}})
		case placed.decided():
			c.stopPart(p)
		case placed.launched && placed.spec().Mpi:
			// It makes the first part repeat the relays that have no answer.
			c.sendLaunch(placed, p, placed.parts[0])
		case placed.launched:
			c.sendLaunch(placed, p)
		}
	}
}

// relay reaches only the sender's own gang.
func (c *Core) relay(from *node, relay *pb.Relay) {
	p := from.parts[taskKey{relay.Job, relay.Slot}]
	if p == nil || !p.gang.launched || p.gang.decided() || !p.gang.spec().Mpi || int(relay.To) >= len(p.gang.parts) {
		return
	}
	if to := p.gang.parts[relay.To]; to.present() {
		c.order(to.node.session, &pb.Order{Kind: &pb.Order_Relay{Relay: relay}})
	}
}

// abandonedParts speaks for a node that no longer can.
func (c *Core) abandonedParts(n *node, outcome pb.Outcome, reason string) (reports []*pb.PartReport) {
	for _, p := range n.partsInOrder() {
		failure := &pb.Result{Outcome: outcome, ExitCode: -1, Started: c.now, Detail: reason}
		reports = append(reports, &pb.PartReport{Job: p.gang.job, Slot: p.gang.slot, Failure: failure, Left: true})
	}
	return reports
}

// partReports keeps what concerns the parts that the node has.
func (n *node) partReports(reports []*pb.PartReport) (kept []*pb.PartReport) {
	left := map[*part]bool{}
	for _, report := range reports {
		if p := n.parts[taskKey{report.Job, report.Slot}]; p != nil && !left[p] {
			if failure := report.Failure; failure != nil && interrupted(failure.Outcome) {
				failure.Detail = fmt.Sprintf("node %s: %s", n.info.GetName(), failure.Detail)
			}
			kept, left[p] = append(kept, report), report.Left
		}
	}
	return kept
}

func (c *Core) endGang(placed *placedGang) {
	g, r := placed.group, placed.record()
	result := &pb.Result{Job: placed.job, Slot: placed.slot}
	if placed.launched {
		placed.judge(result)
		result.Started, result.Duration = r.started, max(0, c.now-r.started)
		result.CpuTime, result.PeakMemoryKib = placed.cpuTime, placed.peakKiB
		result.Output = r.output
		settle(g, result, placed.nodes()...)
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_GangEnded{GangEnded: &pb.GangEnded{Result: result}}})
	c.followResults([]*pb.Result{result})
}

// membersSucceeded allows for a service that fails once its clients have gone.
func (p *placedGang) membersSucceeded() bool {
	return p.unsuccessful == 0 && (p.failure == nil || interrupted(p.failure.Outcome) || endOf(p.failure) >= p.lastSuccess)
}

func (p *placedGang) judge(result *pb.Result) {
	failure := p.failure
	if p.membersSucceeded() {
		failure = p.stagingFailure()
	}
	if p.warned {
		failure = p.lostProgress()
	}
	switch {
	case p.warned && failure == nil:
		result.Outcome, result.ExitCode, result.Detail = pb.Outcome_OUTCOME_EVICTED, -1, "one of its pilots was about to end"
	case p.unsuccessful == 0 && failure == nil:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_EXITED, p.note
	case failure != nil:
		result.Outcome, result.ExitCode, result.Detail, result.Member = failure.Outcome, failure.ExitCode, failure.Detail, failure.Member
	default:
		result.Outcome, result.ExitCode = pb.Outcome_OUTCOME_CANCELLED, -1
	}
}

// describeGang adds to an attempt its nodes, and the member that its reason is about.
func (c *Core) describeGang(attempt *pb.Attempt, member string, kept *gangAttempt) {
	for _, p := range kept.parts {
		attempt.Nodes = append(attempt.Nodes, c.nodes[p.Node-1].info.GetName())
	}
	if attempt.Member = kept.member; kept.member == 0 || member == "" {
		return
	}
	attempt.MemberName = member
	before := int(kept.member) - 1
	for role := range kept.parts[0].Counts {
		for i, p := range kept.parts {
			if before -= int(p.Counts[role]); before < 0 {
				attempt.Reason = fmt.Sprintf("%s on %s: %s", member, attempt.Nodes[i], attempt.Reason)
				return
			}
		}
	}
}
