package replay

import (
	"cmp"
	"context"
	"fmt"
	"strings"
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

	span, recordedSpan record.Span
	ran, ranBefore     bool
	// work is the time of the tasks that came to their own end both times.
	work, recordedWork time.Duration
	differences        []string
	different          int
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

func compare(ctx context.Context, c *conn.Client, b *Batch, job int) (*Outcome, error) {
	o := &Outcome{Batch: b, Job: job}
	var slot uint32
	for task, err := range c.Tasks(ctx, fmt.Sprint(job)) {
		if err != nil {
			return nil, err
		}
		if o.add(slot, task); b.Spec.Cluster != nil {
			break
		}
		slot++
	}
	for update, err := range c.Watch(ctx, fmt.Sprint(job), conn.WatchOptions{}) {
		if err != nil {
			return nil, err
		}
		o.span.Submitted = sinceEpoch(update.Job.Submitted)
	}
	return o, nil
}

func sinceEpoch(t *time.Time) time.Duration { return time.Duration(t.UnixNano()) }

func widen(span *record.Span, known *bool, start, end time.Duration) {
	if !*known {
		span.Started, span.Finished, *known = start, end, true
	}
	span.Started, span.Finished = min(span.Started, start), max(span.Finished, end)
}

func (o *Outcome) add(slot uint32, task view.Task) {
	var took time.Duration
	for _, attempt := range append(task.Earlier, task.Attempt) {
		if attempt.Started != nil && attempt.Finished != nil {
			widen(&o.span, &o.ran, sinceEpoch(attempt.Started), sinceEpoch(attempt.Finished))
			took = attempt.Finished.Sub(*attempt.Started)
		}
	}
	recordedSlot := o.RecordedSlot(slot)
	for _, attempt := range o.Recorded.Of(recordedSlot) {
		widen(&o.recordedSpan, &o.ranBefore, attempt.Start, attempt.End())
	}
	o.recordedSpan.Submitted = o.Recorded.Submitted
	state, code, was := record.State(task.State), int32(*cmp.Or(task.ExitCode, new(-1))), o.Recorded.Last(recordedSlot)
	o.count(task.State)
	name := record.TaskName(o.Layout, slot)
	line := fmt.Sprintf("task %s %s", name, describeEnd(state, code, task.Reason))
	differs := o.hasOutcomes && (state.ByItself() || was.State.ByItself()) && (state != was.State || code != was.ExitCode)
	if differs {
		if o.different++; o.different <= mostDifferences {
			o.differences = append(o.differences,
				fmt.Sprintf("%s, %s; in the record it %s", o.Title(), line, describeEnd(was.State, was.ExitCode, was.Reason)))
		}
	}
	both := state.ByItself() && was.State.ByItself()
	if both {
		o.work, o.recordedWork = o.work+took, o.recordedWork+was.Duration
	}
	if len(o.Lines) >= mostLines || o.Tasks() > mostLines && state == record.Succeeded && !differs {
		return
	}
	if state.ByItself() {
		line += fmt.Sprintf(" in %s on %s", units.FormatTime(took), task.Node)
	} else {
		line = fmt.Sprintf("task %s was cancelled: %s", name, task.Reason)
	}
	if both {
		line += fmt.Sprintf(" (recorded: %s)", units.FormatTime(was.Duration))
	}
	o.Lines = append(o.Lines, line)
}

func (o *Outcome) count(state view.State) {
	switch o.Counts.Tasks++; state {
	case view.Succeeded:
		o.Counts.Succeeded++
	case view.Failed:
		o.Counts.Failed++
	default:
		o.Counts.Cancelled++
	}
}

// Took is the time from its first start to its last end.
func (o *Outcome) Took() time.Duration { return o.span.Finished - o.span.Started }

const mostDifferences = 20

// Counts start the JSON of a replay, a plan and a simulation.
type Counts struct {
	Tasks           int64   `json:"tasks"`
	Succeeded       int64   `json:"succeeded"`
	Failed          int64   `json:"failed"`
	Cancelled       int64   `json:"cancelled"`
	Batches         int     `json:"batches"`
	MakespanSeconds float64 `json:"makespan_s"`
}

// Summary is how a replay has ended. The recorded figures are of the tasks that ran again.
type Summary struct {
	Counts
	// These two are nil for a record with no outcomes.
	RecordedMakespanSeconds *float64 `json:"recorded_makespan_s"`
	Different               *int     `json:"different"`
	Workspace               string   `json:"workspace"`

	work, recordedWork time.Duration
	differences        []string
}

func summarise(outcomes []*Outcome) Summary {
	s, different := Summary{Counts: Counts{Batches: len(outcomes)}}, 0
	var spans, recordedSpans []record.Span
	for _, o := range outcomes {
		s.Tasks, s.Succeeded, s.Failed = s.Tasks+o.Counts.Tasks, s.Succeeded+o.Counts.Succeeded, s.Failed+o.Counts.Failed
		s.Cancelled, s.work, s.recordedWork = s.Cancelled+o.Counts.Cancelled, s.work+o.work, s.recordedWork+o.recordedWork
		s.differences, different = append(s.differences, o.differences...), different+o.different
		if o.ran {
			spans = append(spans, o.span)
		}
		if o.ranBefore {
			recordedSpans = append(recordedSpans, o.recordedSpan)
		}
	}
	if s.MakespanSeconds = record.Makespan(spans).Seconds(); len(outcomes) > 0 && outcomes[0].hasOutcomes {
		s.RecordedMakespanSeconds, s.Different = new(record.Makespan(recordedSpans).Seconds()), &different
	}
	return s
}

func formatSeconds(seconds float64) string {
	return units.FormatTime(time.Duration(seconds * float64(time.Second)))
}

// Batches writes "1 batch" or "2 batches".
func Batches(n int) string { return strings.Replace(text.Count(n, "batch"), "batchs", "batches", 1) }

// String is for people.
func (s Summary) String() string {
	lines := []string{fmt.Sprintf("%s in %s: %s succeeded, %s failed, %s cancelled", text.Count(s.Tasks, "task"), Batches(s.Batches),
		text.Number(s.Succeeded), text.Number(s.Failed), text.Number(s.Cancelled))}
	if s.Different == nil {
		return fmt.Sprintf("%s\nmakespan %s; the record has no outcomes or times to compare with", lines[0], formatSeconds(s.MakespanSeconds))
	}
	lines = append(lines, fmt.Sprintf("makespan %s, recorded %s", formatSeconds(s.MakespanSeconds), formatSeconds(*s.RecordedMakespanSeconds)))
	if s.recordedWork > 0 {
		lines = append(lines, fmt.Sprintf("tasks took %s in all, %.2f times the recorded %s",
			units.FormatTime(s.work), s.work.Seconds()/s.recordedWork.Seconds(), units.FormatTime(s.recordedWork)))
	}
	if *s.Different == 0 {
		return strings.Join(append(lines, "every outcome is as recorded"), "\n")
	}
	lines = append(lines, fmt.Sprintf("%s ended differently:", text.Count(*s.Different, "task")))
	for _, difference := range s.differences[:min(len(s.differences), mostDifferences)] {
		lines = append(lines, "  "+difference)
	}
	if more := *s.Different - mostDifferences; more > 0 {
		lines = append(lines, "  and "+text.Number(more)+" more")
	}
	return strings.Join(lines, "\n")
}
