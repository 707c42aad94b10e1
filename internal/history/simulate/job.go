package simulate

import (
	"time"

	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/replay"
)

// A job says how each of its attempts goes.
type job struct {
	*replay.Batch
	// groupMeans, by the group's name, and overallMean are the times of the recorded attempts that ended by themselves.
	groupMeans  map[string]time.Duration
	overallMean time.Duration
	// guessed counts the attempts that have been given one of those.
	guessed int
}

// An outcome is an attempt's time and exit code.
type outcome struct {
	duration time.Duration
	exitCode int32
}

type mean struct{ sum, count float64 }

func (m mean) with(d time.Duration) mean { return mean{m.sum + float64(d), m.count + 1} }
func (m mean) value() time.Duration      { return time.Duration(m.sum / max(1, m.count)) }

func newJob(b *replay.Batch) *job {
	var overall mean
	byGroup := map[int]mean{}
	for _, attempt := range b.Recorded.Attempts {
		if attempt.State.ByItself() {
			group := b.Recorded.Layout.Group(attempt.Slot)
			byGroup[group] = byGroup[group].with(attempt.Duration)
			overall = overall.with(attempt.Duration)
		}
	}
	j := &job{Batch: b, groupMeans: map[string]time.Duration{}, overallMean: overall.value()}
	for group, m := range byGroup {
		j.groupMeans[b.Recorded.Spec.Groups[group].Name] = m.value()
	}
	return j
}

// outcomeOf repeats the failures that a task's retries have covered, and its last attempt. Virtual nodes do not end, so
// interrupted attempts count only for a task that saves its work.
func (j *job) outcomeOf(slot, attempt uint32) outcome {
	group := j.Spec.Groups[j.Layout.Group(slot)]
	savesItsWork := group.Template.Warning != nil
	outcomes := make([]outcome, 0, 4)
	var saved time.Duration
	for _, recorded := range j.Recorded.Of(j.RecordedSlot(slot)) {
		switch {
		case recorded.State == record.Succeeded:
			outcomes = append(outcomes, outcome{saved + recorded.Duration, 0})
			saved = 0
		case recorded.State == record.Failed:
			outcomes = append(outcomes, outcome{saved + recorded.Duration, max(1, recorded.ExitCode)})
			saved = 0
		case savesItsWork:
			saved += recorded.Duration
		}
	}
	if len(outcomes) == 0 {
		return j.guess(group.Name)
	}
	allowed := 1 + int(group.Template.Retries)
	outcomes = outcomes[max(0, len(outcomes)-allowed):]
	return outcomes[min(int(attempt), len(outcomes))-1]
}

// guess is for a task that had not finished in the record.
func (j *job) guess(group string) outcome {
	j.guessed++
	if duration, known := j.groupMeans[group]; known {
		return outcome{duration: duration}
	}
	return outcome{duration: j.overallMean}
}
