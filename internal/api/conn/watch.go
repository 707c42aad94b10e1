package conn

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	updateInterval = 250 * time.Millisecond
	// estimateInterval is longer, as an estimate costs the server more.
	estimateInterval = time.Second
)

// WatchOptions choose what Watch yields.
type WatchOptions struct {
	// Output asks for that of all attempts, in the order of its arrival.
	Output bool
	Cursor int64
	// Final holds each task's standard output back until the task has ended, and then gives its final attempt's, whole.
	Final bool
	// Earlier adds the standard output from before the Cursor, but none of an attempt that another has replaced.
	Earlier bool
	// Estimate asks for the job's rate and time left.
	Estimate bool
}

// Update is how a target stands.
type Update struct {
	Job view.Job
	// Target names the job by its number. State is the target's, which may be one task.
	Target string
	State  view.State
	// Output is what has arrived since the previous update.
	Output []view.Output
	// More is set if further output can be read at once.
	More bool
	// Warnings say what keeps tasks from running. They stay the same for as long as their cause does.
	Warnings []string
	// Stranded means that no node or pool can hold any of the unfinished tasks.
	Stranded bool
	// Attempts counts those that a target of one task has begun.
	Attempts int
	// Estimate is the whole job's, and may be a second old. It may be nil.
	Estimate *pb.Estimate
}

func updateOf(response *pb.WatchResponse) Update {
	return Update{
		Job: view.JobOf(response.Job), Target: response.Target, State: view.StateOf(response.State),
		Output: view.OutputOf(response.Blocks), More: response.More, Attempts: int(response.Attempts),
		Warnings: response.Warnings, Stranded: response.Stranded && !response.More,
	}
}

// Watch yields updates, several a second, until the target has finished. It waits for a server that has crashed to
// come back, and fails with ErrNoServer if the server was stopped on purpose.
func (c *Client) Watch(ctx context.Context, target string, options WatchOptions) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		// The first answer comes at once, and fixes which job "last" is.
		request := &pb.WatchRequest{
			Target: text.Valid(target), Output: options.Output, Cursor: options.Cursor, Final: options.Final,
		}
		if options.Earlier {
			request.Cursor = 0
			request.EarlierEnd = options.Cursor
		}
		var estimate *pb.Estimate
		var estimated time.Time
		for {
			request.Estimate = options.Estimate && time.Since(estimated) >= estimateInterval
			response, absence, err := ask(ctx, c, reader.Watch, request)
			if err != nil {
				yield(Update{}, err)
				return
			}
			if request.Estimate || response.Job.Finished != 0 {
				estimate, estimated = response.Estimate, time.Now()
			}
			update := updateOf(response)
			update.Estimate = estimate
			if !c.addFinalOutput(ctx, &update, response.Spans, yield) {
				return
			}
			wasStopped := errors.Is(absence, workspace.ErrNoServer)
			if absence != nil && !wasStopped && !update.State.Finished() {
				update.Warnings = []string{c.describeAbsence(absence)}
			}
			switch {
			case !yield(update, nil):
				return
			case response.More:
			case update.State.Finished():
				return
			case wasStopped:
				yield(Update{}, fmt.Errorf("job %d has not finished, and %w", update.Job.ID, c.noServer(absence)))
				return
			case absence != nil:
				sleep(ctx, retryPause)
			}
			request.Target, request.Cursor = response.Target, response.Cursor
			request.Wait = int64(updateInterval)
		}
	}
}

// addFinalOutput yields all pages but the last, which it leaves in the update. It reports whether to go on.
func (c *Client) addFinalOutput(
	ctx context.Context, update *Update, spans []*pb.OutputSpan, yield func(Update, error) bool,
) bool {
	request := &pb.ReadOutputRequest{Target: update.Target, Spans: spans, OnlyStdout: true}
	for pieces, err := range c.output(ctx, request) {
		if err != nil {
			yield(Update{}, err)
			return false
		}
		update.Output = append(update.Output, pieces...)
		if len(request.Spans) == 0 {
			break
		}
		page := *update
		page.More = true
		page.Stranded = false
		if !yield(page, nil) {
			return false
		}
		update.Output = nil
	}
	return true
}

func (c *Client) describeAbsence(err error) string {
	if connect.IsWireError(err) {
		return Cause(err).Error()
	}
	return "the server does not answer; running tasks go on, and " + c.Dir.Command("up") + " brings it back"
}

// Wait returns the state in which the target finishes.
func (c *Client) Wait(ctx context.Context, target string) (state view.State, _ error) {
	for update, err := range c.Watch(ctx, target, WatchOptions{}) {
		if err != nil {
			return "", err
		}
		state = update.State
	}
	return state, nil
}

// Current returns how a target stands, without waiting for anything.
func (c *Client) Current(ctx context.Context, target string) (update Update, err error) {
	for update, err = range c.Watch(ctx, target, WatchOptions{}) {
		break
	}
	return update, err
}

// Resolve returns the same targets, with each job named by its number.
func (c *Client) Resolve(ctx context.Context, names []string) ([]string, error) {
	var targets []string
	for _, name := range names {
		update, err := c.Current(ctx, name)
		if err != nil {
			return nil, err
		}
		targets = append(targets, update.Target)
	}
	return targets, nil
}
