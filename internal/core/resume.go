package core

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func (c *Core) resume(j *job, request *pb.SubmitRequest) error {
	next := request.Spec
	if changed := option.Difference(j.spec, next); changed != "" {
		return fmt.Errorf("cannot resume job %d (%s): %s has changed. Choose another --name to start a new job", j.id, j.spec.Name, changed)
	}
	if j.state() == succeeded {
		return nil
	}
	after, err := c.resumesAfter(j, next.After)
	if err != nil {
		return err
	}
	spec.KeepFileMarks(j.spec, next)
	newAfter := numbersOf(after)
	if len(next.After) == 0 || slices.Equal(newAfter, j.awaits) {
		newAfter = nil
	}
	// Nodes account for the tasks that they hold by the old settings.
	switch onNodes := j.onNodes() > 0; {
	case onNodes && c.settings.Temporary:
		return fmt.Errorf("tasks of job %d may still be running on the nodes of a server that crashed: `muster up` brings it back", j.id)
	case onNodes && (newAfter != nil || !spec.SameSettings(j.spec, next)):
		return fmt.Errorf("job %d (%s) has tasks on nodes, so its settings and --after cannot change now: wait for it or cancel it, and then resume it",
			j.id, j.spec.Name)
	case !onNodes:
		for _, group := range next.Groups {
			group.Items = nil
		}
		c.emit(&pb.Fact{Kind: &pb.Fact_JobRevised{JobRevised: &pb.JobRevised{Job: j.id, Spec: next, After: newAfter}}})
		c.forgetContext(j)
	}
	c.own(j)
	c.revive(j, j.revivable(j.all(), false), request.Request)
	return nil
}

func numbersOf(jobs []*job) (numbers []uint32) {
	for _, j := range jobs {
		numbers = append(numbers, j.id)
	}
	return numbers
}

// resumesAfter returns the jobs that a resumed one is to wait for: those that are named, or else the same as before.
func (c *Core) resumesAfter(j *job, names []string) ([]*job, error) {
	var after []*job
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
		case earlier.dependsOn(j, map[*job]bool{}):
			return nil, fmt.Errorf("--after: job %d would wait for itself", j.id)
		default:
			after = append(after, earlier)
		}
	}
	if len(names) == 0 {
		after = j.after
	}
	for _, earlier := range after {
		if err := c.checkAwaitable(earlier); err != nil {
			return nil, err
		}
	}
	return after, j.checkAfter(after)
}

// dependsOn is true of the job itself too.
func (j *job) dependsOn(other *job, seen map[*job]bool) bool {
	if j == other || seen[j] {
		return j == other
	}
	seen[j] = true
	return slices.ContainsFunc(j.after, func(earlier *job) bool { return earlier.dependsOn(other, seen) })
}

// comeAfter replaces the jobs that a job waits for.
func (c *Core) comeAfter(j *job, ids []uint32) error {
	for _, earlier := range j.after {
		earlier.dependents = slices.DeleteFunc(earlier.dependents, func(later *job) bool { return later == j })
	}
	j.after, j.awaits = nil, ids
	for _, id := range ids {
		earlier, err := numbered(c.jobs, "job", id)
		if err != nil {
			return err
		}
		if earlier.state() != succeeded {
			j.after, earlier.dependents = append(j.after, earlier), append(earlier.dependents, j)
		}
	}
	j.blockers = len(j.after)
	return nil
}

func (c *Core) applyJobRevised(revised *pb.JobRevised) error {
	j, err := numbered(c.jobs, "job", revised.Job)
	if err != nil {
		return err
	}
	if len(revised.Spec.GetGroups()) != len(j.groups) || j.onNodes() > 0 {
		return fmt.Errorf("job %d cannot be revised", j.id)
	}
	// The old spec may be in a fact that is still being written, so it is replaced, not changed.
	next := revised.Spec
	j.spec = &pb.JobSpec{
		Name: j.spec.Name, Directory: j.spec.Directory, After: j.spec.After, ReplayOf: j.spec.ReplayOf, Origin: next.Origin,
		Environment: next.Environment, Umask: next.Umask, MaxRunning: next.MaxRunning, MaxFails: next.MaxFails,
	}
	for number, g := range j.groups {
		g.revise(c, next.Groups[number])
		j.spec.Groups = append(j.spec.Groups, g.spec)
	}
	for _, lane := range j.lanes {
		lane.groups = nil
	}
	if len(revised.After) == 0 {
		return nil
	}
	return c.comeAfter(j, revised.After)
}

func (g *group) revise(c *Core, next *pb.Group) {
	before := g.class.need.MilliCPUs
	g.describe(c, &pb.Group{
		Name: g.spec.Name, Array: g.spec.Array, Items: g.spec.Items, After: g.spec.After, Template: next.Template, MaxRunning: next.MaxRunning,
	})
	g.inLane = false
	if g.class.need.MilliCPUs != before {
		g.earlierMilliCPUs = append(g.earlierMilliCPUs, before)
	}
}

// booked is the CPUs that an attempt had, whatever the group's tasks need now.
func (g *group) booked(r record) int64 {
	if int(r.revision) < len(g.earlierMilliCPUs) {
		return g.earlierMilliCPUs[r.revision]
	}
	return g.class.need.MilliCPUs
}
