package core

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const kibPerGiB = 1 << 20

// An outage is the time from one server's last fact to the next server's first.
type outage struct{ from, to int64 }

func inHours(nanoseconds int64) float64 { return time.Duration(max(0, nanoseconds)).Hours() }

func addHours(sum *pb.Hours, amount resource.Amount, nanoseconds int64) {
	hours := inHours(nanoseconds)
	sum.Cores += units.FromMilli(amount.MilliCPUs) * hours
	sum.Gpus += units.FromMilli(amount.MilliGPUs) * hours
	sum.MemoryGib += float64(amount.MemoryMiB) / 1024 * hours
}

// A tally adds up usage.
type tally struct {
	*Core
	pools map[string]*pb.UsageRow
	// until is the present, or the newest fact if there is no server.
	until int64
	// Only what was held between these counts.
	heldFrom, heldUntil int64
}

// Usage sums up the jobs of those names, or all. Named jobs get what their pools held while they were under way.
func (c *Core) Usage(names []string) (*pb.Usage, error) {
	t := tally{Core: c, pools: map[string]*pb.UsageRow{}, until: c.history.now, heldUntil: math.MaxInt64}
	if c.isServing {
		t.until = max(t.until, c.now)
	}
	usage := &pb.Usage{}
	jobs := c.keptJobs()
	if len(names) == 0 {
		usage.Forgotten = uint32(len(c.jobs) - len(jobs))
	} else {
		var err error
		if jobs, err = c.findJobs(names); err != nil {
			return nil, err
		}
		t.heldFrom, t.heldUntil = jobs[0].submitted, 0
		for _, j := range jobs {
			t.heldUntil = max(t.heldUntil, cmp.Or(j.finished, t.until))
		}
	}
	for _, j := range jobs {
		usage.Jobs = append(usage.Jobs, t.addJob(j))
		if j.replacedBy == 0 || len(jobs) == 1 {
			usage.Advice = append(usage.Advice, c.adviceFor(j)...)
		}
	}
	booked := slices.Sorted(maps.Keys(t.pools))
	t.addHeld()
	if len(names) == 0 {
		booked = slices.Sorted(maps.Keys(t.pools))
	}
	for _, name := range booked {
		usage.Pools = append(usage.Pools, t.pools[name])
	}
	return usage, nil
}

// findJobs returns each once, oldest first.
func (c *Core) findJobs(names []string) (jobs []*job, _ error) {
	for _, name := range names {
		j, err := c.findJob(name)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, j)
		if j.spec.Name == name {
			jobs = append(jobs, c.lineage(j)...)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(jobs), nil
}

func (t *tally) pool(name string) *pb.UsageRow {
	if t.pools[name] == nil {
		t.pools[name] = &pb.UsageRow{Name: name, Held: &pb.Hours{}, Booked: &pb.Hours{}, Used: &pb.Hours{}}
	}
	return t.pools[name]
}

// addJob counts what the job itself has run. An attempt that it has taken over has no start, and is passed over.
func (t *tally) addJob(j *job) *pb.UsageRow {
	row := &pb.UsageRow{Job: j.id, Name: j.spec.Name, Booked: &pb.Hours{}, Used: &pb.Hours{}}
	for slot, r := range j.ledger.attempts {
		n := t.nodes[r.node-1]
		pool := t.pool(n.poolName())
		countAttempt(row, r)
		countAttempt(pool, r)
		duration := t.durationOf(r, n)
		kept := j.ledger.gangOf(slot, *r)
		if kept == nil {
			need := j.groupOf(slot).classOf(r).Need
			addShare(row, r, duration, need, 1, 1)
			addShare(pool, r, duration, need, 1, 1)
			continue
		}
		for i, p := range kept.parts {
			members := 0
			for _, count := range p.Counts {
				members += int(count)
			}
			share := float64(kept.needs[i].MilliCPUs) / float64(max(1, kept.milliCPUs))
			addShare(row, r, duration, kept.needs[i], share, members)
			addShare(t.pool(t.nodes[p.Node-1].poolName()), r, duration, kept.needs[i], share, members)
		}
	}
	return row
}

func countAttempt(row *pb.UsageRow, r *record) {
	row.Attempts++
	if !r.hasResult() {
		row.Running++
	}
}

// addShare adds an attempt's part on one node. A gang has one CPU time, and the peak of its largest member.
func addShare(row *pb.UsageRow, r *record, duration int64, need resource.Amount, cpuShare float64, members int) {
	addHours(row.Booked, need, duration)
	row.Used.Cores += cpuShare * inHours(r.cpuTime)
	row.Used.MemoryGib += float64(members) * float64(r.peakKiB) / kibPerGiB * inHours(duration)
}

func (t *tally) durationOf(r *record, n *node) int64 {
	switch {
	case !r.hasResult():
		return t.endOf(n) - r.started
	case r.ending() == pb.Outcome_OUTCOME_LOST:
		return min(r.duration, t.endOf(n)-r.started)
	}
	return r.duration
}

// endOf is when a node was last of use, which for one that was lost with its server is long before it was given up.
func (t *tally) endOf(n *node) int64 {
	if !n.isGone() {
		return min(t.until, cmp.Or(n.ends, t.until))
	}
	return min(t.beforeOutage(max(n.joined, n.heard), n.left), cmp.Or(n.ends, n.left))
}

// beforeOutage moves an end that a later server has recorded back to the last fact of the server that saw it alive.
func (t *tally) beforeOutage(alive, end int64) int64 {
	byEnd := func(o outage, when int64) int { return cmp.Compare(o.to, when) }
	i, _ := slices.BinarySearchFunc(t.outages, alive+1, byEnd)
	if i < len(t.outages) && t.outages[i].to <= end {
		return max(alive, t.outages[i].from)
	}
	return end
}

func (t *tally) hold(pool string, amount resource.Amount, from, until int64) {
	addHours(t.pool(pool).Held, amount, min(until, t.heldUntil)-max(from, t.heldFrom))
}

func (t *tally) addHeld() {
	for _, n := range t.nodes {
		if n.pool() == nil {
			t.hold("", n.offer, n.joined, t.endOf(n))
		}
	}
	for _, p := range t.pilots {
		if !p.isAdopted() && p.started != 0 {
			t.addPilot(p)
		}
	}
}

// addPilot counts all of a pool's pilot from its start to its end, as its batch system does.
func (t *tally) addPilot(p *pilot) {
	alive := p.started
	var offers resource.Amount
	// An agent that was given up and has come back is two nodes.
	agents := map[string]bool{}
	for _, n := range p.nodes {
		alive = max(alive, n.joined, n.heard)
		if !agents[n.agent] {
			agents[n.agent] = true
			offers = offers.Plus(1, n.offer)
		}
	}
	offers = offers.Plus(max(0, int(p.request.Nodes)-len(agents)), p.shape.Known())
	end := t.until
	if p.hasEnded() {
		end = t.beforeOutage(alive, p.ended)
	}
	t.hold(p.request.Pool, offers, p.started, end)
}
