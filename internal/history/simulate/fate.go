package simulate

import (
	"time"

	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/replay"
)

// A job says how each of its attempts goes.
type job struct {
	*replay.Batch
	// means are by group.
	means   map[string]time.Duration
	overall time.Duration
	guessed int
}

// A fate is an attempt's time and exit code.
type fate struct {
	duration time.Duration
	exitCode int32
}

func newJob(b *replay.Batch) *job {
	j := &job{Batch: b, means: map[string]time.Duration{}}
	sums, counts := map[int]float64{}, map[int]float64{}
	var sum, count float64
	for _, a := range b.Recorded.Attempts {
		if group := b.Recorded.Layout.Group(a.Slot); a.State.ByItself() {
			sums[group], counts[group], sum, count = sums[group]+float64(a.Duration), counts[group]+1, sum+float64(a.Duration), count+1
		}
	}
	for group, n := range counts {
		j.means[b.Recorded.Spec.Groups[group].Name] = time.Duration(sums[group] / n)
	}
	j.overall = time.Duration(sum / max(1, count))
	return j
}

// fateOf repeats the failures that a task's retries have covered, and its last attempt. Virtual nodes do not end, so
// interrupted attempts count only for a task that saves its work.
func (j *job) fateOf(slot, attempt uint32) fate {
	group := j.Spec.Groups[j.Layout.Group(slot)]
	var buffer [4]fate
	fates, saved := buffer[:0], time.Duration(0)
	for _, a := range j.Recorded.Of(j.RecordedSlot(slot)) {
		switch {
		case a.State == record.Succeeded:
			fates, saved = append(fates, fate{saved + a.Duration, 0}), 0
		case a.State == record.Failed:
			fates, saved = append(fates, fate{saved + a.Duration, max(1, a.ExitCode)}), 0
		case group.Template.Warning != nil:
			saved += a.Duration
		}
	}
	if len(fates) > 0 {
		fates = fates[max(0, len(fates)-1-int(group.Template.Retries)):]
		return fates[min(int(attempt), len(fates))-1]
	}
	j.guessed++
	if mean, known := j.means[group.Name]; known {
		return fate{duration: mean}
	}
	return fate{duration: j.overall}
}
