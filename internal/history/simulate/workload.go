package simulate

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// A Submission is a made-up job, all of whose tasks succeed.
type Submission struct {
	At   time.Duration
	Spec *pb.JobSpec
	// Durations are by slot.
	Durations []time.Duration
}

func (s Submission) outcomeOf(slot, _ uint32) outcome { return outcome{duration: s.Durations[slot]} }

// Starts runs some jobs, which are in the order of their submission, and returns when each one's tasks have started.
func Starts(nodes []resource.Amount, jobs []Submission) ([][]time.Duration, error) {
	w := newWorld()
	for i, offer := range nodes {
		w.addNode(fmt.Sprint("node", i+1), offer, nil)
	}
	w.settle()
	starts := make([][]time.Duration, len(jobs))
	w.started = func(at *attempt) { starts[at.job-1][at.slot] = at.start }
	for i, job := range jobs {
		starts[i] = make([]time.Duration, len(job.Durations))
		for len(w.running) > 0 && w.running[0].end <= job.At {
			w.step()
		}
		w.setTime(max(w.now, job.At))
		if _, err := w.submit(job.Spec, job); err != nil {
			return nil, fmt.Errorf("job %d: %w", i+1, err)
		}
	}
	for i := range jobs {
		if err := w.await(fmt.Sprint(i + 1)); err != nil {
			return nil, fmt.Errorf("job %d %w", i+1, err)
		}
	}
	return starts, nil
}
