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
	t := tally{Core: c, pools: map[string]*pb.UsageRow{}, until: c.present(), heldUntil: math.MaxInt64}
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

func newUsageRow(job uint32, name string) *pb.UsageRow {
	return &pb.UsageRow{Job: job, Name: name, Booked: &pb.Hours{}, Used: &pb.Hours{}, Measured: &pb.Hours{}}
}

func (t *tally) pool(name string) *pb.UsageRow {
	if t.pools[name] == nil {
		t.pools[name] = newUsageRow(0, name)
		t.pools[name].Held = &pb.Hours{}
	}
	return t.pools[name]
}

// addJob counts what the job itself has run. An attempt that it has taken over has no start, and is passed over.
func (t *tally) addJob(j *job) *pb.UsageRow {
	row := newUsageRow(j.id, j.spec.Name)
	for slot, r := range j.ledger.attempts {
		n := t.nodes[r.node-1]
		pool := t.pool(n.poolName())
		countAttempt(row, r)
		countAttempt(pool, r)
		duration := t.bookedTime(r, t.until)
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
	var measured resource.Amount
	if r.cpuTime > 0 {
		measured.MilliCPUs = need.MilliCPUs
	}
	if r.peakKiB > 0 {
		measured.MemoryMiB = need.MemoryMiB
	}
	addHours(row.Measured, measured, duration)
}

func (t *tally) addHold(pool string, amount resource.Amount, from, until int64) {
	addHours(t.pool(pool).Held, amount, min(until, t.heldUntil)-max(from, t.heldFrom))
}

func (t *tally) addHeld() {
	for _, n := range t.nodes {
		if n.pool() == nil {
			t.addHold("", n.offer, n.joined, t.nodeHeldUntil(n, t.until))
		}
	}
	for _, p := range t.pilots {
		if p.isPaidFor() {
			t.addHold(p.request.Pool, p.heldAmount(), p.started, t.pilotHeldUntil(p, t.until))
		}
	}
}
