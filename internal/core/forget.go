package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// A forgotten job keeps its number and has no tasks. So to what depends on it, it has succeeded.

func isForgotten(j *job) bool { return j.isForgotten }

func (c *Core) keptJobs() []*job { return slices.DeleteFunc(slices.Clone(c.jobs), isForgotten) }

func forgottenError(id uint32) error { return fmt.Errorf("job %d has been forgotten", id) }

// Forget drops finished jobs, all or none.
func (c *Core) Forget(ids []uint32) error {
	chosen := map[*job]bool{}
	forgotten := &pb.JobsForgotten{}
	for _, id := range ids {
		j, err := numbered(c.jobs, "job", id)
		if err != nil {
			return err
		}
		if !j.isForgotten && !chosen[j] {
			chosen[j] = true
			forgotten.Jobs = append(forgotten.Jobs, id)
		}
	}
	for _, id := range forgotten.Jobs {
		if err := c.jobs[id-1].checkForgettable(chosen); err != nil {
			return err
		}
	}
	if len(chosen) > 0 {
		c.keepStaleness(chosen)
		forgotten.Freed = c.unneededOutput(chosen)
		c.emit(&pb.Fact{Kind: &pb.Fact_JobsForgotten{JobsForgotten: forgotten}})
	}
	return nil
}

func (j *job) checkForgettable(together map[*job]bool) error {
	if !j.tasks.areFinished() {
		return fmt.Errorf("job %d has not finished: cancel it, or wait for it", j.id)
	}
	for _, heir := range j.heirs {
		if !together[heir] {
			return fmt.Errorf("job %d has taken over results of job %d: forget both, or neither", heir.id, j.id)
		}
	}
	for _, later := range slices.Concat(j.dependents, j.laterSteps()) {
		if j.state() != succeeded && !later.isForgotten && !together[later] {
			return fmt.Errorf("job %d did not succeed, and job %d depends on it: forget both, or neither", j.id, later.id)
		}
	}
	return nil
}

// unneededOutput is where no other job's output begins, ends or goes on.
func (c *Core) unneededOutput(leaving map[*job]bool) (gaps []*pb.Extent) {
	writers := slices.DeleteFunc(c.keptJobs(), func(j *job) bool { return leaving[j] || j.outputStart == 0 })
	slices.SortFunc(writers, func(a, b *job) int { return cmp.Compare(a.outputStart, b.outputStart) })
	from := int64(output.Start)
	for _, j := range append(writers, &job{outputStart: c.outputEnd}) {
		if j.outputStart > from && c.freed.Skip(from) < j.outputStart {
			gaps = append(gaps, &pb.Extent{Start: from, End: j.outputStart})
		}
		from = max(from, j.outputEnd)
	}
	return gaps
}

func (c *Core) applyJobsForgotten(fact *pb.Fact, forgotten *pb.JobsForgotten) error {
	for _, extent := range forgotten.Freed {
		c.freed = c.freed.With(extent.Start, extent.End)
	}
	before := len(c.jobs)
	for _, id := range forgotten.Jobs {
		// In a compacted journal, the fact stands for the job's submission.
		if checkNext(c.jobs, "job", id) == nil {
			c.jobs = append(c.jobs, &job{id: id, finished: fact.Time})
			c.answers.remember(fact, answer{subject: id})
		}
		j, err := numbered(c.jobs, "job", id)
		if err != nil || !j.tasks.areFinished() {
			return fmt.Errorf("job %d cannot be forgotten", id)
		}
		c.answers.letExpire(j.request, fact.Time)
		c.empty(j)
	}
	if len(c.jobs) == before && len(forgotten.Jobs) > 0 {
		c.unlinkForgotten()
	}
	return nil
}

// empty leaves the id untouched, which a Target reads while the core moves on.
func (c *Core) empty(j *job) {
	for state, count := range j.tasks {
		c.tasks[state] -= count
		c.history.tasks[state] -= count
	}
	c.emptyQueues(j)
	c.releaseEnvironments(j)
	if !j.isForgotten {
		c.forgottenJobs++
	}
	j.isForgotten = true
	j.reopenings = nil
	j.request = ""
	j.spec = &pb.JobSpec{}
	j.tasks = counts{}
	j.ledger = ledger{}
	j.writers = writers{}
	j.collection = collection{}
	j.layout, j.groups, j.queues, j.gangs, j.cluster = nil, nil, nil, nil, nil
	j.queueOfClass = nil
	j.inheritance = inheritance{}
	j.hook = hook{}
	j.amendments = nil
	delete(c.hooks, j)
	j.userCancellations, j.droppingOutput = nil, nil
}

func (c *Core) unlinkForgotten() {
	c.clusters = slices.DeleteFunc(c.clusters, func(cl *cluster) bool { return cl.job.isForgotten })
	maps.DeleteFunc(c.fileOwners, func(_ string, j *job) bool { return j.isForgotten })
	c.scripts = slices.DeleteFunc(c.scripts, func(s script) bool { return s.job.isForgotten })
	c.ends.dropJobs(func(id uint32) bool { return c.jobs[id-1].isForgotten })
	clear(c.jobsByName)
	for _, j := range c.jobs {
		j.dependents = slices.DeleteFunc(j.dependents, isForgotten)
		j.followers = slices.DeleteFunc(j.followers, isForgotten)
		j.heirs = slices.DeleteFunc(j.heirs, isForgotten)
		for _, g := range j.groups {
			g.links = slices.DeleteFunc(g.links, func(l *itemLink) bool { return l.later.job.isForgotten })
			g.inLinks = slices.DeleteFunc(g.inLinks, func(l *itemLink) bool { return l.earlier.job.isForgotten })
		}
		if j.spec.Name != "" {
			j.namesake = c.jobsByName[j.spec.Name]
			c.jobsByName[j.spec.Name] = j
		}
	}
	for _, n := range c.nodes {
		if n.streak.group != nil && n.streak.group.job.isForgotten {
			n.streak = streak{}
		}
	}
}

// Freed returns the parts of the output log that must not be read. It stays valid while the core moves on.
func (c *Core) Freed() output.Gaps { return c.freed }
