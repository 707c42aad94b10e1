package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// mostReasons bounds each list in an explanation.
const mostReasons = 8

// Explain says why the target's tasks wait, and how they failed. The failures lack their standard error.
func (c *Core) Explain(t Target) *pb.Explanation {
	j := t.job
	explanation := &pb.Explanation{Job: j.view(), Failures: c.failures(t)}
	var reasons reasonList
	if t.span.Len() == 1 {
		explanation.Task = c.task(j, t.span.Start)
		if r := j.ledger.peek(t.span.Start); r.is(waiting) && j.gangs[t.span.Start] != nil {
			reasons.add("it has its nodes, and starts when all of them are ready")
		} else if r.is(waiting) {
			reasons.add(fmt.Sprintf("it is queued on node %s, and starts when a task there ends", c.nodes[r.node-1].info.GetName()))
		}
	}
	if j.tasks.unfinished() > 0 {
		reasons.add(c.hold)
	}
	reasons.add(j.overrunWarning())
	if cl := j.cluster; cl != nil && t.part == "" && cl.over() {
		reasons.add("the cluster is over: " + cl.reason(c))
	} else if cl != nil && t.part == "" && j.started != 0 {
		reasons.add(fmt.Sprintf("%s reports %d of %s", cl.spec.Framework, cl.notice.GetWorkers(), text.Count(cl.wanted().Len(), "worker")))
	}
	explained := map[*class]bool{}
	for g, part := range j.parts(ranges.Set{t.span}) {
		if len(reasons) < mostReasons && len(g.unplaced.Within(part)) > 0 {
			reasons.add(c.whyWaiting(g, explained)...)
		}
	}
	if !c.runs(j) && t.State() == waiting || !c.serving && t.State() == running {
		reasons = slices.Insert(reasons, 0, "no server is running this job: `muster up` continues it")
	}
	for _, cancellation := range j.cancellations {
		if some := cancellation.slots.Within(t.span); t.span.Len() > 1 && j.cluster == nil && len(some) > 0 && j.stateOf(some[0].Start) == cancelled {
			reasons.add("cancelled tasks: " + j.cancelReason(some[0].Start))
		}
	}
	explanation.Reasons = reasons
	return explanation
}

type reasonList []string

func (l *reasonList) add(reasons ...string) {
	for _, reason := range reasons {
		if reason != "" && len(*l) < mostReasons && !slices.Contains(*l, reason) {
			*l = append(*l, reason)
		}
	}
}

func (g *group) about(reason string) string {
	if g.spec.Name == "" || reason == "" {
		return reason
	}
	return fmt.Sprintf("task %s: %s", g.spec.Name, reason)
}

func (c *Core) whyWaiting(g *group, explained map[*class]bool) []string {
	j := g.job
	for _, earlier := range j.after {
		if earlier.state() != succeeded {
			return []string{fmt.Sprintf("it waits for job %d to succeed", earlier.id)}
		}
	}
	for _, earlier := range g.after {
		if earlier.tasks.state() != succeeded {
			return []string{g.about(fmt.Sprintf("it waits for task %s to succeed", earlier.spec.Name))}
		}
	}
	if j.headroom() == 0 || g.placeable() == 0 {
		return []string{g.about(fmt.Sprintf("it is at its --max-running limit of %d", cmp.Or(g.spec.MaxRunning, j.spec.MaxRunning)))}
	}
	if cl := j.cluster; cl != nil && g == cl.workers() && cl.notice == nil {
		return []string{g.about("it waits for the head to start")}
	}
	if explained[g.class] {
		return nil
	}
	explained[g.class] = true
	if unfit := c.unfit(g.class); unfit != "" {
		return []string{g.about(unfit)}
	}
	reasons := []string{g.about(c.whyNoRoom(g.class))}
	if i := slices.IndexFunc(c.liveNodes, func(n *node) bool { return n.drained != "" && c.admits(n, g.class) }); i >= 0 {
		reasons = append(reasons, c.liveNodes[i].faultWarning())
	}
	for _, pool := range c.poolsFor(g.class) {
		reasons = append(reasons, c.poolProgress(pool)...)
	}
	return reasons
}

func (c *Core) whyNoRoomForGang(class *class) string {
	var names []string
	for _, p := range class.reservation.places {
		names = append(names, p.node.info.GetName())
	}
	if len(names) > 0 {
		return fmt.Sprintf("it needs %s, and holds room on %s while the tasks there end", class.gang, text.Shorten(strings.Join(names, ", "), 200))
	}
	return fmt.Sprintf("it needs %s, and waits until all of that is free at once", class.gang) + c.whoGoesFirst(class)
}

func (c *Core) whoGoesFirst(class *class) string {
	for _, other := range c.active {
		if other.priority > class.priority && other.backlog(1) > 0 {
			return fmt.Sprintf("; tasks of priority %d go first", other.priority)
		}
		if other != class && other.priority == class.priority && other.reservation.places != nil && len(other.line) > 0 {
			return fmt.Sprintf("; room is held for a gang of job %d", other.line[0].job.id)
		}
	}
	return ""
}

func (c *Core) whyNoRoom(class *class) string {
	if class.spans() {
		return c.whyNoRoomForGang(class)
	}
	if cl := class.cluster; cl != nil && !class.isHead() {
		if tooFew := c.tooFewWorkers(class, cl.wanted().Len()); tooFew != "" {
			return tooFew
		}
	}
	suitable, absent := 0, 0
	for _, n := range c.liveNodes {
		if c.suits(n, class) && !n.draining() {
			if suitable++; !n.reconciled {
				absent++
			}
		}
	}
	switch {
	case suitable == 0:
		return fmt.Sprintf("it needs %s, and waits for a node that has that", class.need)
	case absent == suitable:
		return fmt.Sprintf("it needs %s, and the %s that could hold it cannot be reached", class.need, text.Count(suitable, "node"))
	}
	return fmt.Sprintf("it needs %s, and waits for room on %s with other work", class.need, text.Count(suitable, "node")) + c.whoGoesFirst(class)
}

func (c *Core) poolProgress(pool *pool) []string {
	var reasons []string
	name := pool.spec.Name
	for _, p := range c.currentPilots() {
		if p.pool == pool && len(p.nodes) == 0 {
			reason := fmt.Sprintf("pool %s: pilot %d (%s job %s) is %s", name, p.id, p.request.System, cmp.Or(p.batchID, "?"), p.state())
			if p.note != "" {
				reason += ": " + p.note
			}
			reasons = append(reasons, reason)
		}
	}
	if pool.lastError != "" {
		reasons = append(reasons, pool.failure())
	}
	switch _, open := c.countPilots(pool); {
	case pool.spec.Paused:
		reasons = append(reasons, pool.pausedNotice())
	case pool.retryAt() > c.now:
		reasons = append(reasons, fmt.Sprintf("pool %s tries again in %s, or at once after `muster pool resume %s`", name, c.until(pool.retryAt()), name))
	case open >= int(pool.spec.MaxPilots) && len(reasons) == 0:
		reasons = append(reasons, fmt.Sprintf("pool %s is at its --max-pilots of %d", name, pool.spec.MaxPilots))
	}
	return reasons
}

func (p *pool) failure() string {
	return fmt.Sprintf("pool %s: a pilot failed: %s", p.spec.Name, p.lastError)
}

func (p *pool) pausedNotice() string {
	return fmt.Sprintf("pool %s is paused: `muster pool resume %s` lets it submit pilots", p.spec.Name, p.spec.Name)
}

// poolsFor returns the pools whose nodes could hold the class's tasks.
func (c *Core) poolsFor(class *class) []*pool {
	return slices.DeleteFunc(c.poolsInOrder(), func(pool *pool) bool {
		return c.settings.Temporary || pool.shape.lack(class) != "" || !c.offers(pool, pool.shape, class)
	})
}

// unfit says why no node or pool can ever hold the class's tasks, or returns "". The words stay the same for as
// long as the cause does, so that a follower can tell when there is news.
func (c *Core) unfit(class *class) string {
	if class.pool != "" && c.settings.Temporary {
		return "--pool needs the workspace's own server: run `muster up` first"
	}
	if class.pool != "" && c.pools[class.pool] == nil {
		return c.noSuchPool(class.pool).Error()
	}
	if unmet := c.unmet(class); unmet != "" {
		return unmet
	}
	if class.spans() {
		return c.unfitGang(class)
	}
	var lacks reasonList
	best := c.bestNode(class)
	if best != nil && c.suits(best, class) {
		return ""
	}
	if best != nil {
		lacks.add(fmt.Sprintf("on node %s it %s", best.info.GetName(), cmp.Or(best.offer.Lack(class.need), lackOfTime(class))))
	}
	if len(c.poolsFor(class)) > 0 || c.expectsNodes(class) {
		return ""
	}
	if drained := c.allDrained(class); drained != "" {
		return drained
	}
	for _, pool := range c.poolsInOrder() {
		if !c.settings.Temporary && c.offers(pool, pool.shape, class) {
			lacks.add(fmt.Sprintf("in pool %s it %s", pool.spec.Name, pool.shape.lack(class)))
		}
	}
	if len(lacks) > 0 {
		return "no node or pool can hold the task: " + strings.Join(lacks, "; ") + ". Ask for less, or for nodes that have more"
	}
	return c.noNodes()
}

// expectsNodes reports whether an allocation has been adopted whose nodes, of unknown size, have yet to join.
func (c *Core) expectsNodes(class *class) bool {
	expected := func(p *pilot) bool { return p.pool == nil && c.controls(p) && len(p.nodes) == 0 }
	return class.pool == "" && slices.ContainsFunc(c.currentPilots(), expected)
}

func (c *Core) noNodes() string {
	if c.settings.Temporary {
		return "no nodes are left"
	}
	return "there are no nodes and no pools: add some with `muster up --here` or `muster pool add`"
}

// bestNode returns a node that suits the class, or else the largest of those open to it, or nil.
func (c *Core) bestNode(class *class) (best *node) {
	for _, n := range c.liveNodes {
		if !c.controls(n.pilot) || n.draining() || class.pool != "" && class.pool != n.poolName() || !c.meets(n, class) {
			continue
		}
		if c.suits(n, class) {
			return n
		}
		if best == nil || n.offer.Fits(best.offer) > 0 && best.offer.Fits(n.offer) == 0 {
			best = n
		}
	}
	return best
}

func (j *job) overrunWarning() string {
	if !j.overran || j.finished != 0 {
		return ""
	}
	return fmt.Sprintf("a task of job %d ran for a pilot's whole time and was evicted, and fails once that has happened %d times: "+
		"give the pool a longer --time", j.id, maxOverruns)
}

// warnings lists what keeps the job's tasks from running and needs the user's attention.
func (c *Core) warnings(j *job) []string {
	var warnings reasonList
	warnings.add(j.overrunWarning())
	if j.cluster != nil {
		slots, _ := j.cluster.givenUp()
		for _, slot := range slots {
			warnings.add(c.workerFailure(j.cluster, slot) + "; the cluster goes on without it")
		}
	}
	for _, n := range c.liveNodes {
		if n.faulty && n.streak.group != nil && n.streak.group.job == j {
			warnings.add(n.faultWarning())
		}
	}
	checked := map[*class]bool{}
	for _, g := range j.groups {
		if g.unplacedCount() == 0 || checked[g.class] {
			continue
		}
		checked[g.class] = true
		warnings.add(g.about(c.unfit(g.class)))
		for _, pool := range c.poolsFor(g.class) {
			if pool.lastError != "" {
				warnings.add(pool.failure())
			} else if pool.spec.Paused && len(c.liveNodes) == 0 {
				warnings.add(pool.pausedNotice())
			}
		}
	}
	return warnings
}

// stuckWarnings looks only at the first classes in line, as it may have to try every node for each.
func (c *Core) stuckWarnings() (warnings reasonList) {
	if c.stopping != "" || len(c.liveNodes)+len(c.pools) == 0 {
		return nil
	}
	for _, class := range c.active[:min(len(c.active), mostReasons)] {
		if g := class.head(); g != nil {
			if unfit := c.unfit(class); unfit != "" {
				warnings.add(fmt.Sprintf("job %d waits: %s", g.job.id, unfit))
			}
		}
	}
	return warnings
}

// Outlook returns the warnings about the target's job, and whether it can get no further with what the workspace has.
func (c *Core) Outlook(t Target) (warnings []string, stranded bool) {
	j := t.job
	if c.hold != "" && j.tasks.unfinished() > 0 {
		return []string{c.hold}, false
	}
	if j.tasks[waiting] == 0 && j.cluster == nil || j.cluster != nil && j.cluster.over() || !c.runs(j) || c.stopping != "" {
		return nil, false
	}
	warnings = c.warnings(j)
	if j.held > 0 || j.blockers > 0 || len(warnings) == 0 {
		return warnings, false
	}
	return warnings, !slices.ContainsFunc(j.lanes, func(l *lane) bool { return l.inLine && c.unfit(l.class) == "" })
}
