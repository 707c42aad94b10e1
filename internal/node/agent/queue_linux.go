package agent

import (
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

// assignmentData is what the agent needs to start the tasks of an assignment.
type assignmentData struct {
	job *jobContext
	// items has only the columns.
	items   *pb.Items
	recipes []*spec.CommandTemplate
	// recipeErr is why there is no recipe.
	recipeErr error
}

func (a *agent) newQueue() *runqueue.Queue[assignmentData, *part] {
	return runqueue.New(a.share.Resources, a.pinningTopology, runqueue.Hooks[assignmentData, *part]{
		Start:      a.startTask,
		PartBooked: (*part).booked,
		Returned:   a.pending.addReturned,
		MayStart:   a.mayStart,
		TooLate:    a.tooLate,
	})
}

func (a *agent) enqueue(assigned *pb.Assignment) {
	data := assignmentData{job: a.jobs[assigned.Job]}
	data.recipes, data.recipeErr = spec.CommandTemplates(assigned.Template, assigned.Items)
	if assigned.Items != nil {
		data.items = &pb.Items{Columns: assigned.Items.Columns}
	}
	a.queue.Add(assigned, data)
	if a.leaving != "" {
		a.queue.Recall(runqueue.Every)
	}
}

func (a *agent) startWhatFits() {
	a.awaitsServer = false
	a.retryLaunches()
	if a.bookShells() {
		a.queue.StartWhatFits()
	}
}

func (a *agent) startTask(from *runqueue.Assignment[assignmentData], task runqueue.Task, booking runqueue.Booking) {
	data := &from.Data
	at := &attempt{agent: a, job: data.job, template: from.Template, task: task, booking: booking}
	if data.recipeErr != nil {
		at.begin()
		at.failToStart(data.recipeErr)
		return
	}
	at.recipe = data.recipes[0]
	if at.job.needsSandbox(at.template) {
		at.startStaged(data.items)
	} else {
		at.start(at.launch)
	}
}

// mayStart keeps a node that the server may have given up from replacing the files of its tasks' successors. If the
// node has not heard from the server lately, it asks.
func (a *agent) mayStart(task *pb.Template) bool {
	if !spec.WritesOnNode(task) {
		return true
	}
	confirmed := a.outbox.confirmedAt()
	// The wall clock, which Round(0) selects, also counts the time in which a machine sleeps.
	silence := max(time.Since(confirmed), time.Since(confirmed.Round(0)))
	if silence < a.safeSilence {
		return true
	}
	a.awaitsServer = true
	needsReport := a.outbox.awaitAcknowledgement()
	if needsReport {
		a.pending.sendNow()
	}
	return false
}

// tooLate reports whether time has run out for a task since the server placed it.
func (a *agent) tooLate(task *pb.Template) bool {
	if a.endsAt.IsZero() {
		return false
	}
	needed := max(time.Duration(task.MinTime), time.Duration(task.Warning.GetLead()))
	if needed == 0 {
		needed = spec.DefaultLead(a.endsAt.Sub(a.joinedAt))
	}
	return time.Until(a.endsAt) < needed
}
