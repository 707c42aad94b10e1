// Package sched decides who runs where. Plan takes a View, changes nothing in it, and returns Actions, which the core
// turns into facts and orders.
//
// A pass takes one priority at a time, highest first:
//
//  1. Classes are put in order, oldest job first (order.go).
//  2. Each takes the room that is free: single tasks (tasks.go), gangs (gangs.go), or a cluster's (clusters.go).
//  3. Nodes whose tasks are short get a queue of more (ahead.go).
//  4. What still waits holds room against lower priorities (tasks.go).
//
// To add a placement rule:
//
//   - If it says whether a task may use a node at all, add it to Node.Admits, in fit.go. Pools and `muster why` ask the
//     same question, so they follow.
//   - If it says who goes first, change order.go. If it says which node is best, change the step that picks the node.
//
// Put what the rule needs to know in Class or Node (view.go), fill that in in core/schedule.go, and add a row to a
// table in plan_test.go.
//
// It may import only base and model.
package sched
