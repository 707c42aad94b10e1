package core

import (
	"time"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// paceWindow is about how many of a node's latest tasks make its pace.
const paceWindow = 16

// A load counts the tasks of one class, or of one alternative, on one node.
type load struct {
	class           *sched.Class
	queued, running int
	// moved is as in sched.Load.
	moved int64
	// So many of them have ended and left their room, as the node's last report has it. Their results are yet to come.
	vacatedQueued, vacatedRunning int
}

// loadOf returns nil for a class that has no task on the node.
func (n *node) loadOf(class *sched.Class) *load {
	for _, l := range n.loads {
		if l.class == class {
			return l
		}
	}
	return nil
}

func (c *Core) addLoad(n *node, d *demand, class *sched.Class, queued, running int) {
	l := n.loadOf(class)
	if l == nil {
		l = &load{class: class}
		n.loads = append(n.loads, l)
	}
	if l.moved == 0 || running != 0 {
		l.moved = max(1, c.now)
	}
	l.queued += queued
	l.running += running
	d.class.queued += queued
	if queued > 0 {
		c.activate(d.class)
	}
	if l.queued+l.running == 0 {
		n.loads = without(n.loads, l)
	}
}

func (n *node) noteVacated(vacated []*pb.Slots) {
	for _, l := range n.loads {
		l.vacatedQueued, l.vacatedRunning = 0, 0
	}
	for _, slots := range vacated {
		for slot := range ranges.From(slots).All() {
			task := taskKey{slots.Job, slot}
			g := n.held.groupOf(task)
			if g == nil {
				continue
			}
			r := g.job.ledger.at(slot)
			if l := n.loadOf(g.classOf(r)); r.phase == phaseRunning {
				l.vacatedRunning++
			} else {
				l.vacatedQueued++
			}
		}
	}
}

// used leaves out queued tasks.
func (n *node) used() (used resource.Amount, tasks int) {
	for _, l := range n.loads {
		used = used.Plus(l.running, l.class.Need)
		tasks += l.running
	}
	for _, p := range n.parts {
		used = used.Plus(1, p.need)
		tasks++
	}
	return used, tasks
}

// pace is how long a node's tasks have been taking. It says nothing once the job that it was last seen in has finished,
// unless that was one of a series of jobs that have one task each.
type pace struct {
	sched.Pace
	job *job
	// series counts the latest results that were of such jobs.
	series int
}

func (p *pace) add(j *job, duration time.Duration, now int64) {
	continuesSeries := p.series > 0 && j.standing.HasOneTask
	if p.job != j && !continuesSeries {
		p.Pace = p.current()
	}
	p.job = j
	p.series++
	if !j.standing.HasOneTask {
		p.series = 0
	}
	p.IsOfSeries = p.series >= paceWindow
	p.Samples++
	p.Updated = now
	p.Mean += (duration - p.Mean) / time.Duration(min(p.Samples, paceWindow))
}

func (p *pace) current() sched.Pace {
	if p.job == nil || p.job.finished != 0 && !p.IsOfSeries {
		return sched.Pace{}
	}
	return p.Pace
}
