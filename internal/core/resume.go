package core

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A resume of the same work goes on with the old job. A resume of an edit makes a new job, which replaces the old one
// and takes over what still holds of it.

// resumed returns the job that a request goes on from, or nil.
func (c *Core) resumed(request *pb.SubmitRequest) *job {
	old := c.jobsByName[request.Spec.Name]
	// If its edit has been forgotten, nothing tells which of its results that has overwritten.
	if !request.Resume || old == nil || old.replacedBy != 0 {
		return nil
	}
	return old
}

// PlanResume says what a request would run, and changes nothing.
func (c *Core) PlanResume(request *pb.SubmitRequest) (*pb.ResumePlan, error) {
	old := c.resumed(request)
	if old == nil {
		return &pb.ResumePlan{}, nil
	}
	p, err := c.planResume(old, request)
	if err != nil {
		return nil, err
	}
	return &pb.ResumePlan{Job: old.id, Reruns: p.reruns}, nil
}

func (c *Core) resume(old *job, request *pb.SubmitRequest) (answer, error) {
	p, err := c.planResume(old, request)
	if err != nil {
		return answer{}, err
	}
	if p.isEdit {
		return c.replace(old, request, p)
	}
	return answer{subject: old.id, isResumed: true}, c.goOn(old, request, p)
}

// goOn takes a job's new settings, and runs again what the plan has.
func (c *Core) goOn(j *job, request *pb.SubmitRequest, p *resumePlan) error {
	next := request.Spec
	spec.KeepRedirects(j.spec, next)
	if j.state() == succeeded && len(p.runs) == 0 {
		if !spec.SameSettings(j.spec, next) {
			c.revise(j, next, nil)
		}
		return nil
	}
	if err := j.checkDependencies(c.jobsNumbered(p.next.After)); err != nil {
		return err
	}
	again := slotsWhere(p.again, func(slot uint32) bool { return j.phaseOf(slot).isFinal() })
	if err := j.checkNotUnderWay(p.later); err != nil {
		return err
	}
	hasNewAfter := !slices.Equal(p.next.After, j.awaits)
	// Nodes account for the tasks that they hold by the old settings.
	switch {
	case j.onNodes() == 0:
		c.revise(j, next, p.next.After)
	case c.settings.Temporary:
		return errMayStillRun(j)
	case hasNewAfter || !spec.SameSettings(j.spec, next):
		return fmt.Errorf("job %d (%s) has tasks on nodes, so its settings and --after cannot change now: "+
			"wait for it or cancel it, and then resume it", j.id, j.spec.Name)
	}
	c.takeOn(j)
	c.retryWithDependents(j, &pb.TasksRetried{Tasks: again.Of(j.id), AsWritten: true}, request.Request)
	c.recallMemory(j)
	return nil
}

func errMayStillRun(j *job) error {
	return fmt.Errorf("tasks of job %d may still be running on the nodes of a server that crashed: "+
		"`muster up` brings it back", j.id)
}

func (c *Core) jobsNumbered(ids []uint32) (jobs []*job) {
	for _, id := range ids {
		jobs = append(jobs, c.jobs[id-1])
	}
	return jobs
}

func (c *Core) revise(j *job, next *pb.JobSpec, after []uint32) {
	// They cannot change, so they are not stored again.
	for _, group := range next.Groups {
		group.Items = nil
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_JobRevised{JobRevised: &pb.JobRevised{Job: j.id, Spec: next, After: after}}})
	c.forgetContext(j)
}

func (c *Core) applyJobRevised(revised *pb.JobRevised) error {
	j, err := numbered(c.jobs, "job", revised.Job)
	if err != nil {
		return err
	}
	next, err := c.unpackSpec(j, revised.Spec)
	if err != nil {
		return err
	}
	if len(next.GetGroups()) != len(j.groups) || j.onNodes() > 0 {
		return fmt.Errorf("job %d cannot be revised", j.id)
	}
	// The old spec may be in a fact that is still being written, so it is replaced, not changed.
	j.spec = &pb.JobSpec{
		Name:          j.spec.Name,
		Directory:     j.spec.Directory,
		After:         j.spec.After,
		AfterEach:     j.spec.AfterEach,
		AfterAny:      j.spec.AfterAny,
		IfFailed:      j.spec.IfFailed,
		Alias:         j.spec.Alias,
		ReplayOf:      j.spec.ReplayOf,
		Origin:        next.Origin,
		Environment:   next.Environment,
		Umask:         next.Umask,
		MaxRunning:    next.MaxRunning,
		MaxFails:      next.MaxFails,
		FinishRunning: next.FinishRunning,
		OnFinish:      next.OnFinish,
	}
	c.emptyQueues(j)
	for number, g := range j.groups {
		if err := c.reviseGroup(g, next.Groups[number]); err != nil {
			return err
		}
		j.spec.Groups = append(j.spec.Groups, g.spec)
	}
	j.layout = spec.NewLayout(j.spec)
	if len(revised.After) > 0 {
		err = c.setAfter(j, revised.After)
	}
	c.recountJob(j)
	return err
}

func (c *Core) reviseGroup(g *group, next *pb.Group) error {
	old := g.spec.Template
	g.setSpec(&pb.Group{
		Name:       g.spec.Name,
		Array:      g.spec.Array,
		Items:      g.spec.Items,
		After:      g.spec.After,
		AfterEach:  g.spec.AfterEach,
		AfterAny:   g.spec.AfterAny,
		Template:   next.Template,
		MaxRunning: next.MaxRunning,
		Key:        next.Key,
	})
	g.path = 0
	if proto.Equal(old, next.Template) {
		// Its tasks keep what they have grown to.
		return nil
	}
	return c.setUsualDemands(g)
}
