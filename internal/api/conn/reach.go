package conn

import (
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// mostJobsNamed bounds the list in Reach.Where.
const mostJobsNamed = 6

// A Change is a cancel or a retry that is ready to be sent.
type Change = query.Change

// CancelOf takes "" for no constraint.
func CancelOf(target, constraint string) Change {
	return Change{Request: changeIf(target, constraint)}
}

// RetryOf is for this client's server.
func (c *Client) RetryOf(retry Retry) Change {
	request := changeIf(retry.Target, retry.Constraint)
	request.Succeeded, request.Amendment, request.Own = retry.Succeeded, retry.Amendment, c.Server.Own
	return Change{Request: request, IsRetry: true}
}

func changeIf(target, constraint string) *pb.ChangeRequest {
	if constraint == "" {
		return changeOf(target)
	}
	return changeWhere(target, constraint)
}

// Make sends a change. The answer counts only the tasks that it has changed at once, in the target's job.
func (c *Client) Make(ctx context.Context, ch Change) (*pb.ChangeResponse, error) {
	if ch.IsRetry {
		return change(ctx, c, c.Server.Retry, ch.Request)
	}
	return change(ctx, c, c.Server.Cancel, ch.Request)
}

// Reach is all the tasks that a change concerns in the end, with those that come after the named ones.
type Reach query.Reach

// Preview says what a change would do, and changes nothing.
func (c *Client) Preview(ctx context.Context, ch Change) (Reach, error) {
	reach, err := query.Rehearse(ctx, c.Dir, ch)
	if connect.CodeOf(err) == connect.CodeInvalidArgument {
		err = Invalid(Cause(err))
	}
	return Reach(reach), err
}

// ReachOf says what a change that has been made comes to, given its answer.
func (c *Client) ReachOf(ctx context.Context, ch Change, answer *pb.ChangeResponse) (Reach, error) {
	if !answer.MayReachFurther || answer.Tasks == 0 {
		return Reach{Tasks: answer.Tasks}, nil
	}
	return c.Preview(ctx, ch)
}

// Where names the jobs of the later tasks, as in "jobs 2, 3 and 5".
func (r Reach) Where() string {
	names := view.All(r.LaterJobs, func(id uint32) string { return fmt.Sprint(id) })
	if len(names) > mostJobsNamed {
		rest := text.Count(len(names)-mostJobsNamed+1, "other")
		names = append(names[:mostJobsNamed-1], rest)
	}
	last := len(names) - 1
	if last <= 0 {
		return "job " + strings.Join(names, "")
	}
	return fmt.Sprintf("jobs %s and %s", strings.Join(names[:last], ", "), names[last])
}
