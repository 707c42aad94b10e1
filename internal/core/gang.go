package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A gang's way over its nodes: all parts are assigned at once, and book their room. When all are ready it is
// launched. When its outcome is clear all are stopped, and when all have left it has ended.

// A placedGang is a gang from its assignment to its end.
type placedGang struct {
	taskKey
	group    *group
	parts    []*part
	launched bool
	// address is set in a cluster.
	address string
	// These count parts: that are not ready, that have members yet to succeed, and that have not left.
	unready, unsuccessful, present int
	// lastSuccess is the latest that a part has reported.
	lastSuccess int64
	// failure is the one that counts so far.
	failure *pb.Result
	// broken is set when a part has left too early for the gang to succeed.
	broken bool
	// warned gangs have been asked to save their work, and wait again however they end.
	warned           bool
	cpuTime, peakKiB int64

	// note is for the details of its success.
	note string
	// stopped is set once this server has told the parts to stop.
	stopped bool
}

// A part is the members of a gang on one node.
type part struct {
	gang     *placedGang
	node     *node
	counts   []uint32
	need     resource.Amount
	endpoint *pb.Endpoint
	// owed is set until its members that are no services have succeeded.
	owed bool
	// staged is set once its outputs have arrived.
	staged         bool
	stagingFailure *pb.Result
}

// A gangAttempt is what the ledger keeps of an attempt beside its record.
type gangAttempt struct {
	parts     []*pb.Part
	member    uint32
	milliCPUs int64
}

func (p *placedGang) spec() *pb.Gang { return p.group.spec.Template.Gang }

func (p *placedGang) record() *record { return p.group.job.ledger.at(p.slot) }

func (p *placedGang) nodes() (nodes []*node) {
	for _, part := range p.parts {
		nodes = append(nodes, part.node)
	}
	return nodes
}

// shape returns the part's members as placement sees them.
func (p *part) shape() (*gang.Shape, []uint32) {
	if p.gang.group.job.cluster != nil {
		return sized(p.need), []uint32{1}
	}
	return p.gang.group.class.gang, p.counts
}

func (n *node) partsInOrder() []*part {
	return slices.SortedFunc(maps.Values(n.parts), func(a, b *part) int { return a.gang.compare(b.gang.taskKey) })
}

func (c *Core) placed(job, slot uint32) (*placedGang, error) {
	j, err := numbered(c.jobs, "job", job)
	if err == nil && j.gangs[slot] == nil {
		err = fmt.Errorf("slot %d of job %d is no gang on its nodes", slot, job)
	}
	if err != nil {
		return nil, err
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
	if !isGang || len(assigned.Parts) == 0 || j.groupOf(slot).unplaced.Remove(ranges.One(slot)) == 0 {
		return fmt.Errorf("slot %d of job %d is no gang that waits", slot, j.id)
	}
	g := j.groupOf(slot)
	placed := &placedGang{taskKey: taskKey{j.id, slot}, group: g, unready: len(assigned.Parts), present: len(assigned.Parts)}
	for _, given := range assigned.Parts {
		n, err := numbered(c.nodes, "node", given.Node)
		if err != nil || n.gone != "" || len(given.Counts) != len(g.class.gang.Sizes) {
			return fmt.Errorf("slot %d of job %d cannot have that part on node %d", slot, j.id, given.Node)
		}
		p := &part{gang: placed, node: n, counts: given.Counts, need: g.class.gang.Need(given.Counts)}
		if given.Need != nil {
			p.need = resource.From(given.Need)
		}
		for role, count := range p.counts {
			p.owed = p.owed || count > 0 && !placed.spec().Roles[role].Service
		}
		// mpiexec, in the first part, speaks for all ranks.
		if p.owed = p.owed && (!placed.spec().Mpi || len(placed.parts) == 0); p.owed {
			placed.unsuccessful++
		}
		worked := n.working()
		n.parts[placed.taskKey], placed.parts = p, append(placed.parts, p)
		n.noteActivity(worked, fact.Time)
		c.history.use(n, p.need.MilliCPUs, fact.Time)
	}
	if j.gangs == nil {
		j.gangs = map[uint32]*placedGang{}
	}
	j.gangs[slot], g.held, j.held = placed, g.held+1, j.held+1
	placed.record().set(waiting)
	placed.record().node = assigned.Parts[0].Node
	return nil
}

func (c *Core) applyPartReport(n *node, report *pb.PartReport, when int64) error {
	p := n.parts[taskKey{report.Job, report.Slot}]
	if p == nil {
		return fmt.Errorf("node %d has no part of slot %d of job %d", n.id, report.Slot, report.Job)
	}
	placed := p.gang
	p.noteStaging(report)
	placed.note = cmp.Or(placed.note, report.Note)
	if report.Ready != nil && p.endpoint == nil {
		p.endpoint, placed.unready = report.Ready, placed.unready-1
	}
	if report.Succeeded != 0 && p.owed {
		p.owed, placed.unsuccessful, placed.lastSuccess = false, placed.unsuccessful-1, max(placed.lastSuccess, report.Succeeded)
	}
	if report.Failure != nil && (placed.failure == nil || moreTelling(report.Failure, placed.failure)) {
		placed.failure = report.Failure
	}
	if cl := placed.group.job.cluster; report.Notice != nil && cl != nil && placed.slot == 0 {
		if cl.notice, c.lookAtAll = report.Notice, true; cl.readyAt == 0 && cl.notice.Ready {
			cl.readyAt = when
		}
	}
	if placed.warned = placed.warned || report.Warned; report.Left {
		placed.present, placed.broken = placed.present-1, placed.broken || p.owed || !placed.launched
		placed.cpuTime, placed.peakKiB = placed.cpuTime+report.CpuTime, max(placed.peakKiB, report.PeakMemoryKib)
		n.letGo(placed.taskKey, when)
		c.history.use(n, -p.need.MilliCPUs, when)
	}
	return nil
}

func endOf(result *pb.Result) int64 { return result.Started + result.Duration }

// moreTelling reports whether a is the cause and b its effect. Members fail when a peer vanishes, often before the
// server hears that its node has.
func moreTelling(a, b *pb.Result) bool {
	if interrupted(a.Outcome) != interrupted(b.Outcome) {
		return interrupted(a.Outcome)
	}
	return !interrupted(a.Outcome) && endOf(a) < endOf(b)
}

func (c *Core) applyGangLaunched(fact *pb.Fact, launched *pb.GangLaunched) error {
	placed, err := c.placed(launched.Job, launched.Slot)
	if err != nil {
		return err
	}
	placed.launched, placed.address = true, launched.Address
	if cl := placed.group.job.cluster; cl != nil && placed.slot == 0 {
		cl.address = launched.Address
	}
	c.beginAttempt(placed.group, placed.record(), fact.Time)
	attempt := &gangAttempt{}
	for _, p := range placed.parts {
		attempt.parts = append(attempt.parts, &pb.Part{Node: p.node.id, Counts: p.counts})
		attempt.milliCPUs += p.need.MilliCPUs
	}
	placed.group.job.ledger.noteGang(placed.slot, attempt)
	return nil
}

func (c *Core) applyGangEnded(fact *pb.Fact, result *pb.Result) error {
	placed, err := c.placed(result.GetJob(), result.GetSlot())
	if err != nil {
		return err
	}
	g, r := placed.group, placed.record()
	if delete(g.job.gangs, placed.slot); !placed.launched {
		c.withdraw(g, placed.slot, r, fact.Time)
		return nil
	}
	g.job.ledger.gangOf(placed.slot, *r).member = result.Member
	c.endAttempt(g, r, result, fact.Time, placed.nodes()...)
	return nil
}

// gangsAmong returns those of the slots that are gangs on their nodes.
func (j *job) gangsAmong(slots ranges.Set) []*placedGang {
	var gangs []*placedGang
	for slot, placed := range j.gangs {
		if slots.Contains(slot) {
			gangs = append(gangs, placed)
		}
	}
	slices.SortFunc(gangs, func(a, b *placedGang) int { return cmp.Compare(a.slot, b.slot) })
	return gangs
}
