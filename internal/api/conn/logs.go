package conn

import (
	"context"
	"iter"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// LogOptions choose what Logs yields.
type LogOptions struct {
	// Wait makes it wait for each task to finish. Otherwise it yields what there is now.
	Wait bool
}

// Logs yields the output of each task's latest attempt, in index order, a batch of pieces at a time.
func (c *Client) Logs(ctx context.Context, target string, options LogOptions) iter.Seq2[[]view.Output, error] {
	return func(yield func([]view.Output, error) bool) {
		request := &pb.ListTasksRequest{Target: text.Valid(target), FinishedPrefix: options.Wait}
		for page, err := range c.pages(ctx, request) {
			if err != nil {
				yield(nil, err)
				return
			}
			for pieces, err := range c.output(ctx, &pb.ReadOutputRequest{Target: page.Target, Spans: latestOutput(page)}) {
				if !yield(pieces, err) || err != nil {
					return
				}
			}
		}
	}
}

func latestOutput(page *pb.TaskList) (spans []*pb.OutputSpan) {
	for _, task := range page.Tasks {
		if n := len(task.Attempts); n > 0 && task.Attempts[n-1].Output != 0 {
			spans = append(spans, &pb.OutputSpan{Through: task.Attempts[n-1].Output})
		}
	}
	return spans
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
