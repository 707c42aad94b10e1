// Package client drives a muster workspace from Go.
//
// A target names a job by its number, its name or "last", or some of its tasks as JOB.INDEX or JOB.NAME. Ranges may
// stand for an index, as in "3.10-20,25" and "pipeline.square[1-5]".
// Methods that only read also work when the workspace's server is down.
package client

import (
	"context"
	"iter"
	"strconv"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Errors that callers can tell apart with errors.Is.
var (
	// ErrInvalid means that the request was wrong, and that nothing was changed.
	ErrInvalid = conn.ErrInvalid
	// ErrNoServer means that the workspace has no server that answers.
	ErrNoServer = conn.ErrNoServer
)

// Client is safe for concurrent use.
type Client struct{ conn *conn.Client }

// Open returns a client for the workspace at path. An empty path means $MUSTER_WORKSPACE, or else
// ~/.muster/default. It connects when first used.
func Open(path string) (*Client, error) {
	opened, err := conn.Open(path)
	if err != nil {
		return nil, err
	}
	return &Client{opened}, nil
}

// Workspace returns the workspace's absolute path.
func (c *Client) Workspace() string { return string(c.conn.Dir) }

// Close closes the client's connections.
func (c *Client) Close() { c.conn.Close() }

// Status sums up the workspace.
func (c *Client) Status(ctx context.Context) (Status, error) { return c.conn.Status(ctx) }

// Shutdown evicts all tasks, gives the pilots back and stops the server. It describes any pilot that is left.
func (c *Client) Shutdown(ctx context.Context) (warnings []string, err error) {
	return c.conn.Shutdown(ctx)
}

// Submit returns once the job is stored.
func (c *Client) Submit(ctx context.Context, job JobSpec) (Submission, error) {
	encoded, err := job.encode()
	if err != nil {
		return Submission{}, err
	}
	return c.conn.Submit(ctx, &pb.SubmitRequest{Spec: encoded, Resume: job.Resume, MustFit: job.MustFit})
}

// SubmitMany submits jobs in their order, with one call and one sync for each thousand. It stops at the first job that
// is refused, with ErrInvalid, and then also returns the jobs before that one, which are stored.
func (c *Client) SubmitMany(ctx context.Context, jobs []JobSpec) ([]Submission, error) {
	return c.conn.SubmitMany(ctx, len(jobs), func(position int) (*pb.SubmitRequest, error) {
		job := jobs[position]
		encoded, err := job.encode()
		return &pb.SubmitRequest{Spec: encoded, Resume: job.Resume, MustFit: job.MustFit}, err
	})
}

// DryRun yields the tasks that Submit would run, each with its reason, and changes nothing.
func (c *Client) DryRun(ctx context.Context, job JobSpec) (iter.Seq2[PlannedTask, error], error) {
	encoded, err := job.encode()
	if err != nil {
		return nil, err
	}
	plan, err := c.conn.Plan(ctx, &pb.SubmitRequest{Spec: encoded, Resume: job.Resume})
	if err != nil {
		return nil, err
	}
	return plan.Tasks(), nil
}

// Cancel cancels the target's unfinished tasks, and returns how many there were. Running ones may take their grace
// time to end.
func (c *Client) Cancel(ctx context.Context, target string) (int64, error) {
	return c.conn.Cancel(ctx, target)
}

// Retry runs the target's failed and cancelled tasks again, and returns how many there were.
func (c *Client) Retry(ctx context.Context, target string) (int64, error) {
	return c.RetryWith(ctx, target, RetryOptions{})
}

// CancelWhere is Cancel for the target's tasks for which a ClassAd expression holds, such as "rate > 0.01".
func (c *Client) CancelWhere(ctx context.Context, target, constraint string) (int64, error) {
	return c.conn.CancelWhere(ctx, target, constraint)
}

// RetryWith is Retry with options.
func (c *Client) RetryWith(ctx context.Context, target string, options RetryOptions) (int64, error) {
	amendment, err := option.Amendment(append(settingsOf(options.Requests), settingsOf(options)...))
	if err != nil {
		return 0, conn.Invalid(err)
	}
	retried, err := c.conn.Retry(ctx, conn.Retry{
		Target: target, Constraint: options.Constraint, Succeeded: options.Succeeded, Amendment: amendment,
	})
	return retried.GetTasks(), err
}

// Forget drops finished jobs and their output for good, all or none. It describes any room that it could not free.
func (c *Client) Forget(ctx context.Context, jobs ...int) (warnings []string, err error) {
	return c.conn.Forget(ctx, jobs...)
}

// Jobs lists all jobs, oldest first.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) { return c.conn.Jobs(ctx) }

// FindJobs yields the jobs that match, oldest first. The server chooses them, a page at a time.
func (c *Client) FindJobs(ctx context.Context, filter JobFilter) iter.Seq2[Job, error] {
	return c.conn.FindJobs(ctx, filter)
}

// Ends yields the tasks of all jobs, or of some, in the order in which they end, and waits for more until the context
// ends. It leaves out an end that a retry has undone since, and those of forgotten jobs. It waits for a server that has
// crashed to come back, and fails with ErrNoServer, after the last end, if the server was stopped on purpose.
func (c *Client) Ends(ctx context.Context, options EndOptions) iter.Seq2[End, error] {
	return c.conn.Ends(ctx, options)
}

// EndCursor returns the cursor that makes Ends leave out all that has ended so far.
func (c *Client) EndCursor(ctx context.Context) (string, error) { return c.conn.EndCursor(ctx) }

// Tasks yields the target's tasks in index order: all, or those in the given states.
func (c *Client) Tasks(ctx context.Context, target string, states ...State) iter.Seq2[Task, error] {
	return c.conn.Tasks(ctx, target, states...)
}

// Why explains a target.
func (c *Client) Why(ctx context.Context, target string) (Explanation, error) {
	return c.conn.Why(ctx, target)
}

// Show describes a target of one task: what it runs, and each of its attempts.
func (c *Client) Show(ctx context.Context, target string) (TaskDetails, error) {
	return c.conn.Show(ctx, target)
}

// Usage sums up what some jobs, or all, have cost, and says what their steps should ask for.
func (c *Client) Usage(ctx context.Context, jobs ...string) (Usage, error) {
	return c.conn.Usage(ctx, jobs...)
}

// Watch yields updates, several a second, until the target has finished. It waits for a server that has crashed to
// come back, and fails with ErrNoServer if the server was stopped on purpose.
func (c *Client) Watch(ctx context.Context, target string, options WatchOptions) iter.Seq2[Update, error] {
	return c.conn.Watch(ctx, target, options)
}

// Wait returns the state in which the target finishes.
func (c *Client) Wait(ctx context.Context, target string) (State, error) {
	return c.conn.Wait(ctx, target)
}

// WaitAll waits as `muster wait` does with no job, and returns how each job has ended, oldest first.
func (c *Client) WaitAll(ctx context.Context) ([]Job, error) {
	return c.conn.AwaitAll(ctx, func(job Job) (Job, error) {
		for update, err := range c.conn.Watch(ctx, strconv.Itoa(job.ID), WatchOptions{}) {
			if err != nil {
				return job, err
			}
			job = update.Job
		}
		return job, nil
	})
}

// Logs yields the output of each task's latest attempt, in index order, a batch of pieces at a time.
func (c *Client) Logs(ctx context.Context, target string, options LogOptions) iter.Seq2[[]Output, error] {
	return c.conn.Logs(ctx, target, options)
}

// Nodes lists all nodes, gone ones too.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) { return c.conn.Nodes(ctx) }

// Pilots lists all pilots, oldest first.
func (c *Client) Pilots(ctx context.Context) ([]Pilot, error) { return c.conn.Pilots(ctx) }

// Drain keeps new tasks off nodes, and returns their names. Their running tasks go on.
func (c *Client) Drain(ctx context.Context, nodes Selection, reason string) ([]string, error) {
	names, _, err := c.conn.Drain(ctx, nodes, reason)
	return names, err
}

// Undrain lets nodes take work again, and names those that were drained. A warning names those that cannot. If
// none can, that is an error.
func (c *Client) Undrain(ctx context.Context, nodes Selection) (names, warnings []string, err error) {
	return c.conn.Undrain(ctx, nodes)
}

// Off turns off the whole pilots of the selected nodes, and withdraws the queued ones that the selection covers. It
// does not wait. If the selection names a pool, that is paused.
func (c *Client) Off(ctx context.Context, nodes Selection, options OffOptions) (
	targets []OffTarget, warnings []string, err error,
) {
	return c.conn.Off(ctx, nodes, options)
}

// Clusters lists all clusters, oldest first.
func (c *Client) Clusters(ctx context.Context) ([]Cluster, error) { return c.conn.Clusters(ctx) }

// Cluster returns the newest cluster of a name, or that of a job's number.
func (c *Client) Cluster(ctx context.Context, name string) (Cluster, error) {
	return c.conn.Cluster(ctx, name)
}

// ClusterEnv returns, as NAME=VALUE, the variables that lead a program on this host to a cluster that is ready.
func (c *Client) ClusterEnv(ctx context.Context, name string) ([]string, error) {
	return c.conn.ClusterEnv(ctx, name)
}

// ScaleCluster sets the number of workers, and returns at once. A warning says why some cannot run as things stand.
func (c *Client) ScaleCluster(ctx context.Context, name string, workers int) (warnings []string, err error) {
	return c.conn.ScaleCluster(ctx, name, workers)
}
