package core

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// The time left takes each step's other tasks to be like those that have ended, and the nodes to stay as they are.
// Where there is reason to doubt that, there is no estimate. Times here are in seconds, and room is in CPUs.

// These say why there is none. Users read them.
const (
	doubtNotRunning = "nothing is running"
	doubtOtherJobs  = "a job waits for another"
	doubtNoSuccess  = "some tasks are of unknown length"
	doubtLongTasks  = "some tasks take longer than any so far"
	doubtNoNode     = "some tasks fit on no node"
	doubtNodesEnd   = "the nodes end first"
	doubtTooVaried  = "there are too many kinds of task"
	doubtTooEarly   = "it is too early to tell"
)

const (
	// mostNodeVisits bounds the work of one forecast.
	mostNodeVisits = 200_000
	// Tasks under shortTask go by their rate, as the time between them counts, and the server sees few of them run.
	shortTask = 1.0
	// A task is overdue once it has run for overdueFactor times the longest so far, and overdueSlack more.
	overdueFactor = 1.25
	overdueSlack  = 2.0
	// mostSecondsLeft keeps an estimate within a time.Duration.
	mostSecondsLeft = 1e9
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

// A forecaster works out one forecast.
type forecaster struct {
	*Core
	nodeVisits int
}

func (f *forecaster) mayVisitNodes() bool {
	f.nodeVisits += max(1, len(f.liveNodes))
	return f.nodeVisits <= mostNodeVisits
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

// plan is what is left of a job.
type plan struct {
	*job
	steps map[*group]*remainder
	// work and room are the sums over the steps.
	work, room float64
}

func (f *forecaster) planOf(j *job) (_ *plan, doubt string) {
	switch {
	case !f.runs(j) || f.isOnHold() || f.isStopping():
		return nil, doubtNotRunning
	case f.awaitsOtherJobs(j):
		return nil, doubtOtherJobs
	case j.cluster != nil || j.times == nil:
		return nil, doubtNoSuccess
	}
	p := &plan{job: j, steps: map[*group]*remainder{}}
	for _, g := range j.groups {
		if g.tasks.areFinished() {
			continue
		}
		r, doubt := f.remainderOf(g)
		if doubt != "" {
			return nil, doubt
		}
		p.steps[g] = r
		p.work += r.work()
		p.room += r.room
	}
	return p, ""
}

// awaitsSteps reports whether tasks wait for other steps, and none for room.
func (p *plan) awaitsSteps() bool {
	awaitsRoom := slices.ContainsFunc(p.queues, func(q *jobQueue) bool { return q.Ready > 0 })
	return len(p.steps) > 1 && p.tasks.unfinished() > int64(p.held) && !awaitsRoom
}

// leastTimeWith is what the order of the steps and the limits on them allow, however the room is shared.
func (p *plan) leastTimeWith(room float64) (least float64) {
	ends := map[*group]float64{}
	var endOf func(*group) float64
	endOf = func(g *group) float64 {
		r := p.steps[g]
		if end, isKnown := ends[g]; isKnown || r == nil {
			return end
		}
		var start, lastItem float64
		for _, earlier := range g.after {
			start = max(start, endOf(earlier))
		}
		for _, name := range g.spec.AfterAny {
			span, _ := p.layout.Find(name)
			start = max(start, endOf(p.groupOf(span.Start)))
		}
		for _, l := range g.inLinks {
			if p.steps[l.earlier] != nil {
				lastItem = max(lastItem, endOf(l.earlier)+r.each)
			}
		}
		ends[g] = max(start+r.timeWith(room), lastItem)
		return ends[g]
	}
	var taskTime float64
	for _, g := range p.groups {
		if r := p.steps[g]; r != nil {
			least = max(least, endOf(g))
			taskTime += r.work() / r.cpus
		}
	}
	return max(least, taskTime/float64(headroom(p.spec.MaxRunning, 0)))
}

// timeFor is how long some jobs take with the room that they have. Later steps may also use what is idle.
func timeFor(plans []*plan, idle float64) (seconds float64, doubt string) {
	var work, room float64
	for _, p := range plans {
		work += p.work
		room += p.room
	}
	if room == 0 {
		if slices.ContainsFunc(plans, func(p *plan) bool { return p.held > 0 }) {
			return 0, doubtTooEarly
		}
		return 0, doubtNotRunning
	}
	if slices.ContainsFunc(plans, (*plan).awaitsSteps) {
		room += idle
	}
	seconds = work / room
	for _, p := range plans {
		seconds = max(seconds, p.leastTimeWith(room))
	}
	return seconds, ""
}

// supply returns the CPUs that no task has, and how long the nodes last. With a pool, they may last for ever.
func (c *Core) supply() (idle, seconds float64) {
	for _, n := range c.liveNodes {
		used, tasks := n.used()
		hasNoQueue := tasks >= n.held.count()+len(n.parts)
		if c.isOpen(n) && hasNoQueue {
			idle += units.FromMilli(n.offer.MilliCPUs - used.MilliCPUs)
		}
		seconds = max(seconds, n.snapshot.TimeLeft(c.present()).Seconds())
	}
	if len(c.usablePools()) > 0 {
		seconds = math.Inf(1)
	}
	return idle, seconds
}

// Forecast has the rate and the time left of all work, and of each job that is under way. It leaves out the jobs
// that stay up until they are stopped.
func (c *Core) Forecast() *pb.Forecast {
	forecast := &pb.Forecast{All: &pb.Estimate{}, Jobs: map[uint32]*pb.Estimate{}}
	if !c.isServing || c.tasks.areFinished() {
		return forecast
	}
	f, all := &forecaster{Core: c}, forecast.All
	all.Rate = c.rate.perSecond(c.present())
	var plans []*plan
	for _, j := range c.jobs {
		if j.tasks.areFinished() || j.isService() {
			continue
		}
		p, doubt := f.planOf(j)
		all.Doubt = cmp.Or(all.Doubt, doubt)
		if p != nil {
			plans = append(plans, p)
		}
		if p != nil || j.rate != nil {
			forecast.Jobs[j.id] = &pb.Estimate{Rate: j.rate.perSecond(c.present()), Doubt: doubt}
		}
	}
	if len(plans) > 0 {
		c.addTimesLeft(forecast, plans)
	}
	return forecast
}

func (c *Core) addTimesLeft(forecast *pb.Forecast, plans []*plan) {
	idle, nodesLast := c.supply()
	fill := func(estimate *pb.Estimate, seconds float64, doubt string) {
		switch {
		case doubt != "":
			estimate.Doubt = doubt
		case seconds > nodesLast:
			estimate.Doubt = doubtNodesEnd
			forecast.NodesEndFirst = true
		default:
			estimate.TimeLeft = int64(min(seconds+1, mostSecondsLeft)) * int64(time.Second)
		}
	}
	longest := math.Inf(1)
	if forecast.All.Doubt == "" {
		seconds, doubt := timeFor(plans, idle)
		fill(forecast.All, seconds, doubt)
		// A job gets the room of those that end before it, so none takes longer than all together.
		longest = cmp.Or(seconds, longest)
	}
	for _, p := range plans {
		seconds, doubt := timeFor([]*plan{p}, idle)
		fill(forecast.Jobs[p.id], min(seconds, longest), doubt)
	}
}
