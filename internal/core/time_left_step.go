package core

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// This file has one step's part in the time left.

const (
	// Tasks under shortTask go by their rate, as the time between them counts, and the server sees few of them run.
	shortTask = 1.0
	// A task is overdue once it has run for overdueFactor times the longest so far, and overdueSlack more.
	overdueFactor = 1.25
	overdueSlack  = 2.0
)

func inSeconds(nanoseconds int64) float64 { return time.Duration(max(0, nanoseconds)).Seconds() }

// effort sums up the attempts of a group that have run to their own end, well or badly.
type effort struct {
	// tasks counts those that were their task's last.
	tasks                     int64
	seconds, longest, cpuTime float64
}

func (g *group) noteEffort(result *pb.Result, milliCPUs int64) {
	e := &g.effort
	if isInterruption(result.Outcome) || result.Outcome == pb.Outcome_OUTCOME_CANCELLED {
		return
	}
	// No task takes no time, which keeps the means from dividing by 0.
	seconds := inSeconds(max(1, result.Duration))
	e.seconds += seconds
	e.cpuTime += seconds * units.FromMilli(max(1, milliCPUs))
	e.longest = max(e.longest, seconds)
	if result.Next != waiting {
		e.tasks++
	}
}

// noteGangTime takes the result of one that was launched.
func (c *Core) noteGangTime(placed *placedGang, result *pb.Result) {
	first, r := placed.parts[0].node, placed.record()
	milliCPUs := placed.group.job.ledger.gangOf(placed.slot, *r).milliCPUs
	c.history.use(first, -milliCPUs, c.bookedUntil(r, result, first))
	placed.group.noteEffort(result, milliCPUs)
}

// remainder is what is left of a group.
type remainder struct {
	*group
	// waiting tasks have no room yet. each is how long one takes, with its retries, and cpus is what it books.
	waiting    int64
	each, cpus float64
	// rests has how much longer each running task takes, least first. leaving is the longest on a draining node.
	rests   []float64
	leaving float64
	// room is what the group has at work, and mostAtOnce is how many of its tasks the nodes and its limits allow.
	room       float64
	mostAtOnce int
}

// work is in CPU-seconds.
func (r *remainder) work() float64 {
	seconds := float64(r.waiting) * r.each
	for _, rest := range r.rests {
		seconds += rest
	}
	return seconds * r.cpus
}

// timeWith is how long the group takes if it has all that room to itself: each place takes the next task in turn.
func (r *remainder) timeWith(room float64) float64 {
	places := max(1, len(r.rests), min(r.mostAtOnce, int(math.Ceil(room/r.cpus-1e-6))))
	freeAt := func(place int) float64 {
		if i := place - (places - len(r.rests)); i >= 0 {
			return r.rests[i]
		}
		return 0
	}
	rounds, further := r.waiting/int64(places), int(r.waiting%int64(places))
	end := freeAt(places-1) + float64(rounds)*r.each
	if further > 0 {
		end = max(end, freeAt(further-1)+float64(rounds+1)*r.each)
	}
	return max(end, r.leaving)
}

// eachRunning visits the group's tasks that run or are about to, with the first node of each.
func (c *Core) eachRunning(g *group, visit func(age float64, n *node)) {
	j, now := g.job, c.present()
	for _, placed := range j.gangs {
		if placed.group == g {
			visit(inSeconds(now-cmp.Or(placed.record().started, now)), placed.parts[0].node)
		}
	}
	for _, n := range c.liveNodes {
		held := n.held.byJob[j.id]
		if held == nil {
			continue
		}
		used, unseen := n.used()
		free := n.offer.Plus(-1, used)
		for slot := range held.slots.Within(g.span).All() {
			r := j.ledger.peek(slot)
			if r.phase == phaseRunning {
				unseen--
				visit(inSeconds(now-cmp.Or(r.started, now)), n)
			} else if need := g.classOf(&r).Need; free.Fits(need) > 0 {
				free = free.Plus(-1, need)
				visit(0, n)
			} else if unseen == 0 {
				// Thousands may be queued behind the running ones.
				break
			}
		}
	}
}

// hasLongTasks reports whether those that have ended say little about the others. Short tasks end first.
func (c *Core) hasLongTasks(g *group) bool {
	var longer int64
	var oldest float64
	c.eachRunning(g, func(age float64, _ *node) {
		oldest = max(oldest, age)
		if age >= g.effort.longest {
			longer++
		}
	})
	return 3*longer > g.effort.tasks || oldest > overdueFactor*g.effort.longest+overdueSlack
}

// restAfter is how much longer a task is expected to run.
func (g *group) restAfter(age float64) float64 {
	usual := min(g.times.longest().Seconds(), g.effort.longest)
	if age < usual {
		return max(g.times.typical().Seconds()-age, (usual-age)/2)
	}
	return math.Abs(g.effort.longest-age) / 2
}

// placesFor is how many of the group's waiting tasks the nodes would hold if they were empty.
func (f *forecaster) placesFor(g *group) (most int, doubt string) {
	demands := g.waitingDemands()
	if len(demands) == 0 {
		return g.held, ""
	}
	for _, d := range demands {
		if !f.mayVisitNodes() {
			return 0, doubtTooVaried
		}
		places := 0
		if d.class.Spans() && f.checkFit(d.class) == nil {
			places = f.totalOffer.Fits(d.class.WholeNeed())
		}
		for _, n := range f.liveNodes {
			if !d.class.Spans() && f.isOpen(n) && f.suits(n, d.class) {
				places += d.class.Capacity(n.offer)
			}
		}
		if places == 0 {
			return 0, doubtNoNode
		}
		most = max(most, places)
	}
	return most, ""
}

func (f *forecaster) remainderOf(g *group) (_ *remainder, doubt string) {
	if g.times == nil {
		return nil, doubtNoSuccess
	}
	places, doubt := f.placesFor(g)
	switch {
	case doubt != "":
		return nil, doubt
	case !f.mayVisitNodes():
		return nil, doubtTooVaried
	case f.hasLongTasks(g):
		return nil, doubtLongTasks
	}
	r := &remainder{group: g, cpus: g.effort.cpuTime / g.effort.seconds}
	r.mostAtOnce = min(places, headroom(g.spec.MaxRunning, 0), headroom(g.job.spec.MaxRunning, 0))
	// Running tasks count in the mean, or those that fail at once would weigh too much.
	seconds, tasks := g.effort.seconds, float64(g.effort.tasks)
	f.eachRunning(g, func(age float64, n *node) {
		rest := g.restAfter(age)
		seconds += age + rest
		tasks++
		if f.isOpen(n) {
			r.rests = append(r.rests, rest)
		} else {
			r.leaving = max(r.leaving, rest)
		}
	})
	slices.Sort(r.rests)
	r.each = seconds / tasks
	r.waiting = min(g.tasks[waiting], g.tasks.unfinished()-(int64(tasks)-g.effort.tasks))
	r.room = r.cpus * float64(len(r.rests))
	if r.each < shortTask && g.held > 0 {
		r.room = r.cpus * r.each * g.rate.perSecond(f.present())
	}
	return r, ""
}
