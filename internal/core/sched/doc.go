// Package sched decides who runs where. A Scheduler takes a View of what has changed, and returns Actions, which the
// core turns into facts and orders. What it keeps between passes (the line, and the room that is held) is not stored:
// a new Scheduler finds it again.
//
// Classes that have waiting tasks stand in one line (order.go, cohort.go, line.go). A pass goes through the nodes that
// may have room, the least wasteful first (waste.go), in these steps (plan.go):
//
//  1. Each node takes the tasks that are first in line for it, for as long as they fit (tasks.go).
//  2. What is first in line and does not fit holds room (holds.go).
//  3. Tasks from further back take what is not held, and held room that they will leave in time (backfill.go). Gangs
//     and clusters, which need several nodes, are placed in this step (gangs.go, clusters.go).
//  4. Nodes whose tasks are short get a queue of more (ahead.go), and give it back for idle nodes (recall.go).
//
// So the cost of a pass follows the nodes that have changed, and not the tasks, jobs or classes that wait. Only a
// review, which the core asks for up to a few times a second, looks at all nodes.
//
// To add a placement rule:
//
//   - If it says whether a task may use a node at all, add it to Node.Admits, in fit.go. Pools and `muster why` ask the
//     same question, so they follow.
//   - If it says who goes first, change order.go. If it says which node is best, change waste.go.
//
// Put what the rule needs to know in view.go, and add a row to a table in plan_test.go. The core fills the view in.
// What is about tasks goes in its class.go (in placementOf too, or unlike tasks share a class), what is about jobs in
// queue.go, and what is about nodes in schedule.go.
//
// It may import only base and model.
package sched
