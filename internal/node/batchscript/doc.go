// Package batchscript gives a script that was written for Slurm what it expects of its job.
//
// The agent starts the script's task as muster itself, on each of its nodes (process.go). On the first node that opens
// the job's files, sets Slurm's variables, runs the script, and passes signals on. On the others it only serves srun
// (remote.go). Everything that a job runs descends from these processes, so the agent's limits and clean-up cover it.
//
// A script finds muster's srun and the other look-alikes in a Folder on its PATH. An srun is a step (step.go): it books
// some of the job's CPUs (booking.go), starts its ranks (ranks.go), and gathers their output (streams.go).
package batchscript
