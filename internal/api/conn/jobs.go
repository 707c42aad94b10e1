package conn

import (
	"context"
	"iter"
	"os"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Submission is the answer to Submit.
type Submission struct {
	Job view.Job
	// IsEdit is set if it was Resumed with changes, and so is a new job.
	Resumed, IsEdit bool
	// Warnings say why tasks cannot run as things stand.
	Warnings []string
	// Cursor makes Watch leave out what a resumed job wrote before.
	Cursor int64
}

func submissionOf(response *pb.SubmitResponse) Submission {
	return Submission{view.JobOf(response.Job), response.Resumed, response.IsEdit, response.Warnings, response.Cursor}
}

// Submit submits a job on behalf of this process, and returns once it is stored.
func (c *Client) Submit(ctx context.Context, request *pb.SubmitRequest) (Submission, error) {
	c.sign(request)
	response, err := c.SubmitAsIs(ctx, request)
	if err != nil {
		return Submission{}, err
	}
	return submissionOf(response), nil
}

// sign makes a submission this process's.
func (c *Client) sign(request *pb.SubmitRequest) {
	request.Request = NewRequestID()
	request.Spec.Origin = origin.Own()
	if c.Dir.Is(os.Getenv(workspace.Variable)) {
		request.Parent = origin.EnclosingJob()
	}
}

// SubmitAsIs is for a caller that has the request's id, origin and parent from elsewhere.
func (c *Client) SubmitAsIs(ctx context.Context, request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	c.complete(request)
	return change(ctx, c, c.Server.Submit, request)
}

// complete adds what only a client knows.
func (c *Client) complete(request *pb.SubmitRequest) {
	request.Own = c.Server.Own
	if request.Resume {
		request.Missing = spec.Missing(request.Spec).Of(0)
	}
}

func changeOf(target string) *pb.ChangeRequest {
	return &pb.ChangeRequest{Request: NewRequestID(), Target: text.Valid(target)}
}

func named(target string) *pb.Target { return &pb.Target{Target: text.Valid(target)} }

// Cancel cancels the target's unfinished tasks, and returns how many there were.
func (c *Client) Cancel(ctx context.Context, target string) (int64, error) {
	response, err := change(ctx, c, c.Server.Cancel, changeOf(target))
	return response.GetTasks(), err
}

func changeWhere(target, constraint string) *pb.ChangeRequest {
	where := &pb.Where{Target: text.Valid(target), Constraint: text.Valid(constraint)}
	return &pb.ChangeRequest{Request: NewRequestID(), Where: where}
}

// CancelWhere is Cancel for the target's tasks for which a ClassAd expression holds.
func (c *Client) CancelWhere(ctx context.Context, target, constraint string) (int64, error) {
	response, err := change(ctx, c, c.Server.Cancel, changeWhere(target, constraint))
	return response.GetTasks(), err
}

// Retry is what to run again.
type Retry struct {
	// Constraint, unless it is "", is a ClassAd expression that the tasks must meet.
	Target, Constraint string
	// Succeeded also runs those that have, and all that come after them.
	Succeeded bool
	// Amendment may be nil.
	Amendment *pb.Amendment
}

// Retry runs the target's failed and cancelled tasks again. Its answer says how many there were.
func (c *Client) Retry(ctx context.Context, retry Retry) (*pb.ChangeResponse, error) {
	return c.Make(ctx, c.RetryOf(retry))
}

// Forget drops finished jobs and their output, all or none. It describes any room that it could not free.
func (c *Client) Forget(ctx context.Context, jobs ...int) (warnings []string, err error) {
	if !view.AreCounts(jobs...) {
		return nil, Invalidf("a job's number is negative or too large")
	}
	request := &pb.ForgetRequest{Jobs: view.All(jobs, func(id int) uint32 { return uint32(id) })}
	response, err := change(ctx, c, c.Server.Forget, request)
	return response.GetWarnings(), err
}

// Tasks yields the target's tasks in index order: all, or those in the given states.
func (c *Client) Tasks(ctx context.Context, target string, states ...view.State) iter.Seq2[view.Task, error] {
	return func(yield func(view.Task, error) bool) {
		for _, state := range states {
			if view.EncodeState(state) == 0 {
				yield(view.Task{}, Invalidf("%q is not a task's state", state))
				return
			}
		}
		request := &pb.ListTasksRequest{Target: text.Valid(target), States: view.All(states, view.EncodeState)}
		for page, err := range c.pages(ctx, request) {
			if err != nil {
				yield(view.Task{}, err)
				return
			}
			for _, task := range page.Tasks {
				if !yield(view.TaskOf(task), nil) {
					return
				}
			}
		}
	}
}

// Columns returns the target with its job as a number, and the columns that any of its tasks has, in order.
func (c *Client) Columns(ctx context.Context, target string) (resolved string, columns []string, _ error) {
	page, err := read(ctx, c, reader.ListTasks, &pb.ListTasksRequest{Target: text.Valid(target), Limit: 1})
	return page.GetTarget(), page.GetColumns(), err
}

func (c *Client) pages(ctx context.Context, request *pb.ListTasksRequest) iter.Seq2[*pb.TaskList, error] {
	// A page with fewer tasks has caught up with the job.
	const fullPage = 1000
	return func(yield func(*pb.TaskList, error) bool) {
		for {
			page, err := read(ctx, c, reader.ListTasks, request)
			if !yield(page, err) || err != nil || !page.More {
				return
			}
			if request.FinishedPrefix && len(page.Tasks) < fullPage {
				sleep(ctx, retryPause/4)
			}
			request.Target, request.FromSlot = page.Target, page.NextSlot
		}
	}
}

// Why explains a target.
func (c *Client) Why(ctx context.Context, target string) (view.Explanation, error) {
	answer, err := read(ctx, c, reader.Explain, named(target))
	if err != nil {
		return view.Explanation{}, err
	}
	return view.ExplanationOf(answer), nil
}

// WhyEnded is Why for a job that has ended. It first waits for the job's --on-finish.
func (c *Client) WhyEnded(ctx context.Context, target string) (view.Explanation, error) {
	for {
		answer, absence, err := ask(ctx, c, reader.Explain, named(target))
		if err != nil {
			return view.Explanation{}, err
		}
		if absence != nil || !answer.Job.Finishing {
			return view.ExplanationOf(answer), nil
		}
		sleep(ctx, retryPause/4)
	}
}
