package simulate

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A task is an entry of a job file.
type task = map[string]any

// jobOf gives each of its tasks the attempts, in minutes. A negative one fails.
func jobOf(t *testing.T, minutes []int, tasks ...task) *record.Job {
	var entries []any
	for _, entry := range tasks {
		entries = append(entries, entry)
	}
	input := jobinput.Input{File: "job", Table: map[string]any{"command": []any{"x"}, "task": entries}}
	encoded, err := input.Job()
	if err != nil {
		t.Fatal(err)
	}
	j := &record.Job{Spec: encoded, Layout: spec.NewLayout(encoded)}
	for slot := range j.Layout.Size() {
		for _, m := range minutes {
			state := map[bool]record.State{true: record.Succeeded, false: record.Failed}[m > 0]
			j.Attempts = append(j.Attempts, record.Attempt{Slot: slot, State: state, Duration: (time.Duration(m) * time.Minute).Abs()})
		}
	}
	return j
}

func TestMakespansThatCanBeWorkedOutByHand(t *testing.T) {
	with := func(j *record.Job, change func(*record.Job)) *record.Job { change(j); return j }
	first, wide := ranges.Set{ranges.One(1)}, []any{task{"name": "ps", "service": true}, task{"name": "w", "ranks": 3}}
	for name, c := range map[string]struct {
		jobs                 []*record.Job
		machine              Machine
		minutes, utilisation float64
		failed               int64
	}{
		"as recorded":     {[]*record.Job{jobOf(t, []int{10}, task{"array": "1-10"})}, Machine{}, 30, 10.0 / 12, 0},
		"more nodes":      {[]*record.Job{jobOf(t, []int{10}, task{"array": "1-10"})}, Machine{Nodes: 5}, 10, 1, 0},
		"larger nodes":    {[]*record.Job{jobOf(t, []int{10}, task{"array": "1-10", "cpus": 2})}, Machine{MilliCPUs: 5000}, 30, 20.0 / 30, 0},
		"one GPU each":    {[]*record.Job{jobOf(t, []int{10}, task{"array": "1-4", "gpus": 1})}, Machine{}, 20, 0.5, 0},
		"a graph":         {[]*record.Job{jobOf(t, []int{5}, task{"name": "a"}, task{"name": "b", "array": "1-8", "after": "a"})}, Machine{}, 15, 9.0 / 12, 0},
		"gangs":           {[]*record.Job{jobOf(t, []int{7}, task{"array": "1-3", "role": wide})}, Machine{}, 21, 1, 0},
		"a retry":         {[]*record.Job{jobOf(t, []int{-2, 3}, task{"retries": 1})}, Machine{}, 5, 0.25, 0},
		"a retry by hand": {[]*record.Job{jobOf(t, []int{-2, 3}, task{})}, Machine{}, 3, 0.25, 0},
		"a pool":          {[]*record.Job{jobOf(t, []int{1}, task{"array": "1-4", "pool": "p"})}, Machine{}, 2, 0.5, 0},
		"a lost pool":     {[]*record.Job{jobOf(t, []int{1}, task{"array": "1-4", "pool": "q"})}, Machine{}, 1, 1, 0},
		"unfinished":      {[]*record.Job{with(jobOf(t, []int{2}, task{"array": "1-8"}), func(j *record.Job) { j.Attempts = j.Attempts[:3] })}, Machine{}, 4, 1, 0},
		"a limit on failures": {
			[]*record.Job{with(jobOf(t, []int{9}, task{"array": "1-99"}), func(j *record.Job) {
				j.Spec.MaxFails, j.Attempts[1] = 1, record.Attempt{Slot: 1, State: record.Failed, Duration: time.Minute}
			})},
			Machine{}, 1, 1, 1,
		},
		"following a failure": {[]*record.Job{jobOf(t, []int{-1}, task{"role": wide}), with(jobOf(t, []int{3}, task{}), func(j *record.Job) { j.Follows = first })}, Machine{}, 4, 7.0 / 16, 1},
		"after a failure":     {[]*record.Job{jobOf(t, []int{-1}, task{}), with(jobOf(t, []int{3}, task{}), func(j *record.Job) { j.After = first })}, Machine{}, 1, 0.25, 1},
	} {
		got, _, err := Run(planOf(c.jobs...), c.machine)
		if err != nil || math.Abs(got.MakespanSeconds-60*c.minutes) > 0.1 || math.Abs(got.Utilisation-c.utilisation) > 0.001 || got.Failed != c.failed ||
			math.Abs(got.CoreHours-got.CPUs*c.minutes/60) > 0.001 {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

// planOf has two nodes at its peak, with two CPUs and a GPU each, of which one is in the pool p.
func planOf(jobs ...*record.Job) *replay.Plan {
	offer := resource.From(&pb.Resources{MilliCpus: 2000, MilliGpus: 1000})
	r := &record.Record{Jobs: jobs, Pilots: []record.Pilot{{ID: 1, Pool: "p"}}, Nodes: []record.Node{
		{Name: "early", Offer: offer, Left: 5}, {Name: "a", Pilot: 1, Offer: offer, Joined: 5, Left: 9}, {Name: "b", Offer: offer, Joined: 6, Left: 9},
	}}
	for i, j := range jobs {
		j.ID = i + 1
	}
	return replay.NewPlan(r, replay.Choice{Simulated: true})
}

func TestATaskKeepsItsSize(t *testing.T) {
	_, _, err := Run(planOf(jobOf(t, []int{1}, task{"cpus": 3})), Machine{})
	if err == nil || !strings.Contains(err.Error(), "job 1: no node or pool can hold") {
		t.Error(err)
	}
}
