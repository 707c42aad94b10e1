package record

import (
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A record has the workspace's own figures. Where it lacks them, as format 1 does, they follow from the rest.

// A Hold is some resources that were had for some time.
type Hold struct {
	Amount      resource.Amount
	From, Until time.Duration
}

// Holds has one for each pilot of a pool, and one for each other node.
func (r *Record) Holds() (holds []Hold) {
	offers := map[int]resource.Amount{}
	for _, n := range r.FirstNodes() {
		offers[n.Pilot] = offers[n.Pilot].Plus(1, n.Offer)
	}
	for _, n := range r.Nodes {
		if pilot, _ := r.Pilot(n.Pilot); !pilot.isPaidFor() {
			holds = append(holds, Hold{n.Offer, n.Joined, n.Left})
		}
	}
	until := r.End()
	for _, pilot := range r.Pilots {
		if !pilot.isPaidFor() {
			continue
		}
		hold := Hold{pilot.Held, pilot.Started, pilot.Ended}
		if hold.Amount.MilliCPUs == 0 {
			hold.Amount = offers[pilot.ID]
		}
		if hold.Until == Never {
			hold.Until = until
		}
		holds = append(holds, hold)
	}
	return holds
}

func (p Pilot) isPaidFor() bool { return p.Pool != "" && p.Started != Never }

// FirstNodes are those of pools' pilots, without the agents that were given up and came back.
func (r *Record) FirstNodes() (nodes []Node) {
	joined := map[int]int{}
	for _, n := range r.Nodes {
		joined[n.Pilot]++
		if pilot, _ := r.Pilot(n.Pilot); pilot.isPaidFor() && joined[n.Pilot] <= max(1, pilot.Nodes) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// End is the time up to which what had not ended is counted.
func (r *Record) End() time.Duration {
	end := r.Until
	for _, pilot := range r.Pilots {
		end = max(end, pilot.Submitted, pilot.Started, pilot.Ended)
	}
	for _, n := range r.Nodes {
		end = max(end, n.Left)
	}
	for _, job := range r.Jobs {
		end = max(end, job.Submitted, job.Finished)
	}
	return end
}

// Counts says how many of its tasks were in each state. They are not exact if they had to be inferred: no attempt
// shows that a task was cancelled as it waited, or that a retry has made it wait again.
func (j *Job) Counts() (counts view.Counts, areExact bool) {
	// A cluster's workers come and go. Any other job may have been edited.
	if j.Tasks != nil && (j.Tasks.Tasks == int64(j.Layout.Size()) || j.Spec.Cluster != nil) {
		return *j.Tasks, true
	}
	counts.Tasks = int64(j.Layout.Size())
	for rest := j.Attempts; len(rest) > 0; {
		attempts := j.Of(rest[0].Slot)
		rest = rest[len(attempts):]
		switch attempts[len(attempts)-1].State {
		case Succeeded:
			counts.Succeeded++
		case Running:
			counts.Running++
		case Cancelled:
			counts.Cancelled++
		case Failed:
			if j.hasFailedForGood(attempts) {
				counts.Failed++
			}
		}
	}
	others := counts.Tasks - counts.Succeeded - counts.Running - counts.Cancelled - counts.Failed
	if j.Finished == Never {
		counts.Waiting = others
		return counts, false
	}
	counts.Cancelled += others
	return counts, true
}

// hasFailedForGood takes the attempts of a task whose last has failed. Each `muster retry` gives it its retries anew.
func (j *Job) hasFailedForGood(attempts []Attempt) bool {
	var failures uint32
	for _, a := range attempts {
		if a.State == Failed {
			failures++
		}
	}
	task := j.Spec.Groups[j.Layout.Group(attempts[0].Slot)].Template
	hasRunItsCourse := j.Finished != Never && !j.Cancelled && j.Spec.MaxFails == 0
	return hasRunItsCourse || task.AtMostOnce || failures%(task.Retries+1) == 0
}

// askedGPUs is what an attempt had that does not say so itself. Its CPUs tell which alternative it got.
func (j *Job) askedGPUs(a Attempt) (milliGPUs int64) {
	task := j.Spec.Groups[j.Layout.Group(a.Slot)].Template
	for _, needs := range task.Alternatives {
		if needs.MilliCpus == a.MilliCPUs && task.Needs.GetMilliCpus() != a.MilliCPUs {
			return needs.MilliGpus
		}
	}
	for role, process := range spec.Templates(task) {
		milliGPUs += int64(spec.Ranks(task, role)) * process.Needs.GetMilliGpus()
	}
	return milliGPUs
}
