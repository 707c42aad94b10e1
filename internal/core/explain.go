package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// mostReasons bounds each list in an explanation.
const mostReasons = 8

// A reasonList holds each reason once, and no empty one. One too many becomes a last line that says so.
type reasonList []string

func (l *reasonList) add(reasons ...string) {
	for _, reason := range reasons {
		if reason == "" || l.isFull() || slices.Contains(*l, reason) {
			continue
		}
		if len(*l) == mostReasons {
			reason = "there is more, which is left out"
		}
		*l = append(*l, reason)
	}
}

// addError takes nil.
func (l *reasonList) addError(err error) {
	if err != nil {
		l.add(err.Error())
	}
}

func (l *reasonList) isFull() bool { return len(*l) > mostReasons }

// Explain says why the target's tasks wait, and how they failed. The failures lack their standard error.
func (c *Core) Explain(t Target) *pb.Explanation {
	j := t.job
	explanation := &pb.Explanation{Job: j.view(), Failures: c.failures(t)}
	var reasons reasonList
	if !c.runs(j) && t.State() == waiting || !c.isServing && t.State() == running {
		reasons.add("no server is running this job: `muster up` continues it")
	}
	if j.replacedBy != 0 {
		reasons.add(fmt.Sprintf("it has been edited, and job %d has taken its place", j.replacedBy))
	}
	if t.isOneTask() {
		explanation.Task = c.task(j, t.span.Start)
		reasons.add(c.whyQueued(j, t.span.Start))
		if explanation.Task.State == cancelled {
			if cause := j.groupOf(t.span.Start).stoppedBy(t.span.Start); cause != "" {
				reasons.add(fmt.Sprintf("its item has stopped at task %s", cause))
			}
		}
		if source := j.sourceOf(t.span.Start); source.job != j.id {
			reasons.add(fmt.Sprintf("it ran in job %d, before an edit", source.job))
		}
	}
	if !j.tasks.areFinished() {
		reasons.add(c.holdReason)
	}
	reasons.add(j.overrunWarning(), j.hookWarning())
	if j.cluster != nil && t.isWholeJob() {
		reasons.add(c.clusterProgress(j.cluster))
	}
	explained := map[*class]bool{}
	for g, span := range j.byGroup(t.slots()) {
		if !reasons.isFull() && len(g.unplaced.Within(span)) > 0 {
			reasons.add(c.whyWaiting(g, span, explained)...)
			reasons.add(g.whyBlocked(span))
			reasons.add(c.whenItsTurnComes(g, span))
		}
	}
	if !t.isOneTask() && j.cluster == nil {
		addCancelReasons(&reasons, t)
	}
	explanation.Reasons = reasons
	return explanation
}

// whyQueued returns "" for a task that is not.
func (c *Core) whyQueued(j *job, slot uint32) string {
	switch r := j.ledger.peek(slot); {
	case r.phase != phaseQueued:
		return ""
	case j.gangs[slot] != nil:
		return "it has its nodes, and starts when all of them are ready"
	default:
		return fmt.Sprintf("it is queued on node %s, and starts when a task there ends", c.nodes[r.node-1].name())
	}
}

func (c *Core) clusterProgress(cl *cluster) string {
	switch {
	case cl.isOver():
		return "the cluster is over: " + c.whyOver(cl)
	case cl.job.started == 0:
		return ""
	}
	return cl.progress(cl.wantedWorkers().Len())
}

func addCancelReasons(reasons *reasonList, t Target) {
	for g, span := range t.job.byGroup(t.slots()) {
		for _, c := range g.cancellations {
			for slot := range c.slots.Within(span).All() {
				if t.job.phaseOf(slot) == phaseCancelled {
					reasons.add("cancelled tasks: " + c.reason)
					break
				}
			}
		}
	}
}

func (g *group) about(reason string) string {
	if g.spec.Name == "" {
		return reason
	}
	return fmt.Sprintf("task %s: %s", g.spec.Name, reason)
}

// whyWaiting says nothing of the room for a class that has been explained.
func (c *Core) whyWaiting(g *group, span ranges.Span, explained map[*class]bool) []string {
	if reason := c.whyAwaitingEnd(g); reason != "" {
		return []string{reason}
	}
	demands := g.demandsWithin(span)
	if reason := g.whyNotReady(); reason != "" && len(demands) > 0 {
		return []string{reason}
	}
	var reasons reasonList
	for _, d := range demands {
		if !explained[d.class] && !reasons.isFull() {
			explained[d.class] = true
			reasons.add(c.whyNotPlaced(d)...)
		}
	}
	return reasons
}

func (c *Core) whyNotPlaced(d *demand) []string {
	switch err := c.checkFit(d.class); {
	case err != nil && d.class.Spans():
		return []string{d.group.about(err.Error()), c.drainedFor(d.class)}
	case err != nil:
		return []string{d.group.about(err.Error())}
	}
	reasons := append(c.whyNoRoom(d), c.drainedFor(d.class))
	for _, pool := range c.poolsFor(d.class) {
		reasons = append(reasons, c.poolProgress(pool)...)
	}
	return append(reasons, c.whyNotBought(d.class)...)
}

// drainedFor names a drained node that would admit the class, or returns "".
func (c *Core) drainedFor(class *class) string {
	for _, n := range c.liveNodes {
		if n.isDrained() && c.admits(n, class) {
			return n.drainWarning()
		}
	}
	return ""
}

// whyNotReady returns "" for tasks that wait for nothing but room.
func (g *group) whyNotReady() string {
	j := g.job
	for _, earlier := range j.after {
		if earlier.state() != succeeded {
			return fmt.Sprintf("it waits for job %d to succeed", earlier.id)
		}
	}
	for _, earlier := range g.after {
		if earlier.tasks.state() != succeeded {
			return g.about(fmt.Sprintf("it waits for task %s to succeed", earlier.spec.Name))
		}
	}
	if j.headroom() == 0 || g.limit() == 0 {
		return g.about(fmt.Sprintf("it is at its --max-running limit of %d", cmp.Or(g.spec.MaxRunning, j.spec.MaxRunning)))
	}
	if cl := j.cluster; cl != nil && g == cl.workers() && cl.notice == nil {
		return g.about("it waits for the head to start")
	}
	return ""
}

func (c *Core) poolProgress(pool *pool) (reasons []string) {
	for _, p := range c.currentPilots() {
		if p.pool == pool && !p.hasHadNodes() {
			reasons = append(reasons, p.progress())
		}
	}
	if pool.isFailing() {
		reasons = append(reasons, pool.failureWarning())
	}
	switch {
	case pool.Spec.Paused:
		return append(reasons, pool.pausedWarning())
	case pool.limitRefusal != "":
		return append(reasons, pool.limitWarning())
	case pool.RetryAt > c.now:
		wait := units.FormatTime(time.Duration(pool.RetryAt - c.now))
		return append(reasons,
			fmt.Sprintf("pool %s tries again in %s, or at once after `muster pool resume %[1]s`", pool.name(), wait))
	case len(reasons) == 0 && c.supplyView().OpenPilots(&pool.Pool) >= int(pool.Spec.MaxPilots):
		return []string{fmt.Sprintf("pool %s is at its --max-pilots of %d", pool.name(), pool.Spec.MaxPilots)}
	}
	return reasons
}

func (p *pilot) progress() string {
	progress := fmt.Sprintf("pool %s: pilot %d (%s job %s) is %s",
		p.request.Pool, p.id, p.request.System, cmp.Or(p.batchID, "?"), p.stateName())
	if p.note != "" {
		progress += ": " + p.note
	}
	return progress
}
