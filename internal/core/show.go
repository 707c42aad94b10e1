package core

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// mostMembersShown bounds the description of a gang.
const mostMembersShown = 1000

// A run is an attempt in the job that has run it, or the attempt that a task waits for.
type run struct {
	job    *job
	slot   uint32
	record record
	demand *demand
	// gang is nil unless it is one that has been launched.
	gang *gangAttempt
}

func (c *Core) runOf(j *job, slot uint32, r record) run {
	j, slot, r = c.original(j, slot, r)
	return run{j, slot, r, j.groupOf(slot).demandAt(r), j.ledger.gangOf(slot, r)}
}

// runsOf is in the order of a Task's attempts.
func (c *Core) runsOf(j *job, slot uint32) (runs []run) {
	own := slices.Clone(j.ledger.earlier[slot])
	if current := j.ledger.peek(slot); current.phase.hasBegun() {
		own = append(own, current)
	}
	if source, first, hasLeftSome := j.leftBehindIn(slot); hasLeftSome {
		runs = c.runsOf(c.jobs[source.job-1], source.slot)
		runs = slices.DeleteFunc(runs, func(r run) bool { return r.record.attempts >= first })
	}
	for _, r := range own {
		runs = append(runs, c.runOf(j, slot, r))
	}
	return runs
}

// latestRun is the next one of a task that waits, or that has never run.
func (c *Core) latestRun(j *job, slot uint32) run {
	runs := c.runsOf(j, slot)
	if len(runs) > 0 && j.stateOf(slot) != waiting {
		return runs[len(runs)-1]
	}
	next := record{attempts: j.ledger.peek(slot).attempts + 1}
	return run{job: j, slot: slot, record: next, demand: j.groupOf(slot).demandOf(slot)}
}

// checkOneTask says how to choose one of several. command is the one that needs it.
func (t Target) checkOneTask(command string) error {
	if t.isOneTask() {
		return nil
	}
	if t.span.Len() == 0 {
		return fmt.Errorf("%s has no tasks", t)
	}
	example, which := t.span.Start, ""
	for _, state := range []pb.TaskState{failed, running} {
		if slot, isFound := t.firstIn(state); isFound {
			example, which = slot, ", which is running"
			if state == failed {
				which = ", which has failed"
			}
			break
		}
	}
	return fmt.Errorf("%s is %s: name one, as in `muster %s %d.%d`%s; `muster tasks %d` lists them",
		t.title(), text.Count(t.chosen.Len(), "task"), command, t.job.id, t.layout.Index(example), which, t.job.id)
}

func (t Target) title() string {
	if t.isWholeJob() {
		return "job " + t.String()
	}
	return t.String()
}

func (t Target) firstIn(state pb.TaskState) (slot uint32, isFound bool) {
	if t.job.tasks[state] == 0 {
		return 0, false
	}
	for slot, r := range t.job.ledger.current {
		if r.phase.state() == state && t.chosen.Contains(slot) {
			return slot, true
		}
	}
	return 0, false
}

// Show describes a target of one task. It leaves the ends of its output to the caller.
func (c *Core) Show(t Target) (*pb.TaskDetails, error) {
	return c.ShowAttempt(t, &pb.AttemptRequest{MostMembers: mostMembersShown})
}

// chosenRun takes 0 for the latest.
func (c *Core) chosenRun(t Target, number uint32) (run, error) {
	if number == 0 {
		return c.latestRun(t.job, t.span.Start), nil
	}
	for _, ran := range c.runsOf(t.job, t.span.Start) {
		if ran.record.attempts == number {
			return ran, nil
		}
	}
	return run{}, fmt.Errorf("%s has no attempt %d", t.title(), number)
}

// ShowAttempt is Show with the processes of any attempt.
func (c *Core) ShowAttempt(t Target, request *pb.AttemptRequest) (*pb.TaskDetails, error) {
	if err := t.checkOneTask("show"); err != nil {
		return nil, err
	}
	j, slot := t.job, t.span.Start
	chosen, err := c.chosenRun(t, request.Attempt)
	if err != nil {
		return nil, err
	}
	details := &pb.TaskDetails{Task: c.task(j, slot), Request: chosen.request()}
	for _, ran := range c.runsOf(j, slot) {
		details.Attempts = append(details.Attempts, &pb.AttemptDetails{
			Job: ran.job.id, Request: ran.request(), Env: ran.process(gang.Member{}).Env,
		})
	}
	members := chosen.members()
	whole := chosen.demand.template.Gang
	if whole != nil {
		details.Members = uint32(len(members))
	}
	from := min(int(request.FromMember), len(members)-1)
	to := from + int(min(max(request.MostMembers, 1), mostMembersShown))
	for _, member := range members {
		hasFailed := chosen.gang != nil && int(chosen.gang.member) == member.Number+1
		isNamed := request.Member != "" && gang.Name(whole, member.Number) == request.Member
		if isInPage := member.Number >= from && member.Number < to; !isInPage && !hasFailed && !isNamed {
			continue
		}
		process := chosen.process(member)
		if id := chosen.nodeOf(member); id != 0 {
			process.Node = c.nodes[id-1].name()
		}
		details.Processes = append(details.Processes, process)
	}
	return details, nil
}

func (r run) request() *pb.Request {
	need := r.demand.class.alternative(r.record.alternative).WholeNeed()
	if r.gang != nil {
		need = r.gang.need()
	}
	return &pb.Request{Needs: need.Proto(), TimeLimit: r.demand.template.TimeLimit}
}

// members has one for a task that is no gang.
func (r run) members() []gang.Member {
	if r.gang != nil {
		return slices.Collect(gang.Members(r.gang.parts))
	}
	whole := &pb.Part{}
	for role := range spec.Templates(r.demand.template) {
		whole.Counts = append(whole.Counts, uint32(spec.Ranks(r.demand.template, role)))
	}
	return slices.Collect(gang.Members([]*pb.Part{whole}))
}

// nodeOf returns 0 for a run that has not begun.
func (r run) nodeOf(member gang.Member) uint32 {
	if r.gang != nil {
		return r.gang.parts[member.Peer].Node
	}
	return r.record.node
}

func (r run) process(member gang.Member) *pb.Process {
	j, task := r.job, r.demand.template
	values := placeholder.Values{
		Index:   j.layout.OwnIndex(r.slot),
		Job:     j.id,
		Attempt: r.record.attempts,
		Row:     j.layout.ShownRow(r.slot),
		Gang:    gang.UnplacedValues(task.Gang, member.Role, member.Rank),
	}
	if r.gang != nil {
		values.Gang = gang.PlacedValues(task.Gang, member, len(r.gang.parts))
	}
	process := spec.ShownProcess(task, r.demand.group.spec.Items, member.Role, string(j.spec.Directory), values)
	process.Member = gang.Name(task.Gang, member.Number)
	return process
}
