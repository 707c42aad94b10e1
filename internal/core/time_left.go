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
	// mostSecondsLeft keeps an estimate within a time.Duration.
	mostSecondsLeft = 1e9
)

// A forecaster works out one forecast.
type forecaster struct {
	*Core
	nodeVisits int
}

func (f *forecaster) mayVisitNodes() bool {
	f.nodeVisits += max(1, len(f.liveNodes))
	return f.nodeVisits <= mostNodeVisits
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
