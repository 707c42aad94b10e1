package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
)

// Outlook returns the warnings about the target's job, and whether it can get no further with what the workspace has.
func (c *Core) Outlook(t Target) (warnings []string, isStranded bool) {
	j := t.job
	if c.isOnHold() && !j.tasks.areFinished() {
		return []string{c.holdReason}, false
	}
	if !j.mayNeedRoom() || !c.runs(j) || c.isStopping() {
		return nil, false
	}
	warnings = c.warnings(j)
	if j.held > 0 || c.awaitsOtherJobs(j) || len(warnings) == 0 {
		return warnings, false
	}
	canRun := func(q *jobQueue) bool { return q.Ready > 0 && c.checkFit(q.class) == nil }
	return warnings, !slices.ContainsFunc(j.queues, canRun)
}

func (j *job) mayNeedRoom() bool {
	if j.cluster != nil {
		return !j.cluster.isOver()
	}
	return j.tasks[waiting] > 0
}

// warnings lists what keeps the job's tasks from running and needs the user's attention.
func (c *Core) warnings(j *job) (warnings reasonList) {
	warnings.add(j.overrunWarning())
	if j.cluster != nil {
		for slot := range j.cluster.failedWorkers().All() {
			warnings.add(c.workerFailure(j.cluster, slot) + "; the cluster goes on without it")
		}
	}
	for _, n := range c.liveNodes {
		if n.isFaulty && n.streak.group != nil && n.streak.group.job == j {
			warnings.add(n.drainWarning())
		}
	}
	checked := map[*class]bool{}
	for _, g := range j.groups {
		// A graph may have a million groups of one class.
		if len(checked) == len(j.queues) {
			break
		}
		for _, d := range g.waitingDemands() {
			if !checked[d.class] && !warnings.isFull() {
				checked[d.class] = true
				warnings.add(c.roomWarnings(d)...)
			}
		}
	}
	return warnings
}

func (c *Core) roomWarnings(d *demand) (warnings []string) {
	if err := c.checkFit(d.class); err != nil {
		warnings = append(warnings, d.group.about(err.Error()))
	}
	for _, pool := range c.poolsFor(d.class) {
		switch hasNoNodes := len(c.liveNodes) == 0; {
		case pool.isFailing():
			warnings = append(warnings, pool.failureWarning())
		case pool.Spec.Paused && hasNoNodes:
			warnings = append(warnings, pool.pausedWarning())
		case pool.limitRefusal != "" && hasNoNodes:
			warnings = append(warnings, pool.limitWarning())
		}
	}
	return warnings
}

// workspaceWarnings are those of `muster status`.
func (c *Core) workspaceWarnings() []string {
	warnings := c.nodeWarnings()
	for _, pool := range c.poolsInOrder() {
		if pool.isFailing() {
			warnings = append(warnings, pool.failureWarning())
		}
	}
	if !c.isServing && len(c.liveNodes) > 0 {
		warnings = append(warnings, "with no server, tasks, nodes and pilots are shown as they last stood")
	}
	for _, j := range c.overrunJobs {
		if warning := j.overrunWarning(); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	for _, p := range c.openPilots {
		isLeftBehind := p.failedToClear() || p.hasEnded() && !c.isServing
		if isLeftBehind && !p.isAdopted() {
			warnings = append(warnings, p.leftBehindWarning())
		}
	}
	return append(warnings, c.stuckWarnings()...)
}

// stuckWarnings looks only at the first classes, as it may have to try every node for each.
func (c *Core) stuckWarnings() (warnings reasonList) {
	if c.isStopping() || !c.hasMachines() {
		return nil
	}
	for _, class := range c.activeClasses[:min(len(c.activeClasses), mostReasons)] {
		q := class.First()
		if q == nil || q.Job.ID == shellJob {
			continue
		}
		if err := c.checkFit(class); err != nil {
			warnings.add(fmt.Sprintf("job %d waits: %s", q.Job.ID, err))
		}
	}
	return warnings
}

func (c *Core) noteOverrun(j *job) {
	if !j.hasOverrun {
		j.hasOverrun = true
		c.overrunJobs = append(c.overrunJobs, j)
	}
}

// overrunWarning returns "" if there is nothing to warn of.
func (j *job) overrunWarning() string {
	if !j.hasOverrun || j.finished != 0 {
		return ""
	}
	return fmt.Sprintf("a task of job %d ran for a pilot's whole time and was evicted, "+
		"and fails once that has happened %d times: give the pool a longer --time", j.id, maxOverruns)
}

// nodeWarnings have no figure that changes by the second, as those who wait print each new wording.
func (c *Core) nodeWarnings() (warnings []string) {
	var silent nodeRemarks
	faulty := 0
	for _, n := range c.liveNodes {
		if c.isSilent(n) {
			silent.add(n, "is silent, and is given up if that lasts for "+units.FormatTime(c.settings.Lease))
		}
		if n.isFaulty {
			faulty++
		}
		if n.isFaulty && faulty <= mostReasons {
			warnings = append(warnings, n.drainWarning())
		}
	}
	if faulty > mostReasons {
		others := text.Count(faulty-mostReasons, "other node")
		warnings = append(warnings, "muster has also drained "+others+": `muster nodes` says why")
	}
	return append(warnings, silent.sentences()...)
}

func (n *node) drainWarning() string {
	return fmt.Sprintf("node %s has been drained: %s", n.name(), n.drainReason)
}

func (p *pool) failureWarning() string {
	return fmt.Sprintf("pool %s: a pilot failed: %s", p.name(), p.lastError)
}

func (p *pool) limitWarning() string {
	return fmt.Sprintf("pool %s is at your limit on jobs, and tries again when one has ended: %s",
		p.name(), p.limitRefusal)
}

func (p *pool) pausedWarning() string {
	return fmt.Sprintf("pool %s is paused: `muster pool resume %[1]s` lets it submit pilots", p.name())
}

func (p *pilot) leftBehindWarning() string {
	return fmt.Sprintf("pilot %d (%s job %s, named %s) has not been given back: %s",
		p.id, p.request.System, p.batchID, p.request.Tag, cmp.Or(p.note, "`muster down` tries again"))
}
