// Package api is how a program reaches a workspace. The Go client, the commands, the monitor and the Python bridge
// all stand on it.
//
//	conn        a connection: asks the server, or the stored journal if there is none, and repeats lost requests
//	view        jobs, tasks, nodes and the rest as users see them, in Go and in JSON
//	query       answers the questions, from a live core or from a replayed journal
//	taskfilter  what an expression can ask of a task: its attributes and its columns
//	jobinput    reads a job from flags, a job file and its items, and writes a job file
//	origin      who is submitting: the script, its folder, its variables
//
// It may import base, model, store, core, transport and framework. So no program that uses it links an agent,
// a server or a batch system.
package api
