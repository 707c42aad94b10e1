package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/compat/tfrun"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A request has the fields that its operation needs.
type request struct {
	bridge *bridge
	site   *session.Session

	Do string
	// ID makes a submission safe to repeat.
	ID     string
	Target string

	// A submission is a Table, a Framework with Flags, or TensorFlow. It has the script's folder and variables.
	Table       map[string]any
	Framework   string
	TensorFlow  *tfrun.Cluster
	Items       map[string]items
	Name        string
	Folder      []byte
	Environment [][]byte
	Umask       *uint32
	Resume      bool
	// Serves is "calls" or "actor" for a job whose tasks the script talks to.
	Serves string

	Flags     [][2]string
	Arguments []string
	Seconds   float64
	Cursor    int64
	Seen      ranges.Set
	Stderr    bool
	Unplaced  bool
	Replace   bool
	Workers   int
}

var operations = map[string]func(*request, context.Context) (any, error){
	"submit": (*request).submit, "add_pool": (*request).addPool, "watch": (*request).watch, "results": (*request).results,
	"logs": (*request).logs, "cancel": (*request).cancel, "output": (*request).output, "workspace": (*request).workspace,
	"why":         func(r *request, ctx context.Context) (any, error) { return r.site.Why(ctx, r.Target) },
	"cluster":     func(r *request, ctx context.Context) (any, error) { return r.site.Cluster(ctx, r.Target) },
	"cluster_env": func(r *request, ctx context.Context) (any, error) { return r.site.ClusterEnv(ctx, r.Target) },
	"scale": func(r *request, ctx context.Context) (any, error) {
		return r.site.ScaleCluster(ctx, r.Target, r.Workers)
	},
}

func (r *request) workspace(context.Context) (any, error) { return []byte(string(r.site.Dir)), nil }

func (r *request) addPool(ctx context.Context) (any, error) {
	if !r.site.CanHavePools() {
		return nil, invalid{errors.New("this client has started a server with no pools: add pools before anything else, or run `muster up` first")}
	}
	pool, err := r.bridge.ReadPool(r.Name, r.Flags)
	if err != nil {
		return nil, invalid{err}
	}
	pool.NativeArguments = r.Arguments
	encoded, err := session.EncodePool(pool)
	if err != nil {
		return nil, err
	}
	existing, err := r.site.Pools(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(existing, func(other view.Pool) bool { return other.Name == pool.Name }); i >= 0 {
		return nil, r.replacePool(ctx, existing[i].PoolSpec, encoded)
	}
	if err = r.site.AddPool(ctx, encoded); err == nil && r.site.IsTemporary() {
		r.bridge.opening.Lock()
		defer r.bridge.opening.Unlock()
		r.bridge.pools = append(r.bridge.pools, pool.Name)
	}
	return nil, err
}

// replacePool lets a script that adds its pool be run again.
func (r *request) replacePool(ctx context.Context, old view.PoolSpec, pool *pb.PoolSpec) error {
	if r.Replace {
		return r.site.SetPool(ctx, pool)
	}
	pool.Paused = old.Paused
	encoded, err := session.EncodePool(old)
	if err == nil && !proto.Equal(encoded, pool) {
		return invalid{fmt.Errorf("the workspace has a pool %q with other settings: pass replace=True to change it, or choose another name", pool.Name)}
	}
	return err
}

func (r *request) cancel(ctx context.Context) (any, error) {
	if !r.Unplaced {
		return r.site.Cancel(ctx, r.Target)
	}
	_, err := r.site.Server.Cancel(ctx, &pb.ChangeRequest{Target: r.Target, Unplaced: true})
	return nil, direct(err)
}

// follow returns the first update that is enough, or the last one within the request's time.
func (r *request) follow(ctx context.Context, options conn.WatchOptions, enough func(conn.Update) bool) (last conn.Update, err error) {
	deadline := time.Now().Add(time.Duration(r.Seconds * float64(time.Second)))
	for last, err = range r.site.Watch(ctx, r.Target, options) {
		if err != nil || enough(last) || !time.Now().Before(deadline) {
			break
		}
	}
	if err == nil && last.Stranded && r.site.IsTemporary() && !last.State.Finished() {
		err = fmt.Errorf("job %d cannot finish: %s", last.Job.ID, strings.Join(last.Warnings, "; "))
	}
	return last, err
}

func (r *request) watch(ctx context.Context) (any, error) {
	return r.follow(ctx, conn.WatchOptions{}, func(conn.Update) bool { return false })
}

func (r *request) results(ctx context.Context) (any, error) {
	ended := func(update conn.Update) int { return int(update.Job.Tasks - update.Job.Waiting - update.Job.Running) }
	update, err := r.follow(ctx, conn.WatchOptions{}, func(update conn.Update) bool { return ended(update) > r.Seen.Len() })
	var tasks []any
	if err == nil {
		var found []*pb.Task
		found, err = newlyEnded(ctx, r.site, r.Target, &r.Seen, ended(update))
		for _, task := range found {
			tasks = append(tasks, view.TaskOf(task))
		}
	}
	return map[string]any{"tasks": tasks, "seen": r.Seen, "more": r.Seen.Len() < int(update.Job.Tasks), "warnings": update.Warnings}, err
}

// newlyEnded adds up to a few pages of tasks to those seen, until there are so many.
func newlyEnded(ctx context.Context, site *session.Session, job string, seen *ranges.Set, ended int) (tasks []*pb.Task, _ error) {
	const enough = 4000
	request := &pb.ListTasksRequest{Target: job, States: []pb.TaskState{
		pb.TaskState_TASK_STATE_SUCCEEDED, pb.TaskState_TASK_STATE_FAILED, pb.TaskState_TASK_STATE_CANCELLED,
	}}
	for more, count := true, seen.Len(); more && count+len(tasks) < ended && len(tasks) < enough; {
		if seen.Contains(request.FromSlot) {
			request.FromSlot = seen.Within(ranges.Span{Start: request.FromSlot, End: 1<<32 - 1})[0].End
		}
		page, err := site.Server.ListTasks(ctx, request)
		if err != nil {
			return tasks, direct(err)
		}
		for _, task := range page.Tasks {
			if !seen.Contains(task.Slot) {
				seen.Add(ranges.One(task.Slot))
				tasks = append(tasks, task)
			}
		}
		more, request.FromSlot = page.More, page.NextSlot
	}
	return tasks, nil
}

func (r *request) logs(ctx context.Context) (any, error) {
	log := []byte{}
	for pieces, err := range r.site.Logs(ctx, r.Target, conn.LogOptions{}) {
		if err != nil {
			return nil, err
		}
		for _, piece := range pieces {
			if piece.Stderr == r.Stderr {
				log = append(log, piece.Data...)
			}
		}
		if len(log) > 1<<30 {
			return nil, invalid{errors.New("the output is over 1 GiB: read it a task at a time, or with `muster logs`")}
		}
	}
	return log, nil
}

// output returns what has come since the cursor.
func (r *request) output(ctx context.Context) (any, error) {
	response, err := r.site.Server.Watch(ctx,
		&pb.WatchRequest{Target: r.Target, Output: true, Cursor: r.Cursor, Wait: int64(r.Seconds * float64(time.Second))})
	if err != nil {
		return nil, direct(err)
	}
	over := !response.More && response.Job.Finished != 0
	return map[string]any{"pieces": response.Blocks, "cursor": response.Cursor, "over": over, "warnings": response.Warnings}, nil
}
