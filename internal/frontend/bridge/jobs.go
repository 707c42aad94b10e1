package bridge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

const (
	mostLogBytes = 1 << 30
	// mostResults is about how many tasks one answer holds.
	mostResults = 4000
)

func (r *request) timeout() time.Duration { return time.Duration(r.Seconds * float64(time.Second)) }

func (r *request) why(ctx context.Context) (any, error) { return r.session.Why(ctx, r.Target) }

func (r *request) cancel(ctx context.Context) (any, error) {
	if r.Constraint != nil {
		return r.session.CancelWhere(ctx, r.Target, *r.Constraint)
	}
	if !r.Unplaced {
		return r.session.Cancel(ctx, r.Target)
	}
	_, err := r.session.Server.Cancel(ctx, &pb.ChangeRequest{Target: r.Target, Unplaced: true})
	return nil, serverError(err)
}

func (r *request) retry(ctx context.Context) (any, error) {
	retry := conn.Retry{Target: r.Target, Succeeded: r.Succeeded}
	if r.Constraint != nil {
		// One that is empty is a mistake, and must not stand for all.
		retry.Constraint = cmp.Or(*r.Constraint, " ")
	}
	var settings []option.Setting
	for _, flag := range r.Flags {
		o, _ := option.Named(flag[0])
		o.Name = flag[0]
		settings = append(settings, option.Setting{Option: o, Value: flag[1]})
	}
	var err error
	if retry.Amendment, err = option.Amendment(settings); err != nil {
		return nil, conn.Invalid(err)
	}
	retried, err := r.session.Retry(ctx, retry)
	return retried.GetTasks(), err
}

// watch returns how the target stands when it has finished, or when the request's time is up.
func (r *request) watch(ctx context.Context) (any, error) {
	return r.watchUntil(ctx, func(conn.Update) bool { return false })
}

// watchUntil returns the first update that is enough, or else the last one within the request's time.
func (r *request) watchUntil(ctx context.Context, isEnough func(conn.Update) bool) (conn.Update, error) {
	deadline := time.Now().Add(r.timeout())
	var last conn.Update
	for update, err := range r.session.Watch(ctx, r.Target, conn.WatchOptions{}) {
		if err != nil {
			return conn.Update{}, err
		}
		last = update
		if isEnough(last) || !time.Now().Before(deadline) {
			break
		}
	}
	if r.session.CannotFinish(last) && !last.State.Finished() {
		return conn.Update{}, fmt.Errorf("job %d cannot finish: %s", last.Job.ID, strings.Join(last.Warnings, "; "))
	}
	return last, nil
}

// results returns tasks that have ended, and that the script has not seen.
func (r *request) results(ctx context.Context) (any, error) {
	hasUnseen := func(update conn.Update) bool { return int(view.Ended(update.Job.Counts)) > r.Seen.Len() }
	update, err := r.watchUntil(ctx, hasUnseen)
	if err != nil {
		return nil, err
	}
	tasks, err := newlyEnded(ctx, r.session, r.Target, &r.Seen, update.Job.Counts)
	if err != nil {
		return nil, err
	}
	return map[string]any{
		"tasks":    view.All(tasks, view.TaskOf),
		"seen":     r.Seen,
		"more":     r.Seen.Len() < int(update.Job.Tasks),
		"warnings": update.Warnings,
	}, nil
}

// newlyEnded returns up to a few pages of the ended tasks whose slots are not yet seen, and adds those to seen. It
// stops once it has as many as counts says have ended. With an error, it returns what it has added before.
func newlyEnded(ctx context.Context, s *session.Session, job string, seen *ranges.Set, counts view.Counts) (
	[]*pb.Task, error,
) {
	request := &pb.ListTasksRequest{Target: job, States: []pb.TaskState{
		pb.TaskState_TASK_STATE_SUCCEEDED, pb.TaskState_TASK_STATE_FAILED, pb.TaskState_TASK_STATE_CANCELLED,
	}}
	wanted := min(int(view.Ended(counts))-seen.Len(), mostResults)
	var tasks []*pb.Task
	for len(tasks) < wanted {
		request.FromSlot = firstUnseen(*seen, request.FromSlot)
		page, err := s.Server.ListTasks(ctx, request)
		if err != nil {
			return tasks, serverError(err)
		}
		for _, task := range page.Tasks {
			if !seen.Contains(task.Slot) {
				seen.Add(ranges.One(task.Slot))
				tasks = append(tasks, task)
			}
		}
		if !page.More {
			break
		}
		request.FromSlot = page.NextSlot
	}
	return tasks, nil
}

func firstUnseen(seen ranges.Set, from uint32) uint32 {
	if !seen.Contains(from) {
		return from
	}
	return seen.Within(ranges.Span{Start: from, End: math.MaxUint32})[0].End
}

// logs returns one stream of all the target's output so far.
func (r *request) logs(ctx context.Context) (any, error) {
	// JSON would show a nil slice as null.
	log := []byte{}
	for pieces, err := range r.session.Logs(ctx, r.Target, conn.LogOptions{Attempt: r.Attempt}) {
		if err != nil {
			return nil, err
		}
		for _, piece := range pieces {
			if piece.Stderr == r.Stderr {
				log = append(log, piece.Data...)
			}
		}
		if len(log) > mostLogBytes {
			return nil, conn.Invalidf("the output is over 1 GiB: read it a task at a time, or with `muster logs`")
		}
	}
	return log, nil
}

// output returns what has come since the cursor.
func (r *request) output(ctx context.Context) (any, error) {
	watch := &pb.WatchRequest{Target: r.Target, Output: true, Cursor: r.Cursor, Wait: int64(r.timeout())}
	response, err := r.session.Server.Watch(ctx, watch)
	if err != nil {
		return nil, serverError(err)
	}
	return map[string]any{
		"pieces":   response.Blocks,
		"cursor":   response.Cursor,
		"over":     !response.More && response.Job.Finished != 0,
		"warnings": response.Warnings,
	}, nil
}
