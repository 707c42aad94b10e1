package client

import (
	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
)

// These have the fields that the commands print as JSON. `go doc` shows them under the names on the right.
type (
	// State is where a task, or a job as a whole, stands. Its method Finished reports whether nothing more will run.
	State = view.State
	// Counts has the number of tasks in all, and in each state.
	Counts = view.Counts
	// Job is a submitted job.
	Job = view.Job
	// Task is a task, with its latest attempt.
	Task = view.Task
	// End is a task that has ended, with the cursor that comes after it.
	End = view.End
	// Attempt is one run of a task.
	Attempt = view.Attempt
	// Explanation says why a target waits, or how it failed.
	Explanation = view.Explanation
	// Failure is the tasks that failed in one way.
	Failure = view.Failure
	// FailedTask is a task with the end of its standard error.
	FailedTask = view.FailedTask
	// TaskDetails is a task as its latest attempt had it.
	TaskDetails = view.TaskDetails
	// Process is what a task, or one member of a gang, runs.
	Process = view.Process
	// Request is what an attempt has asked for.
	Request = view.Request
	// AttemptDetails is an attempt with the end of its output.
	AttemptDetails = view.AttemptDetails
	// Usage is what work has cost, and what to ask for next time.
	Usage = view.Usage
	// JobUsage is one job's part of a Usage.
	JobUsage = view.JobUsage
	// PoolUsage is one pool's part of a Usage.
	PoolUsage = view.PoolUsage
	// Cost is that of some attempts.
	Cost = view.Cost
	// Hours are amounts times their durations.
	Hours = view.Hours
	// Advice is what a step's tasks should ask for.
	Advice = view.Advice
	// Output is a piece of what an attempt wrote.
	Output = view.Output
	// Status sums up a workspace.
	Status = view.Status
	// Resources are what a task needs, or a node has.
	Resources = view.Resources
	// Node is one host's share of a pilot.
	Node = view.Node
	// Pilot is one allocation.
	Pilot = view.Pilot
	// PoolSpec describes a pool. Its fields mean what the flags of `muster pool add` do.
	PoolSpec = view.PoolSpec
	// Pool is a pool, and how it fares.
	Pool = view.Pool
	// OffTarget is a pilot that is turned off, or a node that has none.
	OffTarget = view.OffTarget
	// Cluster is a framework that a job keeps up.
	Cluster = view.Cluster
)

// These are the options and answers of single methods.
type (
	// Submission is the answer to Submit.
	Submission = conn.Submission
	// PlannedTask is a task that a submission would run.
	PlannedTask = conn.PlannedTask
	// JobFilter chooses what FindJobs yields.
	JobFilter = conn.JobFilter
	// EndOptions choose what Ends yields.
	EndOptions = conn.EndOptions
	// WatchOptions choose what Watch yields.
	WatchOptions = conn.WatchOptions
	// Update is how a target stands.
	Update = conn.Update
	// LogOptions choose what Logs yields.
	LogOptions = conn.LogOptions
	// Selection chooses nodes. All that it gives must hold, and one that gives nothing is refused.
	Selection = conn.Selection
	// OffOptions mean what the flags of `muster off` do.
	OffOptions = conn.OffOptions
)

// A task that is queued on a node is still Waiting.
const (
	Waiting   = view.Waiting
	Running   = view.Running
	Succeeded = view.Succeeded
	Failed    = view.Failed
	Cancelled = view.Cancelled
)
