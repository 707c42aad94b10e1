package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// An event tells the script what has become of a job of interpreters. It is one of these:
//
//   - a task has connected, if it has only the Job and the Task;
//   - a task has Ended, on noLink if it never connected;
//   - some tasks were cancelled before they ran, which Spare counts;
//   - a Warning.
type event struct {
	Job    uint32 `json:"job"`
	Task   uint32 `json:"task"`
	Ended  bool   `json:"ended"`
	Reason string `json:"reason"`
	Stderr string `json:"stderr"`
	Node   string `json:"node"`
	// Lost is set if the task did not end by itself, but with its node.
	Lost    bool   `json:"lost"`
	Warning string `json:"warning"`
	Spare   int    `json:"spare"`
}

// An interpreterJob sends the script the events of one job.
type interpreterJob struct {
	bridge  *bridge
	session *session.Session
	id      uint32
	// size is its number of tasks, and reported has the slots of those whose end has been passed on.
	size     uint32
	reported ranges.Set
	// warnings are those of the latest update.
	warnings []string
}

// serveInterpreters lets a job's tasks connect, and follows them in the background.
func (b *bridge) serveInterpreters(ctx context.Context, s *session.Session, id, size uint32) {
	b.links.listen(ctx, s.Dir)
	job := &interpreterJob{bridge: b, session: s, id: id, size: size}
	go job.follow(ctx)
}

func (j *interpreterJob) target() string { return fmt.Sprint(j.id) }

func (j *interpreterJob) send(link uint32, e event) {
	e.Job = j.id
	j.bridge.script.sendJSON(eventFrame, link, e)
}

// follow tells the script of each task's end, whatever becomes of the server.
func (j *interpreterJob) follow(ctx context.Context) {
	for ctx.Err() == nil {
		if isOver := j.watch(ctx); isOver {
			return
		}
		time.Sleep(retryPause)
	}
}

// watch follows the job for as long as the server answers, and reports whether all ends have been passed on.
func (j *interpreterJob) watch(ctx context.Context) (isOver bool) {
	for update, err := range j.session.Watch(ctx, j.target(), conn.WatchOptions{}) {
		if errors.Is(err, conn.ErrInvalid) {
			j.reportEnds(ctx, j.forgottenTasks(err))
			return true
		}
		if err != nil {
			return false
		}
		j.warn(update.Warnings)
		if j.session.CannotFinish(update) {
			_, _ = j.session.Cancel(ctx, j.target())
		}
		// What an error has left out comes with a later update.
		tasks, _ := newlyEnded(ctx, j.session, j.target(), &j.reported, update.Job.Counts)
		j.reportEnds(ctx, tasks)
		if j.reported.Len() == int(update.Job.Tasks) {
			j.bridge.held.remove(j.id)
			return true
		}
	}
	return false
}

// warn passes on the warnings that were not in the previous call.
func (j *interpreterJob) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(j.warnings, warning) {
			j.send(noLink, event{Warning: warning})
		}
	}
	j.warnings = warnings
}

// forgottenTasks makes up the ends that are still to be reported, after `muster forget` has dropped the job.
func (j *interpreterJob) forgottenTasks(cause error) []*pb.Task {
	var tasks []*pb.Task
	for slot := range j.size {
		if j.reported.Contains(slot) {
			continue
		}
		task := &pb.Task{Job: j.id, Slot: slot, Reason: cause.Error()}
		if j.bridge.links.isConnected(taskKey{j.id, slot}) {
			task.Attempts = []*pb.Attempt{{Node: "unknown"}}
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// reportEnds sends an event for each task that has run, and one for all that have not.
func (j *interpreterJob) reportEnds(ctx context.Context, tasks []*pb.Task) {
	var neverRan event
	for _, task := range tasks {
		if len(task.Attempts) == 0 {
			neverRan.Spare++
			neverRan.Reason = task.Reason
			continue
		}
		found := j.bridge.links.markEnded(taskKey{j.id, task.Slot})
		go j.reportEnd(ctx, task, found)
	}
	if neverRan.Spare > 0 {
		j.send(noLink, neverRan)
	}
}

// reportEnd sends a task's end after the last of its data. Its link is nil if it never connected.
func (j *interpreterJob) reportEnd(ctx context.Context, task *pb.Task, found *link) {
	last := task.Attempts[len(task.Attempts)-1]
	end := event{Ended: true, Reason: task.Reason, Node: last.Node, Lost: last.Interrupted}
	if task.State == pb.TaskState_TASK_STATE_FAILED {
		end.Stderr = j.stderrOf(ctx, task)
	}
	if found == nil {
		j.send(noLink, end)
		return
	}
	// A node that has not said how the task ended will send no more data either.
	j.bridge.links.close(found, last.ExitCode != nil)
	j.send(found.number, end)
}

// stderrOf returns the end of a failed task's standard error, or "" if that cannot be had.
func (j *interpreterJob) stderrOf(ctx context.Context, task *pb.Task) string {
	why, _ := j.session.Why(ctx, fmt.Sprintf("%d.%d", task.Job, task.Index))
	if len(why.Failures) == 0 || len(why.Failures[0].Examples) == 0 {
		return ""
	}
	return why.Failures[0].Examples[0].Stderr
}
