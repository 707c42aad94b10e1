// Package frontend has the ways in to muster that are not one command's flags.
//
//	session  decides where a run takes place, and starts the server and the agents that it needs
//	bridge   the process that the Python package talks to
//	monitor  the web pages, and the reads that they share
//	compat   translators from other tools' command lines (Slurm's among them), routes and records
//
// It may import every layer but cli.
package frontend
