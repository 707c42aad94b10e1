package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

var errStopping = errors.New("the server is stopping: run `muster up`, then try again")

// Submit takes a job that spec.Check has accepted, or resumes the job of the same name.
func (c *Core) Submit(request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	if request.DryRun {
		return &pb.SubmitResponse{}, c.admit(request)
	}
	known, repeated := c.answers[request.Request]
	if repeated && c.jobs[known.subject-1].forgotten {
		return nil, forgottenError(known.subject)
	}
	if repeated && request.Own {
		// A replay repeats its requests to the temporary server that takes it up again.
		c.own(c.jobs[known.subject-1])
	} else if !repeated {
		var err error
		if known, err = c.submit(request); err != nil {
			return nil, err
		}
	}
	j := c.jobs[known.subject-1]
	response := &pb.SubmitResponse{Job: j.view(), Resumed: known.resumed, Warnings: c.warnings(j)}
	if known.resumed {
		response.Cursor = j.outputEnd
	}
	return response, nil
}

func (c *Core) submit(request *pb.SubmitRequest) (answer, error) {
	if err := c.admit(request); err != nil {
		return answer{}, err
	}
	if old := c.jobsByName[request.Spec.Name]; request.Resume && old != nil {
		return answer{subject: old.id, resumed: true}, c.resume(old, request)
	}
	if err := c.checkFiles(request.Spec); err != nil {
		return answer{}, err
	}
	submitted := &pb.JobSubmitted{Job: uint32(len(c.jobs) + 1), Spec: request.Spec}
	if parent, err := numbered(c.jobs, "job", request.Parent); err == nil && parent.held > 0 {
		submitted.Parent = parent.id
	}
	for _, name := range request.Spec.After {
		earlier, err := c.findJob(name)
		if err != nil {
			return answer{}, fmt.Errorf("--after: %w", err)
		}
		if err := c.checkAwaitable(earlier); err != nil {
			return answer{}, err
		}
		submitted.After = append(submitted.After, earlier.id)
	}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_JobSubmitted{JobSubmitted: submitted}})
	j := c.jobs[submitted.Job-1]
	c.own(j)
	for _, earlier := range j.after {
		if earlier.endedBadly() {
			c.doomedJobs = append(c.doomedJobs, earlier)
		}
	}
	c.cancelDoomed()
	return answer{subject: j.id}, nil
}

func (c *Core) admit(request *pb.SubmitRequest) error {
	if c.stopping != "" {
		return errStopping
	}
	if request.Resume && request.Spec.Name == "" {
		return errors.New("--resume needs the job's --name")
	}
	if c.settings.Temporary && !request.Own {
		if parent, err := numbered(c.jobs, "job", request.Parent); err != nil || !parent.own {
			return errors.New("this workspace is in use by a `muster run` with a temporary server, which runs only its own work: " +
				"use another workspace, or `muster up` once it has ended")
		}
	}
	if request.Spec.Cluster != nil {
		return c.settleCluster(request)
	}
	checked := map[*class]bool{}
	for number, group := range request.Spec.Groups {
		class := c.classOf(group.Template)
		if checked[class] {
			continue
		}
		checked[class] = true
		if unfit := c.unfit(class); request.MustFit && unfit != "" {
			return &spec.GroupError{Group: number, Name: group.Name, Err: errors.New(unfit)}
		}
	}
	return nil
}

func (c *Core) checkAwaitable(earlier *job) error {
	if !c.runs(earlier) && earlier.finished == 0 {
		return fmt.Errorf("--after: job %d has not finished, and no server is running it: use `muster up`", earlier.id)
	}
	return nil
}

func (c *Core) own(j *job) {
	j.own = true
	c.offerJob(j)
	for _, child := range j.children {
		c.own(child)
	}
}

// runs reports whether this server places the job's tasks.
func (c *Core) runs(j *job) bool { return c.serving && (j.own || !c.settings.Temporary) }

func (c *Core) applyJobSubmitted(fact *pb.Fact, submitted *pb.JobSubmitted) error {
	if err := checkNext(c.jobs, "job", submitted.Job); err != nil {
		return err
	}
	after, err := spec.Dependencies(submitted.Spec)
	if err != nil {
		return err
	}
	j := &job{id: submitted.Job, spec: submitted.Spec, layout: spec.NewLayout(submitted.Spec), submitted: fact.Time}
	j.ledger.size = j.layout.Size()
	j.tasks[waiting] = int64(j.layout.Size())
	for number, described := range j.spec.Groups {
		g := &group{job: j, span: j.layout.Span(number)}
		g.describe(c, described)
		g.unplaced, g.tasks[waiting] = ranges.Set{g.span}, int64(g.span.Len())
		j.groups = append(j.groups, g)
	}
	for number, g := range j.groups {
		for _, earlier := range after[number] {
			g.after = append(g.after, j.groups[earlier])
			j.groups[earlier].dependents = append(j.groups[earlier].dependents, g)
		}
		g.blockers = len(g.after)
	}
	if err := c.comeAfter(j, submitted.After); err != nil {
		return err
	}
	if parent, err := numbered(c.jobs, "job", submitted.Parent); err == nil {
		j.parent, parent.children = parent.id, append(parent.children, j)
	}
	if j.spec.Cluster != nil {
		c.addCluster(j)
	}
	c.jobs = append(c.jobs, j)
	c.claimFiles(j)
	c.tasks[waiting] += j.tasks[waiting]
	if j.spec.Name != "" {
		c.jobsByName[j.spec.Name] = j
	}
	c.remember(fact, answer{subject: j.id})
	return nil
}

// findJob reads a job's number, its name, or "last".
func (c *Core) findJob(name string) (*job, error) {
	if j := c.jobsByName[name]; j != nil {
		return j, nil
	}
	if len(c.jobs) == 0 {
		return nil, fmt.Errorf("there is no job %q: this workspace has no jobs yet", name)
	}
	for i := len(c.jobs) - 1; i >= 0 && name == "last"; i-- {
		if !c.jobs[i].forgotten {
			return c.jobs[i], nil
		}
	}
	if number, err := strconv.ParseUint(name, 10, 32); err == nil && number >= 1 && int(number) <= len(c.jobs) {
		if c.jobs[number-1].forgotten {
			return nil, forgottenError(uint32(number))
		}
		return c.jobs[number-1], nil
	}
	hint := text.Suggest(name, slices.Sorted(maps.Keys(c.jobsByName)))
	if hint == "" {
		hint = ": `muster jobs` lists them"
	}
	return nil, fmt.Errorf("there is no job %q%s", name, hint)
}

// Target is a job, or some of its tasks.
type Target struct {
	job *job
	// layout is the job's as it was found: a cluster's changes.
	layout *spec.Layout
	span   ranges.Span
	// part is what followed the job's name.
	part string
}

// Find reads JOB, JOB.INDEX or JOB.NAME.
func (c *Core) Find(name string) (Target, error) {
	j, noJob := c.findJob(name)
	if noJob == nil {
		return Target{job: j, layout: j.layout, span: j.all()}, nil
	}
	// Names of jobs and of tasks may both hold dots.
	for dot := strings.LastIndexByte(name, '.'); dot > 0; dot = strings.LastIndexByte(name[:dot], '.') {
		if j, noJob = c.findJob(name[:dot]); noJob != nil {
			continue
		}
		if span, found := j.layout.Find(name[dot+1:]); found {
			return Target{j, j.layout, span, name[dot+1:]}, nil
		}
		return Target{}, fmt.Errorf("job %d has no task %q: `muster tasks %d` lists them", j.id, name[dot+1:], j.id)
	}
	return Target{}, noJob
}
