// Package core is the state machine of a workspace: jobs, nodes, pools and pilots.
//
// It has no clock, disk, socket or goroutine. Each input is decided as facts. Applying a fact is the only way that
// stored state changes, so replaying the journal rebuilds it. The caller stores the Effects, then acts on them.
// An error from a request always means that the request was wrong, and that nothing changed.
//
// Where things are:
//
//   - State: job.go, task.go, ledger.go, demand.go, class.go, queue.go,
//     node.go, gang.go, cluster.go, pool.go, pilot.go.
//   - Requests: submit.go, resume.go, cancel.go, retry.go, forget.go, drain.go, off.go, stop.go. A resume is planned
//     in resume_plan.go, and edit_match.go and edit.go see to a job that has changed.
//   - After an attempt: verdict.go, growth.go for the next tier, item_link.go for later steps, hook.go.
//   - Agents: session.go and report.go take their messages, and assign.go and gang_run.go give them orders.
//   - Who runs where is decided by package sched, which schedule.go calls. Which pilots to buy is decided by package
//     provision, which provision.go calls.
//   - Questions: view.go, machine_view.go, explain.go, warnings.go, timeline.go, history.go, past.go.
//
// A request's file also has the apply function of its fact. apply.go lists them all.
//
// It may import only base, model, and the types of store's output and collect.
package core
