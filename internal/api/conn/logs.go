package conn

import (
	"context"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// LogOptions choose what Logs yields.
type LogOptions struct {
	// Wait makes it wait for each task to finish. Otherwise it yields what there is now.
	Wait bool
	// Attempt, counting from 1, takes the place of the latest. Tasks that have had none of that number are left out.
	Attempt int
}

// Logs yields the output of each task's latest attempt, in index order, a batch of pieces at a time.
func (c *Client) Logs(ctx context.Context, target string, options LogOptions) iter.Seq2[[]view.Output, error] {
	return func(yield func([]view.Output, error) bool) {
		if options.Attempt < 0 {
			yield(nil, Invalidf("attempts are numbered from 1"))
			return
		}
		isFound := options.Attempt == 0
		request := &pb.ListTasksRequest{Target: text.Valid(target), FinishedPrefix: options.Wait}
		for page, err := range c.pages(ctx, request) {
			if err != nil {
				yield(nil, err)
				return
			}
			spans, hasAttempt := options.spansOf(page)
			isFound = isFound || hasAttempt
			for pieces, err := range c.output(ctx, &pb.ReadOutputRequest{Target: page.Target, Spans: spans}) {
				if !yield(slices.DeleteFunc(pieces, options.leavesOut), err) || err != nil {
					return
				}
			}
		}
		if !isFound {
			yield(nil, Invalidf("%s has no attempt %d: `muster show` lists a task's", target, options.Attempt))
		}
	}
}

func (o LogOptions) spansOf(page *pb.TaskList) (spans []*pb.OutputSpan, hasAttempt bool) {
	for _, task := range page.Tasks {
		i := len(task.Attempts) - 1
		if o.Attempt > 0 {
			i = slices.IndexFunc(task.Attempts, func(a *pb.Attempt) bool { return int(a.Number) == o.Attempt })
		}
		hasAttempt = hasAttempt || i >= 0
		if i >= 0 && task.Attempts[i].Output != 0 {
			spans = append(spans, &pb.OutputSpan{Through: task.Attempts[i].Output})
		}
	}
	return spans, hasAttempt
}

// leavesOut is true of the earlier output that an attempt with a --signal goes on from.
func (o LogOptions) leavesOut(piece view.Output) bool {
	return o.Attempt > 0 && piece.Attempt != o.Attempt
}

// output yields a request's spans, a page at a time. It leaves those that are still to come in the request.
func (c *Client) output(ctx context.Context, request *pb.ReadOutputRequest) iter.Seq2[[]view.Output, error] {
	return func(yield func([]view.Output, error) bool) {
		for len(request.Spans) > 0 {
			response, err := read(ctx, c, reader.ReadOutput, request)
			request.Spans = response.GetRest()
			if !yield(view.OutputOf(response.GetBlocks()), err) {
				return
			}
		}
	}
}
