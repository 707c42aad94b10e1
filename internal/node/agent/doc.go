// Package agent serves one node: it takes orders from the server, runs tasks, and reports what happens.
//
// An agent is two processes. The guardian (Guard) is the parent, and only waits. The agent proper (Run) does the work.
// Each of the two ends all tasks when the other dies.
//
// The agent proper is one loop, which no file system of the user's may hold up. Other goroutines talk to the server and
// move files, and reach the loop through its inbox. A task goes through these files:
//
//	link      brings the server's order
//	orders    acts on it
//	queue     keeps the task in the run queue until it fits
//	topology  finds out which CPUs and GPUs are close, if the task is pinned
//	sandbox   stages its inputs in, if it has any
//	launch    makes its command, variables and files into a process
//	attempt   follows the process to its end
//	verdict   makes a result of that end
//	heldback  delays the result, if a batch system may have stopped the task
//	report    collects output and results
//	outbox    keeps each report until the server has stored it
//
// A gang's members on this node are a part (part, member). MPI (mpi, mpi_relay) and clusters (cluster) are kinds of
// gang, whose processes call the agent back (call, call_server).
package agent
