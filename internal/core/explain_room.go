package core

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// whyNoRoom is for tasks that wait for nothing else, and that some node or pool could hold.
func (c *Core) whyNoRoom(d *demand) []string {
	g, class := d.group, d.class
	if cl := class.cluster; cl != nil && !class.IsHead() {
		if err := c.checkWorkersFit(class, cl.wantedWorkers().Len()); err != nil {
			return []string{g.about(err.Error())}
		}
	}
	outlook := c.scheduler.Explain(c.schedView(), &d.queue.Queue)
	state := fmt.Sprintf("it needs %s, and %s", class.describeNeed(), c.whatItWaitsFor(class, outlook))
	reasons := []string{g.about(state)}
	if outlook.Ahead != nil {
		reasons = append(reasons, g.about(c.whyAhead(d.queue, outlook)))
	}
	if outlook.KeptOut != nil {
		reasons = append(reasons, g.about(c.whyKeptOut(outlook.KeptOut)))
	}
	switch {
	case outlook.Wait > 0 && outlook.Ahead == nil:
		reasons = append(reasons, g.about("it should have its room within "+about(outlook.Wait)))
	case outlook.Held != nil && outlook.Wait == 0:
		reasons = append(reasons, g.about("when it will start is not known: the tasks that it waits for have no --time"))
	}
	return reasons
}

func (c *class) describeNeed() string {
	if c.Spans() {
		return c.Gang.String()
	}
	var needs []string
	for need := range c.Needs() {
		needs = append(needs, need.String())
	}
	return strings.Join(needs, ", or else ")
}

func (c *Core) whatItWaitsFor(class *class, outlook sched.Outlook) string {
	const mostCharacters = 200
	if outlook.Held != nil {
		var names []string
		for _, n := range outlook.Held {
			names = append(names, c.nodeOf(n).name())
		}
		slices.Sort(names)
		nodes := text.Shorten(strings.Join(names, ", "), mostCharacters)
		return fmt.Sprintf("holds room on %s while the tasks there end", nodes)
	}
	if class.Spans() {
		return "waits until all of that is free at once"
	}
	suitable := c.usableNodes(class)
	nodes := text.Count(len(suitable), "node")
	switch {
	case len(suitable) == 0:
		return "waits for a node that has that"
	case !slices.ContainsFunc(suitable, func(n *node) bool { return n.isReconciled }):
		return fmt.Sprintf("the %s that could hold it cannot be reached", nodes)
	}
	return fmt.Sprintf("waits for room on %s with other work", nodes)
}

// whyAhead takes the other job's standing from the scheduler, as that job may have been changed or forgotten since.
func (c *Core) whyAhead(q *jobQueue, outlook sched.Outlook) string {
	job, class := outlook.Ahead.Job, outlook.Ahead.Class
	own, other := q.Job.Booked.ShareOf(c.totalOffer), job.Booked.ShareOf(c.totalOffer)
	switch {
	case class.Priority > q.class.Priority:
		return fmt.Sprintf("tasks of priority %d go first", class.Priority)
	case job.ID == shellJob:
		return workOf(job) + " goes first"
	case outlook.IsNeedier:
		return fmt.Sprintf("job %d goes first, as it needs %s, which would otherwise idle", job.ID, class.WholeNeed())
	case job == q.Job:
		return "larger tasks of its job, or those with more work after them, go first"
	case class.Cluster != nil:
		return fmt.Sprintf("job %d goes first, as it is a cluster", job.ID)
	case other < own:
		return fmt.Sprintf("job %d goes first, as it has %.0f%% of the nodes and this job has %.0f%%",
			job.ID, 100*other, 100*own)
	case outlook.IsOfCohort:
		return fmt.Sprintf("job %d goes first, as it has waited about as long, and is larger or longer", job.ID)
	}
	return fmt.Sprintf("job %d goes first, as it has waited longer", job.ID)
}

func (c *Core) whyKeptOut(kept *sched.KeptOut) string {
	noun := "task"
	if kept.Holder.Class.Gang != nil {
		noun = "gang"
	}
	reason := fmt.Sprintf("on %s, room is held for a %s of %s", c.nodeOf(kept.Node).name(), noun, workOf(kept.Holder.Job))
	if kept.Wait > 0 {
		reason += ", which should start within " + about(kept.Wait)
	}
	if kept.Window >= time.Second {
		reason += fmt.Sprintf("; a task whose --time and --grace add up to under %s may use it meanwhile",
			units.FormatTime(kept.Window.Truncate(time.Second)))
	}
	return reason
}

// whenItsTurnComes goes by the rate at which an array's tasks have been running. It returns "" if that does not tell.
func (c *Core) whenItsTurnComes(g *group, span ranges.Span) string {
	if g.times == nil || g.tasks[running] == 0 || g.inLinks != nil || g.limit() == 0 {
		return ""
	}
	before := g.unplaced.Within(ranges.Span{Start: g.span.Start, End: span.End}).Len() - 1
	rounds := float64(before) / float64(g.tasks[running])
	if rounds < 1 || c.hasLongTasks(g) {
		return ""
	}
	const longest = 100 * 365 * 24 * time.Hour
	wait := about(time.Duration(min(rounds*float64(g.times.typical()), float64(longest))))
	if span.Len() == 1 {
		return fmt.Sprintf("it comes after %s of its array, and should start in %s", text.Count(before, "task"), wait)
	}
	return g.about("at the present rate, the last of its tasks should start in " + wait)
}

// about rounds a time that is only a forecast.
func about(d time.Duration) string {
	unit := time.Second
	if d > 10*time.Minute {
		unit = time.Minute
	}
	return "about " + units.FormatTime(max(unit, d.Round(unit)))
}

// whyNotBought names the pools that could hold a class's tasks and do not grow for them, while better ones are queued.
func (c *Core) whyNotBought(class *class) (reasons []string) {
	if len(c.pools) < 2 {
		return nil
	}
	supply := c.supplyView()
	for _, pool := range supply.Pools {
		better, why := supply.Better(pool, &class.Class)
		if better != nil && supply.HasQueuedPilots(better) && pool.CanHold(&class.Class, c.now) {
			reasons = append(reasons, fmt.Sprintf("pool %s is not used, as %s, and pool %s has pilots in the queue. "+
				"To allow it, give the job --pool %[1]s, or run `muster pool pause %[3]s`",
				pool.Spec.Name, why, better.Spec.Name))
		}
	}
	return reasons
}
