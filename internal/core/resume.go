package core

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// resume takes a job's new settings, and retries what has not succeeded.
func (c *Core) resume(j *job, request *pb.SubmitRequest) error {
	next := request.Spec
	if changed := option.Difference(j.spec, next); changed != "" {
		return fmt.Errorf("cannot resume job %d (%s): %s has changed. Choose another --name to start a new job",
			j.id, j.spec.Name, changed)
	}
	if j.state() == succeeded {
		return nil
	}
	newAfter, err := c.newDependencies(j, next.After)
	if err != nil {
		return err
	}
	spec.KeepRedirects(j.spec, next)
	// Nodes account for the tasks that they hold by the old settings.
	switch {
	case j.onNodes() == 0:
		c.revise(j, next, newAfter)
	case c.settings.Temporary:
		return fmt.Errorf("tasks of job %d may still be running on the nodes of a server that crashed: "+
			"`muster up` brings it back", j.id)
	case newAfter != nil || !spec.SameSettings(j.spec, next):
		return fmt.Errorf("job %d (%s) has tasks on nodes, so its settings and --after cannot change now: "+
			"wait for it or cancel it, and then resume it", j.id, j.spec.Name)
	}
	c.takeOn(j)
	c.retryWithDependents(j, j.resumable(), request.Request)
	return nil
}

// resumable leaves out at-most-once tasks that have had their attempt: only an explicit retry repeats those.
func (j *job) resumable() ranges.Set {
	return slotsWhere(j.retriable(j.span()), func(slot uint32) bool {
		return !j.ledger.peek(slot).hasResult() || !j.groupOf(slot).spec.Template.AtMostOnce
	})
}

func (c *Core) revise(j *job, next *pb.JobSpec, after []uint32) {
	// They cannot change, so they are not stored again.
	for _, group := range next.Groups {
		group.Items = nil
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_JobRevised{JobRevised: &pb.JobRevised{Job: j.id, Spec: next, After: after}}})
	c.forgetContext(j)
}

// newDependencies checks the jobs that a resumed one is to wait for. It returns nil if they are the same as before.
func (c *Core) newDependencies(j *job, names []string) (ids []uint32, err error) {
	after := j.after
	if len(names) > 0 {
		if after, err = c.findDependencies(j, names); err != nil {
			return nil, err
		}
	}
	for _, earlier := range after {
		if err := c.checkAwaitable(earlier); err != nil {
			return nil, err
		}
		ids = append(ids, earlier.id)
	}
	if len(names) == 0 || slices.Equal(ids, j.awaits) {
		ids = nil
	}
	return ids, j.checkDependencies(after)
}

func (c *Core) findDependencies(j *job, names []string) (after []*job, _ error) {
	for _, name := range names {
		earlier, err := c.findJob(name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--after: %w", err)
		case earlier == j && name == "last":
			// The same command line named another job when it submitted this one.
			for _, id := range j.awaits {
				after = append(after, c.jobs[id-1])
			}
		case c.dependsOn(earlier, j, map[*job]bool{}):
			return nil, fmt.Errorf("--after: job %d would wait for itself", j.id)
		default:
			after = append(after, earlier)
		}
	}
	return after, nil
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
	return slices.ContainsFunc(c.earlierJobs(j), func(earlier *job) bool { return c.dependsOn(earlier, other, seen) })
}

func (c *Core) earlierJobs(j *job) []*job {
	earlier := slices.Clone(j.after)
	for _, id := range slices.Concat(j.awaitsEach, j.awaitsAny) {
		earlier = append(earlier, c.jobs[id-1])
	}
	return earlier
}

func (c *Core) applyJobRevised(revised *pb.JobRevised) error {
	j, err := numbered(c.jobs, "job", revised.Job)
	if err != nil {
		return err
	}
	next := revised.Spec
	if len(next.GetGroups()) != len(j.groups) || j.onNodes() > 0 {
		return fmt.Errorf("job %d cannot be revised", j.id)
	}
	// The old spec may be in a fact that is still being written, so it is replaced, not changed.
	j.spec = &pb.JobSpec{
		Name:        j.spec.Name,
		Directory:   j.spec.Directory,
		After:       j.spec.After,
		AfterEach:   j.spec.AfterEach,
		AfterAny:    j.spec.AfterAny,
		ReplayOf:    j.spec.ReplayOf,
		Origin:      next.Origin,
		Environment: next.Environment,
		Umask:       next.Umask,
		MaxRunning:  next.MaxRunning,
		MaxFails:    next.MaxFails,
	}
	c.emptyQueues(j)
	for number, g := range j.groups {
		c.reviseGroup(g, next.Groups[number])
		j.spec.Groups = append(j.spec.Groups, g.spec)
	}
	j.makeQueues()
	if len(revised.After) > 0 {
		err = c.setAfter(j, revised.After)
	}
	c.recountJob(j)
	return err
}

func (c *Core) reviseGroup(g *group, next *pb.Group) {
	g.setSpec(&pb.Group{
		Name:       g.spec.Name,
		Array:      g.spec.Array,
		Items:      g.spec.Items,
		After:      g.spec.After,
		AfterEach:  g.spec.AfterEach,
		AfterAny:   g.spec.AfterAny,
		Template:   next.Template,
		MaxRunning: next.MaxRunning,
	})
	old := g.class
	g.class = c.classFor(next.Template)
	if g.tasks.areFinished() {
		c.releaseClass(g.class)
	} else {
		c.releaseClass(old)
	}
	if g.class.key != old.key {
		g.earlierClasses = append(g.earlierClasses, old)
	}
}

// bookedMilliCPUs is what an attempt had, whatever the group's tasks need now.
func (g *group) bookedMilliCPUs(r record) int64 {
	return g.classAt(r).alternative(r.alternative).Need.MilliCPUs
}

// classAt is the class that the group had for an attempt.
func (g *group) classAt(r record) *class {
	if int(r.revision) < len(g.earlierClasses) {
		return g.earlierClasses[r.revision]
	}
	return g.class
}
