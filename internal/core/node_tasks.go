package core

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// mostTasksShown bounds the list of a node's tasks.
const mostTasksShown = 100

func (c *Core) addTasks(worker *pb.Worker, n *node) {
	if n.isGone() {
		c.addPastTasks(worker, n)
		return
	}
	tasks := n.runningTasks()
	worker.TaskCount = uint32(len(tasks))
	for _, task := range tasks[:min(len(tasks), mostTasksShown)] {
		worker.Tasks = append(worker.Tasks, c.task(c.jobs[task.job-1], task.slot))
	}
}

// A pastAttempt is one that a gone node has run.
type pastAttempt struct {
	taskKey
	number  uint32
	started int64
}

// addPastTasks lists the node's last attempts, newest first. Each is a task with only that attempt, and its state.
func (c *Core) addPastTasks(worker *pb.Worker, n *node) {
	var newest []pastAttempt
	for attempt := range c.attemptsOn(n) {
		worker.TaskCount++
		newest = append(newest, attempt)
		if len(newest) == 10*mostTasksShown {
			newest = newestAttempts(newest)
		}
	}
	for _, past := range newestAttempts(newest) {
		j := c.jobs[past.job-1]
		task := c.task(j, past.slot)
		r := j.ledger.attempt(past.slot, past.number)
		attempt := c.attempt(j, past.slot, r)
		task.Attempts = []*pb.Attempt{attempt}
		task.Reason = attempt.Reason
		task.State = r.attemptState()
		worker.Tasks = append(worker.Tasks, task)
	}
}

func newestAttempts(attempts []pastAttempt) []pastAttempt {
	slices.SortFunc(attempts, func(a, b pastAttempt) int {
		return cmp.Or(cmp.Compare(b.started, a.started), b.compare(a.taskKey))
	})
	return attempts[:min(len(attempts), mostTasksShown)]
}

// attemptsOn reads the records of all jobs that may have run in a gone node's time.
func (c *Core) attemptsOn(n *node) iter.Seq[pastAttempt] {
	return func(yield func(pastAttempt) bool) {
		for _, j := range c.jobs {
			if j.isForgotten || j.submitted > n.left {
				continue
			}
			for slot, r := range j.ledger.attempts {
				ranHere := r.node == n.id || slices.Contains(j.ledger.furtherNodes(slot, r), n.id)
				if ranHere && !r.isReused() && !yield(pastAttempt{taskKey{j.id, slot}, r.attempts, r.started}) {
					return
				}
			}
		}
	}
}
