package core

import (
	"errors"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

var (
	errStopping  = errors.New("the server is stopping: run `muster up`, then try again")
	errTemporary = errors.New("this workspace is in use by a `muster run` with a temporary server, " +
		"which runs only its own work: use another workspace, or `muster up` once it has ended")
)

// Submit takes a job that spec.Check has accepted, or resumes the job of the same name.
func (c *Core) Submit(request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	if request.DryRun {
		return &pb.SubmitResponse{}, c.admit(request)
	}
	outcome, isRepeated := c.answers.find(request.Request)
	if !isRepeated {
		var err error
		if outcome, err = c.submit(request); err != nil {
			return nil, err
		}
	}
	j := c.jobs[outcome.subject-1]
	if j.isForgotten {
		return nil, forgottenError(j.id)
	}
	// A replay repeats its requests to the temporary server that takes it up again.
	if isRepeated && request.Own {
		c.takeOn(j)
	}
	response := &pb.SubmitResponse{Job: j.view(), Resumed: outcome.isResumed, Warnings: c.warnings(j)}
	if outcome.isResumed {
		response.Cursor = j.outputEnd
		response.IsEdit = j.request == request.Request && j.replaces != 0
	}
	return response, nil
}

func (c *Core) submit(request *pb.SubmitRequest) (answer, error) {
	if err := c.admit(request); err != nil {
		return answer{}, err
	}
	if old := c.resumed(request); old != nil {
		return c.resume(old, request)
	}
	if err := c.checkFiles(request.Spec, nil); err != nil {
		return answer{}, err
	}
	if err := c.scripts.checkAlias(request.Spec); err != nil {
		return answer{}, err
	}
	submitted := &pb.JobSubmitted{Job: uint32(len(c.jobs) + 1), Spec: request.Spec}
	if err := c.findEarlierJobs(submitted, nil); err != nil {
		return answer{}, err
	}
	return c.addJob(request, submitted), nil
}

func (c *Core) addJob(request *pb.SubmitRequest, submitted *pb.JobSubmitted) answer {
	if parent, err := numbered(c.jobs, "job", request.Parent); err == nil && parent.held > 0 {
		submitted.Parent = parent.id
	}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_JobSubmitted{JobSubmitted: submitted}})
	j := c.jobs[submitted.Job-1]
	c.takeOn(j)
	for _, earlier := range j.after {
		if earlier.endedWithoutSuccess() {
			c.failedJobs = append(c.failedJobs, earlier)
		}
	}
	for _, id := range j.awaitsAny {
		c.cancelIfFallback(j, c.jobs[id-1])
	}
	for _, g := range j.groups {
		c.noteUnsuccessfulBefore(g)
	}
	c.cancelDependents()
	c.recallMemory(j)
	return answer{subject: j.id, isResumed: submitted.Replaces != 0}
}

// admit changes nothing but the request.
func (c *Core) admit(request *pb.SubmitRequest) error {
	parent, _ := numbered(c.jobs, "job", request.Parent)
	isOwn := request.Own || parent != nil && parent.isOwn
	switch {
	case c.isStopping():
		return errStopping
	case request.Resume && request.Spec.Name == "":
		return errors.New("--resume needs the job's --name")
	case c.settings.Temporary && !isOwn:
		return errTemporary
	case request.Spec.Cluster != nil:
		return c.admitCluster(request)
	case request.MustFit:
		return c.checkGroupsFit(request.Spec.Groups)
	}
	return nil
}

func (c *Core) checkGroupsFit(groups []*pb.Group) error {
	checked := map[classKey]bool{}
	for number, group := range groups {
		// spec.Check has seen to the error.
		templates, _, _ := spec.RowSizes(group)
		for _, template := range templates {
			key := keyOf(template)
			if checked[key] {
				continue
			}
			checked[key] = true
			if err := c.checkFit(newClass(template)); err != nil {
				return &spec.GroupError{Group: number, Name: group.Name, Err: err}
			}
		}
	}
	return nil
}

// takeOn makes this server run a job, and those that its tasks have submitted, even if the server is temporary.
func (c *Core) takeOn(j *job) {
	j.isOwn = true
	c.recountJob(j)
	for _, child := range j.children {
		c.takeOn(child)
	}
}

// runs reports whether this server places the job's tasks.
func (c *Core) runs(j *job) bool { return c.isServing && (j.isOwn || !c.settings.Temporary) }

func (c *Core) applyJobSubmitted(fact *pb.Fact, submitted *pb.JobSubmitted) error {
	if err := checkNext(c.jobs, "job", submitted.Job); err != nil {
		return err
	}
	j := &job{
		id:        submitted.Job,
		request:   fact.Request,
		submitted: fact.Time,
		standing:  sched.Job{ID: submitted.Job},
	}
	var err error
	if j.spec, err = c.unpackSpec(j, submitted.Spec); err != nil {
		return err
	}
	j.layout = spec.NewLayout(j.spec)
	j.ledger.size = j.layout.Size()
	j.standing.HasOneTask = j.layout.Size() == 1
	if j.spec.Cluster != nil {
		c.addCluster(j)
	}
	if err := c.addGroups(j); err != nil {
		return err
	}
	if err := c.setAfter(j, submitted.After); err != nil {
		return err
	}
	if err := c.addSteps(j, submitted); err != nil {
		return err
	}
	if parent, err := numbered(c.jobs, "job", submitted.Parent); err == nil {
		j.parent = parent.id
		parent.children = append(parent.children, j)
	}
	c.jobs = append(c.jobs, j)
	if j.spec.Name != "" {
		j.namesake = c.jobsByName[j.spec.Name]
		c.jobsByName[j.spec.Name] = j
	}
	c.claimFiles(j)
	c.scripts.add(j)
	c.answers.keep(j.request, answer{subject: j.id, isResumed: submitted.Replaces != 0})
	return c.inherit(j, submitted, fact.Time)
}

func (c *Core) addGroups(j *job) error {
	after, err := spec.Dependencies(j.spec)
	if err != nil {
		return err
	}
	for number, described := range j.spec.Groups {
		span := j.layout.Span(number)
		g := &group{job: j, span: span}
		g.setSpec(described)
		c.addToCounts(g, waiting, span.Len())
		if j.cluster != nil {
			g.addDemand(described.Template, j.cluster.newClass(described.Template, span.Start == headSlot))
		} else if err := c.setUsualDemands(g); err != nil {
			return err
		}
		g.addUnplaced(span)
		j.groups = append(j.groups, g)
	}
	for number, g := range j.groups {
		for _, position := range after[number].After {
			earlier := j.groups[position]
			g.after = append(g.after, earlier)
			earlier.dependents = append(earlier.dependents, g)
		}
		g.blockers = len(g.after)
		for _, position := range after[number].AfterAny {
			j.groups[position].followers = append(j.groups[position].followers, g)
			g.awaitedEnds++
		}
		for _, position := range after[number].AfterEach {
			if err := c.addLink(j.groups[position], g); err != nil {
				return err
			}
		}
	}
	return nil
}

// setAfter replaces the jobs that a job waits for.
func (c *Core) setAfter(j *job, ids []uint32) error {
	for _, earlier := range j.after {
		earlier.dependents = without(earlier.dependents, j)
	}
	j.after, j.blockers = nil, 0
	j.awaits = ids
	for _, id := range ids {
		earlier, err := numbered(c.jobs, "job", id)
		if err != nil {
			return err
		}
		j.after = append(j.after, earlier)
		earlier.dependents = append(earlier.dependents, j)
		if earlier.state() != succeeded {
			j.blockers++
		}
	}
	return nil
}
