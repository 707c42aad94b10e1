package query

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/taskfilter"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A Choice is the tasks for which a request's constraint holds. They are found a page at a time, so that a large job
// does not hold the core up. Those that have moved on meanwhile are judged again when the change is made.
type Choice struct {
	request *pb.ChangeRequest
	filter  *taskfilter.Filter
	target  string
	// seen has the tasks by the state in which they were judged.
	seen    map[pb.TaskState]ranges.Set
	matched ranges.Set
}

// choose looks among the tasks in some states. It accepts a request with no constraint.
func (s *Service) choose(ctx context.Context, request *pb.ChangeRequest, states ...pb.TaskState) (*Choice, error) {
	choice := &Choice{request: request, seen: map[pb.TaskState]ranges.Set{}}
	if request.Where == nil {
		return choice, nil
	}
	parsed, err := attribute.ParseConstraint(request.Where.Constraint)
	if err != nil {
		return nil, Refusal(err)
	}
	next := &pb.ListTasksRequest{Target: request.Where.Target, States: states}
	for hasMore := true; hasMore; {
		page, err := s.ListTasks(ctx, next)
		if err != nil {
			return nil, err
		}
		if choice.filter == nil {
			choice.target = page.Target
			choice.filter = taskfilter.New(parsed, page.Columns)
			if err := choice.filter.Check(); err != nil {
				return nil, Refusal(err)
			}
		}
		for _, task := range page.Tasks {
			seen := choice.seen[task.State]
			seen.Add(ranges.One(task.Slot))
			choice.seen[task.State] = seen
			choice.judge(task)
			if parsed.TimedOut() {
				return nil, Refusal(attribute.ErrSlowPattern)
			}
		}
		next.Target, next.FromSlot = page.Target, page.NextSlot
		hasMore = page.More
	}
	return choice, ctx.Err()
}

// judge sees a task as `muster tasks -c` does.
func (c *Choice) judge(task *pb.Task) {
	if c.filter.Matches(c.filter.Ad(secret.MaskFields(view.TaskOf(task))), time.Now()) {
		c.matched.Add(ranges.One(task.Slot))
	} else {
		c.matched.Remove(ranges.One(task.Slot))
	}
}

// Request returns the request for the core, with the tasks that match just now.
func (c *Choice) Request(state *core.Core) *pb.ChangeRequest {
	if c.filter == nil {
		return c.request
	}
	// The core refuses a job that has been forgotten since.
	if target, err := state.Find(c.target); err == nil {
		for was, slots := range c.seen {
			for task := range state.TasksNotIn(was, target, slots) {
				c.judge(task)
			}
		}
	}
	return &pb.ChangeRequest{
		Request: c.request.Request, Target: c.target, Unplaced: c.request.Unplaced, Only: c.matched.Of(0),
		Succeeded: c.request.Succeeded, Amendment: c.request.Amendment, Own: c.request.Own,
	}
}
