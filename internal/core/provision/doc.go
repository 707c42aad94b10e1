// Package provision decides which pilots to ask for, and which to give back. Plan takes a View, changes nothing in it,
// and returns Actions, which the core turns into facts and into orders to batch systems.
//
//  1. The demand is the tasks that could run now and have no room (demand.go). Gangs are planned node by node
//     (gangs.go).
//  2. Pilots that are on their way take their part of it.
//  3. Pilots that are of no use end (release.go).
//  4. Each pool that could hold some of the rest submits one pilot (grow.go), unless a less wasteful one can grow
//     (waste.go).
//
// What a pool's nodes will offer is learnt from those that have joined (shape.go).
//
// It may import only base, model and sched.
package provision
