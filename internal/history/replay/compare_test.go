package replay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
)

// outcomeOf has a batch's tasks run one after the other, for 20 seconds each. ends has a character for each:
// its exit code, or c if it was cancelled before it ran.
func outcomeOf(b *Batch, ends string) *Outcome {
	o := &Outcome{Batch: b}
	for slot, end := range ends {
		task := view.Task{State: view.Cancelled, Attempt: view.Attempt{Reason: "by the user"}}
		if end != 'c' {
			start := time.Unix(int64(slot)*20, 0)
			task.Attempt = view.Attempt{
				Node: "n1", Started: &start, Finished: new(start.Add(20 * time.Second)), ExitCode: new(int(end - '0')),
			}
			task.State = view.Failed
		}
		if end == '0' {
			task.State = view.Succeeded
		}
		o.add(uint32(slot), task)
	}
	return o
}

// batchOf has tasks from index 1 on, which ended as sampleJob.ends says.
func batchOf(t *testing.T, recorded string, choice Choice) *Batch {
	t.Helper()
	job := sampleJob{file: array(fmt.Sprint("1-", len(recorded))), ends: recorded}
	return NewPlan(recordOf(t, job), choice).Batches[0]
}

func TestATaskIsComparedWithItsRecord(t *testing.T) {
	for name, c := range map[string]struct {
		recorded, end string
		line          string
		// difference is "" if the outcome is as recorded.
		difference string
	}{
		"the same success": {
			recorded: "s", end: "0",
			line: "task 1 succeeded in 20s on n1 (recorded: 10s)",
		},
		"the same failure": {
			recorded: "f", end: "1",
			line: "task 1 failed (exit code 1) in 20s on n1 (recorded: 10s)",
		},
		"another exit code": {
			recorded: "f", end: "2",
			line:       "task 1 failed (exit code 2) in 20s on n1 (recorded: 10s)",
			difference: "job 1, task 1 failed (exit code 2); in the record it failed (exit code 1)",
		},
		"a new failure": {
			recorded: "s", end: "1",
			line:       "task 1 failed (exit code 1) in 20s on n1 (recorded: 10s)",
			difference: "job 1, task 1 failed (exit code 1); in the record it succeeded",
		},
		"an end where there was none": {
			recorded: "i", end: "0",
			line:       "task 1 succeeded in 20s on n1",
			difference: "job 1, task 1 succeeded; in the record it did not finish",
		},
		"no end where there was one": {
			recorded: "s", end: "c",
			line:       "task 1 was cancelled: by the user",
			difference: "job 1, task 1 did not finish; in the record it succeeded",
		},
		"no end either time": {
			recorded: "i", end: "c",
			line: "task 1 was cancelled: by the user",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := outcomeOf(batchOf(t, c.recorded, Choice{}), c.end)
			equal(t, o.Lines, []string{c.line})
			equal(t, strings.Join(o.differences, "\n"), c.difference)
		})
	}
}

func TestTheSummary(t *testing.T) {
	for name, c := range map[string]struct {
		recorded, ends string
		choice         Choice
		want           []string
	}{
		"as recorded": {
			recorded: "sf", ends: "01",
			want: []string{
				"2 tasks in 1 batch: 1 succeeded, 1 failed, 0 cancelled",
				"makespan 40s, recorded 20s",
				"tasks took 40s in all, 2.00 times the recorded 20s",
				"every outcome is as recorded",
			},
		},
		"the recorded figures are of the tasks that ran again": {
			recorded: "ssf-", ends: "0c", choice: Choice{Failed: true},
			want: []string{
				"2 tasks in 1 batch: 1 succeeded, 0 failed, 1 cancelled",
				"makespan 20s, recorded 10s",
				"tasks took 20s in all, 2.00 times the recorded 10s",
				"1 task ended differently:",
				"  job 1, task 3 succeeded; in the record it failed (exit code 1)",
			},
		},
		"a record that was written by hand": {
			recorded: "--", ends: "01",
			want: []string{
				"2 tasks in 1 batch: 1 succeeded, 1 failed, 0 cancelled",
				"makespan 40s; the record has no outcomes or times to compare with",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			outcome := outcomeOf(batchOf(t, c.recorded, c.choice), c.ends)
			equal(t, strings.Split(summarise([]*Outcome{outcome}).String(), "\n"), c.want)
		})
	}
}

func TestALargeBatchListsOnlyFailuresAndDifferences(t *testing.T) {
	o := outcomeOf(batchOf(t, "ff"+strings.Repeat("s", 200), Choice{}), "10"+strings.Repeat("0", 200))
	equal(t, o.Counts, view.Counts{Tasks: 202, Succeeded: 201, Failed: 1})
	equal(t, o.Lines, []string{
		"task 1 failed (exit code 1) in 20s on n1 (recorded: 10s)",
		"task 2 succeeded in 20s on n1 (recorded: 10s)",
	})
}

func TestManyDifferencesAreCounted(t *testing.T) {
	o := outcomeOf(batchOf(t, strings.Repeat("s", 300), Choice{}), strings.Repeat("1", 300))
	equal(t, len(o.Lines), 200)
	summary := summarise([]*Outcome{o, o})
	equal(t, *summary.Different, 600)
	equal(t, strings.Count(summary.String(), "in the record it succeeded"), 20)
	if !strings.HasSuffix(summary.String(), "\n  and 580 more") {
		t.Error(summary)
	}
}
