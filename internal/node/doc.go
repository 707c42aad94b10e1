// Package node is the layer that runs on the machines that do the work. It has no code of its own.
//
//	pilot        what a batch job runs: it starts an agent on each of its nodes; and a pilot's files in the workspace
//	agent        serves one node: it takes the server's orders, runs tasks, and reports what happens
//	runqueue     decides what starts next on a node, and on which CPUs and GPUs; it has no clock, process or socket
//	proc         starts, measures and ends process trees
//	host         works out what the node was given, and reads how busy it is
//	cgroup       reads the limits of control groups, and makes groups that limit a task's memory
//	taskenv      builds a task's environment
//	container    turns a command into one that runs it in an image
//	clustertask  the program that a cluster's head, driver and workers start as
//	batchscript  the program that a batch script starts as, and the ranks that its srun starts
//
// To follow a task through a node, start with the comment of package agent.
//
// These packages may import each other, and base, model, store, core, transport, framework, api and batch. runqueue
// imports only base and model, so that whatever stands in for an agent can use it.
package node
