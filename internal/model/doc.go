// Package model is what jobs, tasks, gangs and resources are, and the rules that hold of them. It runs nothing and
// stores nothing, so the core, the agents and the clients can all share it, and agree.
//
//	pb           the generated types of proto/: all that is sent or stored
//	option       the one table of job options, from which flags, job files and Python's keywords come
//	spec         checks jobs and pools, numbers a job's tasks, and gives each its command and files
//	placeholder  finds {index}, {} and {column} in users' text, and fills them in safely
//	each         reads the items of --each: lines, a table, or JSON
//	gang         where a gang's members go, how they are numbered, and at which addresses they meet
//	resource     arithmetic on CPUs, GPUs, memory and named resources
//	ranges       sets of tasks as spans, so that an array of millions is a few bytes
//	attribute    what ClassAd expressions can ask of nodes and of lists
//	gauge        the latest readings of a host's load
//
// It may import only base.
package model
