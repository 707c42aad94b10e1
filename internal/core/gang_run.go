package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

func (c *Core) assignGang(d *demand, places []sched.Place) {
	// Another demand of its group has used up the --max-running.
	if d == nil {
		return
	}
	g := d.group
	slots := d.runnable.First(1)
	assigned := &pb.GangAssigned{Job: g.job.id, Slot: slots[0].Start}
	for _, place := range places {
		assigned.Parts = append(assigned.Parts, &pb.Part{Node: place.Node.ID, Counts: place.Counts, Need: place.Need})
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_GangAssigned{GangAssigned: assigned}})
	task := d.assignment(slots)
	ranks := make([]uint32, len(places[0].Counts))
	for _, place := range places {
		n := c.nodeOf(place.Node)
		c.sendContext(n, g.job)
		part := &pb.PartAssignment{Task: task, Counts: place.Counts, Need: place.Need, FirstRanks: slices.Clone(ranks)}
		c.order(n.session, &pb.Order{Kind: &pb.Order_Part{Part: part}})
		for role, count := range place.Counts {
			ranks[role] += count
		}
	}
}

// advanceGang takes the step, if any, that the gang's state calls for.
func (c *Core) advanceGang(placed *placedGang) {
	switch {
	case placed.present == 0:
		c.endGang(placed)
	case placed.isDecided():
		c.stopGang(placed)
	case !placed.isLaunched && placed.unready == 0:
		c.launchGang(placed)
	}
}

func (c *Core) launchGang(placed *placedGang) {
	launched := &pb.GangLaunched{Job: placed.job, Slot: placed.slot}
	wouldHideFromVisitors := placed.spec().Visited && placed.peers()[0].Address == gang.Loopback
	if placed.cluster() != nil || wouldHideFromVisitors {
		launched.Address = c.openAddress(placed)
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_GangLaunched{GangLaunched: launched}})
	c.sendLaunch(placed, placed.parts...)
}

// openAddress chooses where a gang on one host is to be reached, by peers that may not have joined yet.
func (c *Core) openAddress(placed *placedGang) string {
	if c.settings.Loopback {
		return gang.Loopback
	}
	proven := map[string]bool{}
	for _, n := range c.liveNodes {
		proven[n.via] = true
	}
	var peer string
	if cl := placed.cluster(); cl != nil {
		peer = cl.address
	}
	return gang.OpenAddress(placed.parts[0].endpoint, peer, proven)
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
	peers[0].Key = endpoints[0].Key
	return peers
}

// timeLeft is that of the node that ends first, or 0 if none has a limit.
func (p *placedGang) timeLeft(now int64) (least int64) {
	for _, part := range p.parts {
		if part.node.ends != 0 {
			left := max(1, part.node.ends-now)
			least = min(cmp.Or(least, left), left)
		}
	}
	return least
}

// location is what a cluster's task is told, or nil for any other.
func (p *placedGang) location() *pb.ClusterLocation {
	if cl := p.cluster(); cl != nil {
		return &pb.ClusterLocation{Cluster: cl.spec, Head: cl.notice}
	}
	return nil
}

func (c *Core) sendLaunch(placed *placedGang, to ...*part) {
	peers := placed.peers()
	timeLeft := placed.timeLeft(c.now)
	isForAll := len(to) == len(placed.parts)
	for here, p := range placed.parts {
		if !p.isPresent() || !isForAll && !slices.Contains(to, p) {
			continue
		}
		c.order(p.node.session, &pb.Order{Kind: &pb.Order_Launch{Launch: &pb.Launch{
			Job:      placed.job,
			Slot:     placed.slot,
			Peers:    peers,
			Here:     uint32(here),
			Location: placed.location(),
			TimeLeft: timeLeft,
		}}})
	}
}

func (c *Core) stopGang(placed *placedGang) {
	if placed.isStopped {
		return
	}
	placed.isStopped = true
	for _, p := range placed.parts {
		if p.isPresent() {
			c.stopPart(p)
		}
	}
}

func (c *Core) stopPart(p *part) {
	placed := p.gang
	slots := ranges.Set{ranges.One(placed.slot)}.Of(placed.job)
	isEvicted := placed.failure.GetOutcome() == pb.Outcome_OUTCOME_EVICTED && placed.unsuccessful > 0
	if isEvicted && placed.group.hasSignal() && !placed.record().isCancelling() {
		c.order(p.node.session, &pb.Order{Kind: &pb.Order_Evict{Evict: slots}})
		return
	}
	c.order(p.node.session, &pb.Order{Kind: &pb.Order_Cancel{Cancel: slots}})
}

// reconcileParts makes up for orders about gangs that were lost with an earlier session.
func (c *Core) reconcileParts(n *node, held ranges.Tasks) {
	for _, p := range n.partsInOrder() {
		switch placed := p.gang; {
		case !held.Contains(placed.job, placed.slot):
			c.takeReport(n, &pb.Report{Parts: []*pb.PartReport{{Job: placed.job, Slot: placed.slot, Left: true}}})
		case placed.isDecided():
			c.stopPart(p)
		case placed.isLaunched && placed.spec().Mpi && p != placed.parts[0]:
			// It makes the first part repeat the relays that have no answer.
			c.sendLaunch(placed, p, placed.parts[0])
		case placed.isLaunched:
			c.sendLaunch(placed, p)
		}
	}
}

// relay reaches only the sender's own gang.
func (c *Core) relay(from *node, relay *pb.Relay) {
	p := from.parts[taskKey{relay.Job, relay.Slot}]
	if p == nil {
		return
	}
	placed := p.gang
	isRunningMPI := placed.spec().Mpi && placed.isLaunched && !placed.isDecided()
	if !isRunningMPI || int(relay.To) >= len(placed.parts) {
		return
	}
	if to := placed.parts[relay.To]; to.isPresent() {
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

// ownPartReports keeps what concerns the parts that the node has.
func (n *node) ownPartReports(reports []*pb.PartReport) (kept []*pb.PartReport) {
	hasLeft := map[*part]bool{}
	for _, report := range reports {
		p := n.parts[taskKey{report.Job, report.Slot}]
		if p == nil || hasLeft[p] {
			continue
		}
		if isInterruption(report.Failure.GetOutcome()) {
			report.Failure.Detail = fmt.Sprintf("node %s: %s", n.name(), report.Failure.Detail)
		}
		kept = append(kept, report)
		hasLeft[p] = report.Left
	}
	return kept
}
