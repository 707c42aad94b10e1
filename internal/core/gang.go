package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A gang's way over its nodes: all parts are assigned at once, and book their room. When all are ready it is
// launched. When its outcome is clear all are stopped, and when all have left it has ended.

// A placedGang is a gang from its assignment to its end.
type placedGang struct {
	taskKey
	group      *group
	demand     *demand
	parts      []*part
	isLaunched bool
	// address is set in a cluster.
	address string
	// These count parts: that are not ready, that have yet to succeed, and that have not left.
	unready, unsuccessful, present int
	// lastSuccess is the latest that a part has reported.
	lastSuccess int64
	// failure is the one that counts so far.
	failure *pb.Result
	// isBroken is set when a part has left too early for the gang to succeed.
	isBroken bool
	// isWarned is set once it has been asked to save its work. It then waits again, however it ends.
	isWarned         bool
	cpuTime, peakKiB int64
	gpuUse           *pb.GpuUse
	// note is for the details of its success.
	note string

	// isStopped is set once this server has told the parts to stop. It is not stored.
	isStopped bool
}

// A part is the members of a gang on one node.
type part struct {
	gang   *placedGang
	node   *node
	counts []uint32
	need   resource.Amount
	// endpoint is nil until it is ready.
	endpoint *pb.Endpoint
	// mustSucceed is set until its members that are no services have succeeded.
	mustSucceed bool
	// isStaged is set once its outputs have arrived.
	isStaged       bool
	stagingFailure *pb.Result
}

// A gangAttempt is what the ledger keeps of an attempt beside its record.
type gangAttempt struct {
	parts []*pb.Part
	// needs has that of each part.
	needs []resource.Amount
	// member is the one that its result is about, counting from 1.
	member    uint32
	milliCPUs int64
}

func (a *gangAttempt) need() (total resource.Amount) {
	for _, need := range a.needs {
		total = total.Plus(1, need)
	}
	return total
}

func (p *placedGang) spec() *pb.Gang    { return p.group.spec.Template.Gang }
func (p *placedGang) record() *record   { return p.group.job.ledger.at(p.slot) }
func (p *placedGang) cluster() *cluster { return p.group.job.cluster }
func (p *placedGang) isHead() bool      { return p.cluster() != nil && p.slot == headSlot }
func (p *placedGang) hasEnded() bool    { return p.group.job.gangs[p.slot] != p }

// isDecided is true of a gang that has nothing more to run for.
func (p *placedGang) isDecided() bool {
	return p.failure != nil || p.isBroken || p.unsuccessful == 0 || p.record().isCancelling()
}

func (p *placedGang) nodes() (nodes []*node) {
	for _, part := range p.parts {
		nodes = append(nodes, part.node)
	}
	return nodes
}

func (p *part) isPresent() bool { return p.node.parts[p.gang.taskKey] == p }

func (n *node) partsInOrder() []*part {
	if len(n.parts) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Values(n.parts), func(a, b *part) int { return a.gang.compare(b.gang.taskKey) })
}

// gangsAmong returns those of the slots that are gangs on their nodes.
func (j *job) gangsAmong(slots ranges.Set) (gangs []*placedGang) {
	for slot, placed := range j.gangs {
		if slots.Contains(slot) {
			gangs = append(gangs, placed)
		}
	}
	slices.SortFunc(gangs, func(a, b *placedGang) int { return cmp.Compare(a.slot, b.slot) })
	return gangs
}

func (c *Core) findGang(job, slot uint32) (*placedGang, error) {
	j, err := numbered(c.jobs, "job", job)
	if err != nil {
		return nil, err
	}
	if j.gangs[slot] == nil {
		return nil, fmt.Errorf("slot %d of job %d is no gang on its nodes", slot, job)
	}
	return j.gangs[slot], nil
}

func (c *Core) applyGangAssigned(fact *pb.Fact, assigned *pb.GangAssigned) error {
	j, err := numbered(c.jobs, "job", assigned.Job)
	if err != nil {
		return err
	}
	slot := assigned.Slot
	isGang := slot < j.layout.Size() && j.layout.Gang(slot) != nil
	if !isGang || len(assigned.Parts) == 0 || j.phaseOf(slot) != phaseUnplaced {
		return fmt.Errorf("slot %d of job %d is no gang that waits", slot, j.id)
	}
	g := j.groupOf(slot)
	placed := &placedGang{taskKey: taskKey{j.id, slot}, group: g, demand: g.demandOf(slot)}
	for _, given := range assigned.Parts {
		n, err := numbered(c.nodes, "node", given.Node)
		if err != nil || n.isGone() || len(given.Counts) != len(placed.demand.class.Gang.Sizes) {
			return fmt.Errorf("slot %d of job %d cannot have that part on node %d", slot, j.id, given.Node)
		}
		wasWorking := n.isWorking()
		p := placed.addPart(n, given)
		n.noteActivity(wasWorking, fact.Time)
		j.book(+1, p.need)
	}
	if j.gangs == nil {
		j.gangs = map[uint32]*placedGang{}
	}
	j.gangs[slot] = placed
	g.removeUnplaced(ranges.One(slot))
	c.markQueued(placed.demand, slot, placed.parts[0].node)
	c.recount(g)
	return nil
}

func (p *placedGang) addPart(n *node, given *pb.Part) *part {
	added := &part{gang: p, node: n, counts: given.Counts, need: p.demand.class.Gang.Need(given.Counts)}
	if given.Need != nil {
		added.need = resource.From(given.Need)
	}
	// mpiexec, in the first part, speaks for all ranks.
	isSpokenFor := p.spec().Mpi && len(p.parts) > 0
	if !isSpokenFor && !p.areAllServices(given.Counts) {
		added.mustSucceed = true
		p.unsuccessful++
	}
	p.unready++
	p.present++
	p.parts = append(p.parts, added)
	n.parts[p.taskKey] = added
	return added
}

func (p *placedGang) areAllServices(counts []uint32) bool {
	for role, count := range counts {
		if count > 0 && !p.spec().Roles[role].Service {
			return false
		}
	}
	return true
}

func (c *Core) applyPartReport(n *node, report *pb.PartReport, when int64) error {
	p := n.parts[taskKey{report.Job, report.Slot}]
	if p == nil {
		return fmt.Errorf("node %d has no part of slot %d of job %d", n.id, report.Slot, report.Job)
	}
	p.noteProgress(report)
	p.noteStaging(report)
	if report.Notice != nil && p.gang.isHead() {
		p.gang.cluster().takeNotice(report.Notice, when)
		c.lookAtAll = true
	}
	if report.Left {
		p.noteLeaving(report)
		n.release(p.gang.taskKey, when)
		p.gang.group.job.book(-1, p.need)
		c.recount(p.gang.group)
	}
	return nil
}

func (p *part) noteProgress(report *pb.PartReport) {
	placed := p.gang
	placed.note = cmp.Or(placed.note, report.Note)
	placed.isWarned = placed.isWarned || report.Warned
	if report.Ready != nil && p.endpoint == nil {
		p.endpoint = report.Ready
		placed.unready--
	}
	if report.Succeeded != 0 && p.mustSucceed {
		p.mustSucceed = false
		placed.unsuccessful--
		placed.lastSuccess = max(placed.lastSuccess, report.Succeeded)
	}
	if report.Failure != nil && (placed.failure == nil || isCauseOf(report.Failure, placed.failure)) {
		placed.failure = report.Failure
	}
}

func (p *part) noteLeaving(report *pb.PartReport) {
	placed := p.gang
	placed.present--
	if p.mustSucceed || !placed.isLaunched {
		placed.isBroken = true
	}
	placed.cpuTime += report.CpuTime
	placed.peakKiB = max(placed.peakKiB, report.PeakMemoryKib)
	placed.gpuUse = gauge.Merged(placed.gpuUse, report.GpuUse)
}

func (c *Core) applyGangLaunched(fact *pb.Fact, launched *pb.GangLaunched) error {
	placed, err := c.findGang(launched.Job, launched.Slot)
	if err != nil {
		return err
	}
	placed.isLaunched = true
	placed.address = launched.Address
	if placed.isHead() {
		placed.cluster().address = launched.Address
	}
	c.beginAttempt(placed.group, placed.record(), fact.Time)
	attempt := &gangAttempt{}
	for _, p := range placed.parts {
		attempt.parts = append(attempt.parts, &pb.Part{Node: p.node.id, Counts: p.counts})
		attempt.needs = append(attempt.needs, p.need)
		attempt.milliCPUs += p.need.MilliCPUs
		c.history.use(p.node, p.need.MilliCPUs, fact.Time)
	}
	placed.group.job.ledger.noteGang(placed.slot, attempt)
	return nil
}

func (c *Core) applyGangEnded(fact *pb.Fact, result *pb.Result) error {
	placed, err := c.findGang(result.GetJob(), result.GetSlot())
	if err != nil {
		return err
	}
	g := placed.group
	delete(g.job.gangs, placed.slot)
	if !placed.isLaunched {
		c.withdraw(g, placed.slot, fact.Time)
		return nil
	}
	g.job.ledger.gangOf(placed.slot, *placed.record()).member = result.Member
	c.noteGangTime(placed, result)
	c.endAttempt(g, result, fact.Time, placed.nodes()...)
	return nil
}
