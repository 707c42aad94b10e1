package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const updateInterval = 250 * time.Millisecond

// Output is a piece of what an attempt wrote. It may end in the middle of a line.
type Output struct {
	Index   int64
	Name    string
	Attempt int
	// Member is ROLE:RANK in a gang, or "mpiexec".
	Member string
	Stderr bool
	Data   []byte
	// End marks the attempt's last piece, which has no data.
	End bool
}

func decodeBlocks(blocks []*pb.Block) []Output {
	output := make([]Output, 0, len(blocks))
	for _, b := range blocks {
		if b.Stream != pb.Stream_STREAM_STDERR_EXCERPT {
			output = append(output, Output{
				Index: b.Index, Name: b.Name, Attempt: int(b.Attempt), Member: b.Member, Data: b.Data,
				Stderr: b.Stream == pb.Stream_STREAM_STDERR, End: b.Stream == pb.Stream_STREAM_END,
			})
		}
	}
	return output
}

// WatchOptions choose what Watch yields.
type WatchOptions struct {
	// Output asks for that of all attempts, in the order of its arrival.
	Output bool
	Cursor int64
	// Final holds each task's standard output back until the task has ended, and then gives that of its final attempt, whole.
	Final bool
	// Earlier adds the standard output from before the Cursor, but none of an attempt that another has replaced.
	Earlier bool
}

// Update is how a target stands.
type Update struct {
	Job Job
	// Target names the job by its number. State is the target's, which may be one task.
	Target string
	State  State
	// Output is what has arrived since the previous update.
	Output []Output
	// More is set if further output can be read at once.
	More bool
	// Warnings say what keeps tasks from running. They stay the same for as long as their cause does.
	Warnings []string
	// Stranded means that no node or pool can hold any of the unfinished tasks.
	Stranded bool
	// Attempts counts those that a target of one task has begun.
	Attempts int
}

// Watch yields updates, several a second, until the target has finished. It waits for a server that has crashed to
// come back, and fails with ErrNoServer if the server was stopped on purpose.
func (c *Client) Watch(ctx context.Context, target string, options WatchOptions) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		// The first answer comes at once, and fixes which job "last" is.
		request := &pb.WatchRequest{Target: text.Valid(target), Output: options.Output, Cursor: options.Cursor, Final: options.Final}
		if options.Earlier {
			request.Cursor, request.EarlierEnd = 0, options.Cursor
		}
		for {
			response, absence, err := ask(ctx, c, pbconnect.ReaderClient.Watch, request)
			if err != nil {
				yield(Update{}, err)
				return
			}
			update := Update{
				Job: decodeJob(response.Job), Target: response.Target, State: decodeState(response.State),
				Output: decodeBlocks(response.Blocks), Warnings: response.Warnings, Stranded: response.Stranded && !response.More,
				Attempts: int(response.Attempts), More: response.More,
			}
			if !c.addFinalOutput(ctx, &update, response.Spans, yield) {
				return
			}
			stopped := errors.Is(absence, workspace.ErrNoServer)
			if absence != nil && !stopped && !update.State.Finished() {
				update.Warnings = []string{c.describeAbsence(absence)}
			}
			switch {
			case !yield(update, nil) || update.State.Finished() && !response.More:
				return
			case stopped && !response.More:
				yield(Update{}, fmt.Errorf("job %d has not finished, and %w", update.Job.ID, c.noServer(absence)))
				return
			case absence != nil && !response.More:
				sleep(ctx, retryPause)
			}
			request.Target, request.Cursor, request.Wait = response.Target, response.Cursor, int64(updateInterval)
		}
	}
}

// addFinalOutput yields all pages but the last, which it leaves in the update. It reports whether to go on.
func (c *Client) addFinalOutput(ctx context.Context, update *Update, spans []*pb.OutputSpan, yield func(Update, error) bool) bool {
	request := &pb.ReadOutputRequest{Target: update.Target, Spans: spans, OnlyStdout: true}
	for len(request.Spans) > 0 {
		response, err := read(ctx, c, pbconnect.ReaderClient.ReadOutput, request)
		if err != nil {
			yield(Update{}, err)
			return false
		}
		update.Output, request.Spans = append(update.Output, decodeBlocks(response.Blocks)...), response.Rest
		if len(request.Spans) == 0 {
			break
		}
		page := *update
		page.More, page.Stranded, update.Output = true, false, nil
		if !yield(page, nil) {
			return false
		}
	}
	return true
}

func (c *Client) describeAbsence(err error) string {
	if connect.IsWireError(err) {
		return remote.Cause(err).Error()
	}
	return "the server does not answer; running tasks go on, and " + c.dir.Command("up") + " brings it back"
}

// Wait returns the state in which the target finishes.
func (c *Client) Wait(ctx context.Context, target string) (state State, _ error) {
	for update, err := range c.Watch(ctx, target, WatchOptions{}) {
		if err != nil {
			return "", err
		}
		state = update.State
	}
	return state, nil
}

// LogOptions choose what Logs yields.
type LogOptions struct {
	// Wait makes it wait for each task to finish. Otherwise it yields what there is now.
	Wait bool
}

// Logs yields the output of each task's latest attempt, in index order, a batch of pieces at a time.
func (c *Client) Logs(ctx context.Context, target string, options LogOptions) iter.Seq2[[]Output, error] {
	return func(yield func([]Output, error) bool) {
		for page, err := range c.pages(ctx, &pb.ListTasksRequest{Target: text.Valid(target), FinishedPrefix: options.Wait}) {
			request := &pb.ReadOutputRequest{Target: page.GetTarget()}
			for _, task := range page.GetTasks() {
				if n := len(task.Attempts); n > 0 && task.Attempts[n-1].Output != 0 {
					request.Spans = append(request.Spans, &pb.OutputSpan{Through: task.Attempts[n-1].Output})
				}
			}
			for err == nil && len(request.Spans) > 0 {
				var response *pb.ReadOutputResponse
				if response, err = read(ctx, c, pbconnect.ReaderClient.ReadOutput, request); err == nil && !yield(decodeBlocks(response.Blocks), nil) {
					return
				}
				request.Spans = response.GetRest()
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}
