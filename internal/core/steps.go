package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// This file has what a job comes after: --after, --after-each and --after-any. Within a job, addGroups sees to them.

// findEarlierJobs fills in the numbers of the jobs that a spec names. resumed is the job that it goes on from, or nil.
func (c *Core) findEarlierJobs(submitted *pb.JobSubmitted, resumed *job) (err error) {
	next, before := submitted.Spec, cmp.Or(resumed, &job{})
	if submitted.After, err = c.findAwaited(next.After, resumed, before.awaits); err != nil {
		return fmt.Errorf("--after: %w", err)
	}
	if submitted.AfterAny, err = c.findAwaited(next.AfterAny, resumed, before.awaitsAny); err != nil {
		return fmt.Errorf("--after-any: %w", err)
	}
	submitted.AfterEach, err = c.findAwaited(next.AfterEach, resumed, before.awaitsEach)
	for i := 0; i < len(submitted.AfterEach) && err == nil; i++ {
		err = checkStep(next, c.jobs[submitted.AfterEach[i]-1])
	}
	if err != nil {
		return fmt.Errorf("--after-each: %w", err)
	}
	return nil
}

// findAwaited takes the numbers that a resumed job has had for the same flag.
func (c *Core) findAwaited(names []string, resumed *job, before []uint32) (ids []uint32, _ error) {
	for _, name := range names {
		earlier, err := c.findJob(name)
		switch {
		case err != nil:
			return nil, err
		case earlier == resumed && name == "last":
			// The same command line named another job when it submitted this one.
			ids = append(ids, before...)
		case resumed != nil && c.dependsOn(earlier, resumed, map[*job]bool{}):
			return nil, fmt.Errorf("job %d would wait for itself", resumed.id)
		default:
			ids = append(ids, earlier.id)
		}
	}
	return ids, c.checkAwaitable(ids)
}

func (c *Core) checkAwaitable(ids []uint32) error {
	for _, id := range ids {
		if earlier := c.jobs[id-1]; c.isServing && !c.runs(earlier) && earlier.finished == 0 {
			return fmt.Errorf("job %d has not finished, and no server is running it: use `muster up`", id)
		}
	}
	return nil
}

// dependsOn is true of the job itself too.
func (c *Core) dependsOn(j, other *job, seen map[*job]bool) bool {
	if j == other {
		return true
	}
	if seen[j] {
		return false
	}
	seen[j] = true
	return slices.ContainsFunc(j.allAwaited(), func(id uint32) bool { return c.dependsOn(c.jobs[id-1], other, seen) })
}

func (j *job) allAwaited() []uint32 { return slices.Concat(j.awaits, j.awaitsEach, j.awaitsAny) }

func checkStep(next *pb.JobSpec, earlier *job) error {
	if earlier.isForgotten {
		return nil
	}
	if len(earlier.groups) > 1 || earlier.cluster != nil {
		return fmt.Errorf("job %d has several steps: put this one into its job file, and name the step there", earlier.id)
	}
	for _, group := range next.Groups {
		if err := spec.CheckMatch(group, earlier.groups[0].spec, next.ReplayOf != ""); err != nil {
			return fmt.Errorf("job %d: %w", earlier.id, err)
		}
	}
	return nil
}

// addSteps passes over forgotten jobs, which count as having succeeded.
func (c *Core) addSteps(j *job, submitted *pb.JobSubmitted) error {
	j.awaitsAny, j.awaitsEach = submitted.AfterAny, submitted.AfterEach
	for _, id := range j.awaitsAny {
		earlier, err := numbered(c.jobs, "job", id)
		if err != nil {
			return err
		}
		earlier.followers = append(earlier.followers, j)
		if !earlier.tasks.areFinished() {
			j.awaitedEnds++
		}
	}
	for _, id := range j.awaitsEach {
		earlier, err := numbered(c.jobs, "job", id)
		if err != nil {
			return err
		}
		for i := 0; i < len(j.groups) && !earlier.isForgotten; i++ {
			if err := c.addLink(earlier.groups[0], j.groups[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// changeAwaitedEnds takes -1 when a group has ended, and +1 when it has tasks to run again.
func (c *Core) changeAwaitedEnds(g *group, change int) {
	for _, later := range g.followers {
		later.awaitedEnds += change
		c.recount(later)
	}
}

func (c *Core) changeAwaitedJobEnds(j *job, change int) {
	for _, later := range j.followers {
		later.awaitedEnds += change
		c.recountJob(later)
	}
}

// whyAwaitingEnd returns "" for tasks that wait for no other work to end.
func (c *Core) whyAwaitingEnd(g *group) string {
	for _, id := range g.job.awaitsAny {
		if !c.jobs[id-1].tasks.areFinished() {
			return fmt.Sprintf("it waits for job %d to end", id)
		}
	}
	for i := 0; i < len(g.spec.AfterAny) && g.awaitedEnds > 0; i++ {
		name := g.spec.AfterAny[i]
		if span, _ := g.job.layout.Find(name); !g.job.groupOf(span.Start).tasks.areFinished() {
			return g.about(fmt.Sprintf("it waits for task %s to end", name))
		}
	}
	return ""
}

// laterSteps lists the other jobs that have links to this one.
func (j *job) laterSteps() (later []*job) {
	for _, g := range j.groups {
		for _, l := range g.links {
			if l.later.job != j {
				later = append(later, l.later.job)
			}
		}
	}
	return later
}

// awaitsOtherJobs reports whether some of its tasks may get further without this job's own doing.
func (c *Core) awaitsOtherJobs(j *job) bool {
	for _, id := range j.awaitsEach {
		if !c.jobs[id-1].tasks.areFinished() {
			return true
		}
	}
	return j.blockers+j.awaitedEnds > 0
}

// cancelFallbacks cancels the jobs that were to run only if one had failed that has succeeded.
func (c *Core) cancelFallbacks() {
	jobs := c.succeededJobs
	c.succeededJobs = nil
	for _, earlier := range jobs {
		for _, later := range earlier.followers {
			c.cancelIfFallback(later, earlier)
		}
	}
}

// cancelIfFallback spares what has started, as it may have after an earlier end of the same job.
func (c *Core) cancelIfFallback(later, earlier *job) {
	if later.spec.IfFailed && earlier.state() == succeeded {
		why := because(asUnneeded, fmt.Sprintf("it was to run only if job %d failed", earlier.id))
		c.cancel(later, later.unplacedAmong(later.allSlots()), why, "")
	}
}
