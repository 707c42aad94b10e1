package core

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A page of tasks holds at most pageTasks, found among at most pageScan.
const (
	pageTasks = 2000
	pageScan  = 200_000
)

func (n *counts) addTo(sum *pb.TaskCounts) *pb.TaskCounts {
	sum.Waiting += n[waiting]
	sum.Running += n[running]
	sum.Succeeded += n[succeeded]
	sum.Failed += n[failed]
	sum.Cancelled += n[cancelled]
	return sum
}

func (n *counts) view() *pb.TaskCounts { return n.addTo(&pb.TaskCounts{}) }

// Status sums up the workspace.
func (c *Core) Status() *pb.Status {
	status := &pb.Status{
		Tasks:    c.tasks.view(),
		Nodes:    uint32(len(c.liveNodes)),
		Pools:    uint32(len(c.pools)),
		Problem:  c.holdReason,
		Warnings: c.workspaceWarnings(),
	}
	status.PilotsQueued, status.PilotsRunning = c.countPilots(func(*pilot) bool { return true })
	for _, n := range c.liveNodes {
		used, _ := n.used()
		status.MilliCpus += n.offer.MilliCPUs
		status.MilliCpusUsed += used.MilliCPUs
		status.MilliGpus += n.offer.MilliGPUs
		status.MilliGpusUsed += used.MilliGPUs
	}
	status.Jobs = uint32(len(c.jobs) - c.forgottenJobs)
	return status
}

// shownState is the state that users see.
func (j *job) shownState() pb.TaskState {
	state := j.state()
	// Between two tasks of an array none may be running, but the job is under way.
	if state == waiting && j.held > 0 && j.started != 0 {
		return running
	}
	return state
}

func (j *job) view() *pb.Job {
	var heirs []uint32
	for _, heir := range j.heirs {
		heirs = append(heirs, heir.id)
	}
	return &pb.Job{
		Id:         j.id,
		Name:       j.spec.Name,
		State:      j.shownState(),
		Tasks:      j.tasks.view(),
		Command:    j.groups[0].command(),
		Submitted:  j.submitted,
		Started:    j.started,
		Finished:   j.finished,
		Parent:     j.parent,
		Service:    j.isService(),
		Replaces:   j.replaces,
		ReplacedBy: j.replacedBy,
		Heirs:      heirs,
		Finishing:  j.hook.isOwed || j.hook.isRunning,
	}
}

// isService reports whether the job stays up until it is stopped.
func (j *job) isService() bool {
	if j.cluster != nil {
		return len(j.spec.Cluster.Driver) == 0
	}
	return j.groups[0].spec.Template.Channel != nil
}

func (g *group) command() [][]byte {
	template := g.spec.Template
	if len(template.Command) > 0 {
		return spec.ShownCommand(template)
	}
	return spec.Templates(template)[0].Command
}

// Clients lists those that have unfinished jobs.
func (c *Core) Clients() (clients []*pb.Client) {
	type identity struct {
		host, script string
		pid          int32
	}
	known := map[identity]*pb.Client{}
	for _, j := range c.jobs {
		if j.tasks.areFinished() {
			continue
		}
		origin := j.spec.Origin
		id := identity{origin.GetHost(), origin.GetScript(), origin.GetPid()}
		client := known[id]
		if client == nil {
			client = &pb.Client{Origin: origin, Since: j.submitted, Tasks: &pb.TaskCounts{}}
			known[id] = client
			clients = append(clients, client)
		}
		client.Jobs = append(client.Jobs, j.id)
		j.tasks.addTo(client.Tasks)
		if j.groups[0].spec.Template.Channel.GetActor() && j.tasks[running] > 0 {
			client.Actors = append(client.Actors, j.spec.Name)
		}
	}
	return clients
}

// Tasks returns a page of the target's tasks.
func (c *Core) Tasks(t Target, request *pb.ListTasksRequest) *pb.TaskList {
	return c.TasksInOrder(t, request, nil)
}

// TasksInOrder takes all slots of the target's Span in another order, or nil.
func (c *Core) TasksInOrder(t Target, request *pb.ListTasksRequest, order []uint32) *pb.TaskList {
	list := &pb.TaskList{Target: t.String(), Columns: t.Columns()}
	place := max(t.span.Start, request.FromSlot)
	isFiltered := len(request.States) > 0
	if isFiltered && !request.FinishedPrefix && !t.job.tasks.hasAny(request.States) {
		place = max(place, t.span.End)
	}
	isSorted := len(order) == t.span.Len()
	most := min(pageTasks, int(cmp.Or(request.Limit, pageTasks)))
	for end := min(t.span.End, place+pageScan); place < end && len(list.Tasks) < most; place++ {
		slot := place
		if isSorted {
			slot = order[place-t.span.Start]
		}
		if !t.chosen.Contains(slot) {
			continue
		}
		phase := t.job.phaseOf(slot)
		if request.FinishedPrefix && !phase.isFinal() {
			break
		}
		if isFiltered && !slices.Contains(request.States, phase.state()) {
			continue
		}
		list.Tasks = append(list.Tasks, c.task(t.job, slot))
		if isSorted {
			list.Places = append(list.Places, place)
		}
	}
	list.NextSlot = place
	list.More = place < t.span.End
	return list
}

// Columns lists those that any of the target's tasks has.
func (t Target) Columns() (columns []string) {
	isListed := map[string]bool{}
	for number, g := range t.job.groups {
		names := t.layout.Columns(number)
		if len(names) == 0 || len(t.chosen.Within(g.span)) == 0 {
			continue
		}
		for _, name := range names {
			if !isListed[name] {
				isListed[name] = true
				columns = append(columns, name)
			}
		}
	}
	return columns
}

// TasksNotIn yields those of some tasks of the target's job that are not in a state.
func (c *Core) TasksNotIn(state pb.TaskState, t Target, slots ranges.Set) iter.Seq[*pb.Task] {
	return func(yield func(*pb.Task) bool) {
		for slot := range slots.All() {
			if t.job.stateOf(slot) != state && !yield(c.task(t.job, slot)) {
				return
			}
		}
	}
}

func (c *Core) task(j *job, slot uint32) *pb.Task {
	task := &pb.Task{
		Job:   j.id,
		Slot:  slot,
		Index: j.layout.Index(slot),
		Name:  j.layout.Name(slot),
		State: j.stateOf(slot),
	}
	task.Item, task.Cells = j.layout.ShownItem(slot)
	task.Attempts = c.attemptsLeftBehind(j, slot)
	for _, earlier := range j.ledger.earlier[slot] {
		task.Attempts = append(task.Attempts, c.attempt(j, slot, earlier))
	}
	if current := j.ledger.peek(slot); current.phase.hasBegun() {
		current.output = j.outputOf(slot)
		task.Attempts = append(task.Attempts, c.attempt(j, slot, current))
	}
	if task.State == cancelled {
		task.Reason = j.cancellationOf(slot).reason
	} else if len(task.Attempts) > 0 {
		task.Reason = task.Attempts[len(task.Attempts)-1].Reason
	}
	return task
}

func (c *Core) attempt(j *job, slot uint32, r record) *pb.Attempt {
	output := r.output
	j, slot, r = c.original(j, slot, r)
	attempt := &pb.Attempt{
		Number:        r.attempts,
		Node:          c.nodes[r.node-1].name(),
		Started:       r.started,
		CpuTime:       r.cpuTime,
		PeakMemoryKib: r.peakKiB,
		GpuUse:        c.gpuUseOf(j, slot, r),
		Output:        output,
		Interrupted:   isInterruption(r.ending()),
		Outcome:       r.ending(),
		Alternative:   uint32(r.alternative),
	}
	attempt.HasAlternatives = j.groupOf(slot).demandAt(r).class.Or != nil
	if r.hasResult() {
		j.describeResult(attempt, r)
	}
	if kept := j.ledger.gangOf(slot, r); kept != nil {
		c.describeGang(attempt, j.layout.Member(slot, kept.member), kept)
	}
	return attempt
}

func (j *job) describeResult(attempt *pb.Attempt, r record) {
	if r.started != 0 {
		attempt.Finished = r.started + r.duration
	}
	if r.exitCode >= 0 {
		attempt.ExitCode = new(int32(r.exitCode))
	}
	attempt.Reason = j.reason(r)
	if r.ending() == pb.Outcome_OUTCOME_OUT_OF_MEMORY {
		attempt.Reason += ", peak " + units.FormatSize((r.peakKiB+1023)/1024)
	}
}

// describeGang adds to an attempt its nodes, and the member that its reason is about.
func (c *Core) describeGang(attempt *pb.Attempt, member string, kept *gangAttempt) {
	for _, p := range kept.parts {
		attempt.Nodes = append(attempt.Nodes, c.nodes[p.Node-1].name())
	}
	attempt.Member = kept.member
	if kept.member == 0 || member == "" {
		return
	}
	attempt.MemberName = member
	// Members are numbered role by role, and within a role part by part.
	counted := uint32(0)
	for role := range kept.parts[0].Counts {
		for i, p := range kept.parts {
			counted += p.Counts[role]
			if counted >= kept.member {
				attempt.Reason = fmt.Sprintf("%s on %s: %s", member, attempt.Nodes[i], attempt.Reason)
				return
			}
		}
	}
}
