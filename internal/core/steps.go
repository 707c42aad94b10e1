package core

import (
	"fmt"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// This file has --after-each and --after-any between jobs. Within a job, addGroups sees to them.

// findSteps fills in the numbers of the jobs that a new one names.
func (c *Core) findSteps(submitted *pb.JobSubmitted) error {
	for _, name := range submitted.Spec.AfterAny {
		earlier, err := c.findAwaitable(name)
		if err != nil {
			return fmt.Errorf("--after-any: %w", err)
		}
		submitted.AfterAny = append(submitted.AfterAny, earlier.id)
	}
	for _, name := range submitted.Spec.AfterEach {
		earlier, err := c.findAwaitable(name)
		if err == nil {
			err = checkStep(submitted.Spec, earlier)
		}
		if err != nil {
			return fmt.Errorf("--after-each: %w", err)
		}
		submitted.AfterEach = append(submitted.AfterEach, earlier.id)
	}
	return nil
}

func (c *Core) findAwaitable(name string) (*job, error) {
	earlier, err := c.findJob(name)
	if err == nil && !c.runs(earlier) && earlier.finished == 0 {
		return nil, fmt.Errorf("job %d has not finished, and no server is running it: use `muster up`", earlier.id)
	}
	return earlier, err
}

func checkStep(next *pb.JobSpec, earlier *job) error {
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
