package agent

import (
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// jobContext is what all of a job's tasks share on this node.
type jobContext struct {
	id        uint32
	env       *taskenv.Base
	directory string
	// lacksFolder gives each task a sandbox, as the node does not have the job's folder.
	lacksFolder bool
	umask       int
	wary        bool
	programs    programCache
}

func (a *agent) newJobContext(context *pb.JobContext) *jobContext {
	if !context.SameEnvironment {
		a.lastEnvironment = a.site.Base(text.Strings(context.Environment))
	}
	job := &jobContext{
		id: context.Job, env: a.lastEnvironment, directory: string(context.Directory), umask: a.umask, wary: context.Wary, programs: programCache{},
	}
	if context.Umask != nil {
		job.umask = int(*context.Umask)
	}
	if a.lacks(job.directory) {
		job.directory, job.lacksFolder = a.config.Sandbox, true
	}
	return job
}

// lacks also knows a folder that an image only happens to have, such as /tmp, and that goes with the pilot.
func (a *agent) lacks(folder string) bool {
	if !a.config.Apart && !a.config.InImage {
		return false
	}
	var own, root unix.Stat_t
	if checkFolder(folder) != nil || unix.Stat(folder, &own) != nil {
		return true
	}
	return a.config.Apart && a.config.InImage && unix.Stat("/", &root) == nil && own.Dev == root.Dev
}

func (j *jobContext) needsSandbox(task *pb.Template) bool { return j.lacksFolder || spec.Stages(task) }

// assignmentData is what the agent needs to start the tasks of an assignment.
type assignmentData struct {
	job *jobContext
	// items has only the columns.
	items   *pb.Items
	recipes []*spec.Recipe
	// unreadable is why there is no recipe.
	unreadable error
}

func (a *agent) newQueue() *runqueue.Queue[assignmentData, *part] {
	return runqueue.New(a.share.Resources, a.share.CPUs, runqueue.Hooks[assignmentData, *part]{
		Start:      a.startTask,
		PartBooked: (*part).booked,
		Returned:   a.news.addReturned,
		MayStart:   a.mayStart,
		TooLate:    a.tooLate,
	})
}

func (a *agent) enqueue(assigned *pb.Assignment) {
	data := assignmentData{job: a.jobs[assigned.Job]}
	data.recipes, data.unreadable = spec.Recipes(assigned.Template, assigned.Items)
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
	a.launchParts()
	a.queue.StartWhatFits()
}

func (a *agent) startTask(from *runqueue.Assignment[assignmentData], task runqueue.Task, booking runqueue.Booking) {
	data := &from.Data
	at := &attempt{agent: a, job: data.job, template: from.Template, task: task, booking: booking}
	if data.unreadable != nil {
		a.start(at, func() (*proc.Process, error) { return nil, data.unreadable })
		return
	}
	at.recipe = data.recipes[0]
	if at.job.needsSandbox(at.template) {
		a.startStaged(at, data.items)
	} else {
		a.start(at, at.launch)
	}
}
