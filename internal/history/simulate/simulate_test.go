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
			attempt := record.Attempt{Slot: slot, State: record.Succeeded, Duration: (time.Duration(m) * time.Minute).Abs()}
			if m < 0 {
				attempt.State = record.Failed
			}
			j.Attempts = append(j.Attempts, attempt)
		}
	}
	return j
}

func TestMakespansThatCanBeWorkedOutByHand(t *testing.T) {
	one := func(minutes []int, tasks ...task) []*record.Job { return []*record.Job{jobOf(t, minutes, tasks...)} }
	wide := []any{task{"name": "ps", "service": true}, task{"name": "w", "ranks": 3}}

	unfinished := jobOf(t, []int{2}, task{"array": "1-8"})
	unfinished.Attempts = unfinished.Attempts[:3]
	limited := jobOf(t, []int{9}, task{"array": "1-99"})
	limited.Spec.MaxFails = 1
	limited.Attempts[1] = record.Attempt{Slot: 1, State: record.Failed, Duration: time.Minute}
	follower := jobOf(t, []int{3}, task{})
	follower.Follows = ranges.Set{ranges.One(1)}
	dependent := jobOf(t, []int{3}, task{})
	dependent.After = ranges.Set{ranges.One(1)}

	for name, test := range map[string]struct {
		jobs                 []*record.Job
		machine              Machine
		minutes, utilisation float64
		failed               int64
	}{
		"as recorded": {jobs: one([]int{10}, task{"array": "1-10"}), minutes: 30, utilisation: 10.0 / 12},
		"more nodes": {
			jobs:    one([]int{10}, task{"array": "1-10"}),
			machine: Machine{Nodes: 5},
			minutes: 10, utilisation: 1,
		},
		"larger nodes": {
			jobs:    one([]int{10}, task{"array": "1-10", "cpus": 2}),
			machine: Machine{MilliCPUs: 5000},
			minutes: 30, utilisation: 20.0 / 30,
		},
		"one GPU each": {
			jobs:    one([]int{10}, task{"array": "1-4", "gpus": 1}),
			minutes: 20, utilisation: 0.5,
		},
		"a graph": {
			jobs:    one([]int{5}, task{"name": "a"}, task{"name": "b", "array": "1-8", "after": "a"}),
			minutes: 15, utilisation: 9.0 / 12,
		},
		"gangs":               {jobs: one([]int{7}, task{"array": "1-3", "role": wide}), minutes: 21, utilisation: 1},
		"a retry":             {jobs: one([]int{-2, 3}, task{"retries": 1}), minutes: 5, utilisation: 0.25},
		"a retry by hand":     {jobs: one([]int{-2, 3}, task{}), minutes: 3, utilisation: 0.25},
		"a pool":              {jobs: one([]int{1}, task{"array": "1-4", "pool": "p"}), minutes: 2, utilisation: 0.5},
		"a lost pool":         {jobs: one([]int{1}, task{"array": "1-4", "pool": "q"}), minutes: 1, utilisation: 1},
		"unfinished":          {jobs: []*record.Job{unfinished}, minutes: 4, utilisation: 1},
		"a limit on failures": {jobs: []*record.Job{limited}, minutes: 1, utilisation: 1, failed: 1},
		"following a failure": {
			jobs:    []*record.Job{jobOf(t, []int{-1}, task{"role": wide}), follower},
			minutes: 4, utilisation: 7.0 / 16, failed: 1,
		},
		"after a failure": {
			jobs:    []*record.Job{jobOf(t, []int{-1}, task{}), dependent},
			minutes: 1, utilisation: 0.25, failed: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, _, err := Run(planOf(test.jobs...), test.machine)
			if err != nil {
				t.Fatal(err)
			}
			expectNear(t, "the makespan", got.MakespanSeconds, 60*test.minutes, 0.1)
			expectNear(t, "the utilisation", got.Utilisation, test.utilisation, 0.001)
			expectNear(t, "the core hours", got.CoreHours, got.CPUs*test.minutes/60, 0.001)
			if got.Failed != test.failed {
				t.Errorf("%d tasks failed, want %d", got.Failed, test.failed)
			}
		})
	}
}

func expectNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// planOf has two nodes at its peak, with two CPUs and a GPU each, of which one is in the pool p.
func planOf(jobs ...*record.Job) *replay.Plan {
	offer := resource.From(&pb.Resources{MilliCpus: 2000, MilliGpus: 1000})
	r := &record.Record{Jobs: jobs, Pilots: []record.Pilot{{ID: 1, Pool: "p"}}, Nodes: []record.Node{
		{Name: "early", Offer: offer, Left: 5},
		{Name: "a", Pilot: 1, Offer: offer, Joined: 5, Left: 9},
		{Name: "b", Offer: offer, Joined: 6, Left: 9},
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

// The core recalls the tasks of each job for an idle node in turn, and queues those of the other again meanwhile.
func TestASimulationEndsWhenTwoJobsAreRecalledInTurn(t *testing.T) {
	jobTaking := func(duration time.Duration, entry task) *record.Job {
		j := jobOf(t, []int{1}, entry)
		for i := range j.Attempts {
			j.Attempts[i].Duration = duration
		}
		return j
	}
	short := jobTaking(time.Millisecond, task{"array": "1-10", "cpus": 2})
	long := jobTaking(time.Second, task{"cpus": 1})
	got, _, err := Run(planOf(short, long), Machine{Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	if got.Succeeded != 11 {
		t.Errorf("%d tasks succeeded", got.Succeeded)
	}
	expectNear(t, "the makespan", got.MakespanSeconds, 1, 0.1)
}
