package replay

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
)

// A batch has a line for each task, up to mostLines. Beyond that only failures and differences get one.
const mostLines = 200

// Outcome is how a batch has ended.
type Outcome struct {
	*Batch
	// Job is its number in the workspace.
	Job    int
	Counts view.Counts
	Lines  []string

	replayed, recorded timing
	// different counts the tasks that did not end as recorded, and differences describes the first of them.
	different   int
	differences []string
}

// timing is when a batch's tasks ran, in the replay or in the record.
type timing struct {
	// span is known only if ran is set.
	span record.Span
	ran  bool
	// work is the time of the tasks that came to their own end both times.
	work time.Duration
}

func (t *timing) addAttempt(start, end time.Duration) {
	if !t.ran {
		t.span.Started, t.span.Finished = start, end
		t.ran = true
	}
	t.span.Started = min(t.span.Started, start)
	t.span.Finished = max(t.span.Finished, end)
}

func describeEnd(state record.State, exitCode int32, reason string) string {
	switch {
	case state == record.Succeeded:
		return "succeeded"
	case state == record.Failed && reason == "":
		return fmt.Sprintf("failed (exit code %d)", exitCode)
	case state == record.Failed:
		return fmt.Sprintf("failed (%s)", text.Shorten(text.Printable(reason), 200))
	}
	return "did not finish"
}

// compare reads how the workspace's job has ended, task by task.
func compare(ctx context.Context, c *conn.Client, b *Batch, job int) (*Outcome, error) {
	o := &Outcome{Batch: b, Job: job}
	var slot uint32
	for task, err := range c.Tasks(ctx, fmt.Sprint(job)) {
		if err != nil {
			return nil, err
		}
		o.add(slot, task)
		// A cluster counts as one task, its head.
		if b.Spec.Cluster != nil {
			break
		}
		slot++
	}
	for update, err := range c.Watch(ctx, fmt.Sprint(job), conn.WatchOptions{}) {
		if err != nil {
			return nil, err
		}
		o.replayed.span.Submitted = sinceEpoch(update.Job.Submitted)
	}
	return o, nil
}

func sinceEpoch(t *time.Time) time.Duration { return time.Duration(t.UnixNano()) }

// add compares one task with its record.
func (o *Outcome) add(slot uint32, task view.Task) {
	o.count(task.State)
	took := o.addAttempts(slot, task)
	was := o.Recorded.Last(o.RecordedSlot(slot))
	state := record.State(task.State)
	exitCode := int32(-1)
	if task.ExitCode != nil {
		exitCode = int32(*task.ExitCode)
	}
	name := record.TaskName(o.Layout, slot)
	line := fmt.Sprintf("task %s %s", name, describeEnd(state, exitCode, task.Reason))

	eitherEnded := state.ByItself() || was.State.ByItself()
	sameEnd := state == was.State && exitCode == was.ExitCode
	differs := o.hasOutcomes && eitherEnded && !sameEnd
	if differs {
		o.addDifference(line, was)
	}
	bothEnded := state.ByItself() && was.State.ByItself()
	if bothEnded {
		o.replayed.work += took
		o.recorded.work += was.Duration
	}

	deservesLine := o.Tasks() <= mostLines || state != record.Succeeded || differs
	if !deservesLine || len(o.Lines) >= mostLines {
		return
	}
	if state.ByItself() {
		line += fmt.Sprintf(" in %s on %s", units.FormatTime(took), task.Node)
	} else {
		line = fmt.Sprintf("task %s was cancelled: %s", name, task.Reason)
	}
	if bothEnded {
		line += fmt.Sprintf(" (recorded: %s)", units.FormatTime(was.Duration))
	}
	o.Lines = append(o.Lines, line)
}

// addAttempts notes when a task ran, both times. It returns how long its last finished attempt took in the replay.
func (o *Outcome) addAttempts(slot uint32, task view.Task) (took time.Duration) {
	for _, attempt := range append(task.Earlier, task.Attempt) {
		if attempt.Started != nil && attempt.Finished != nil {
			o.replayed.addAttempt(sinceEpoch(attempt.Started), sinceEpoch(attempt.Finished))
			took = attempt.Finished.Sub(*attempt.Started)
		}
	}
	for _, attempt := range o.Recorded.Of(o.RecordedSlot(slot)) {
		o.recorded.addAttempt(attempt.Start, attempt.End())
	}
	o.recorded.span.Submitted = o.Recorded.Submitted
	return took
}

func (o *Outcome) addDifference(line string, was record.Attempt) {
	o.different++
	if o.different <= mostDifferences {
		before := describeEnd(was.State, was.ExitCode, was.Reason)
		o.differences = append(o.differences, fmt.Sprintf("%s, %s; in the record it %s", o.Title(), line, before))
	}
}

func (o *Outcome) count(state view.State) {
	o.Counts.Tasks++
	switch state {
	case view.Succeeded:
		o.Counts.Succeeded++
	case view.Failed:
		o.Counts.Failed++
	default:
		o.Counts.Cancelled++
	}
}

// Took is the time from its first start to its last end.
func (o *Outcome) Took() time.Duration { return o.replayed.span.Finished - o.replayed.span.Started }
