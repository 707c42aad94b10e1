package agent

import (
	"slices"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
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

// An assignment is tasks of one template that have not started.
type assignment struct {
	job      *jobContext
	template *pb.Template
	// items has only the columns.
	items   *pb.Items
	need    resource.Amount
	recipes []*spec.Recipe
	// unreadable is why there is no recipe.
	unreadable error
	tasks      []task
}

type task struct {
	slot, attempt uint32
	index         int64
	row           [][]byte
	continuation  pb.Continuation
}

// enqueue keeps the queue in the server's order: higher priority first, then older job.
func (a *agent) enqueue(assigned *pb.Assignment) {
	queued := &assignment{job: a.jobs[assigned.Job], template: assigned.Template, need: resource.From(assigned.Template.Needs)}
	queued.recipes, queued.unreadable = spec.Recipes(assigned.Template, assigned.Items)
	if assigned.Items != nil {
		queued.items = &pb.Items{Columns: assigned.Items.Columns}
	}
	for _, run := range assigned.Runs {
		for i := range run.Count {
			row := spec.Row(assigned.Items, len(queued.tasks))
			queued.tasks = append(queued.tasks, task{run.Slot + i, run.Attempt, run.Index + int64(i)*run.Step, row, run.Continuation})
		}
	}
	priority := assigned.Template.Priority
	place := sort.Search(len(a.queue), func(i int) bool {
		other := a.queue[i]
		return other.template.Priority < priority || other.template.Priority == priority && other.job.id > assigned.Job
	})
	a.queue = slices.Insert(a.queue, place, queued)
	if a.leaving != "" {
		a.giveBack(everyTask)
	}
}

// giveBack returns to the server the queued tasks that are chosen.
func (a *agent) giveBack(chosen func(job, slot uint32) bool) {
	for _, queued := range a.queue {
		a.giveBackFrom(queued, chosen)
	}
	a.dropEmpty()
}

func (a *agent) giveBackFrom(queued *assignment, chosen func(job, slot uint32) bool) {
	queued.tasks = slices.DeleteFunc(queued.tasks, func(t task) bool {
		if !chosen(queued.job.id, t.slot) {
			return false
		}
		if a.news.returned == nil {
			a.news.returned = ranges.Tasks{}
		}
		a.news.returned.Add(queued.job.id, ranges.One(t.slot))
		a.news.hurry()
		return true
	})
}

func (a *agent) dropEmpty() {
	a.queue = slices.DeleteFunc(a.queue, func(queued *assignment) bool { return len(queued.tasks) == 0 })
}

func (a *agent) startWhatFits() {
	a.awaitsServer = false
	a.launchParts()
	if len(a.parts) > 0 && !a.bookParts() {
		return
	}
	emptied := false
	for i := 0; i < len(a.queue) && a.room.free.MilliCPUs > 0; i++ {
		queued := a.queue[i]
		if a.tooLate(queued.template) {
			a.giveBackFrom(queued, everyTask)
		}
		for len(queued.tasks) > 0 && a.mayStart(queued.template) {
			booking, fits := a.room.book(queued.need, queued.template.Pin)
			if !fits {
				break
			}
			next := queued.tasks[0]
			queued.tasks = queued.tasks[1:]
			at := &attempt{agent: a, job: queued.job, template: queued.template, task: next, booking: booking}
			if queued.unreadable != nil {
				a.start(at, func() (*proc.Process, error) { return nil, queued.unreadable })
			} else if at.recipe = queued.recipes[0]; at.job.needsSandbox(at.template) {
				a.startStaged(at, queued.items)
			} else {
				a.start(at, at.launch)
			}
		}
		emptied = emptied || len(queued.tasks) == 0
	}
	if emptied {
		a.dropEmpty()
	}
}
