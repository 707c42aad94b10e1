// Package cli is the muster command. A file is one command: flags in, text out. What a command does besides belongs
// in a lower layer, where the Python bridge, the monitor and the Go client can use it too. cli may import every layer,
// and only cmd/muster and the generator of the man pages import it.
//
// A file is named after its command, such as cluster_start.go, and a long command has further files, such as
// run_end.go. A NAME_process.go is a hidden command, as which muster starts one of its own processes. The commands
// share these:
//
//	root.go         Main, and the list of commands
//	app.go          the streams, messages, and the connection to the workspace
//	exit.go         exit codes
//	signals.go      Ctrl-C and the other signals
//	arguments.go    checks of the arguments that are not flags
//	flags.go        kinds of flags, and the flags that describe a node
//	job_flags.go    the flags of run and submit
//	change.go       what cancel and retry have in common
//	list.go         tables and JSON lines
//	constraint.go   the -c flag
//	format.go       values as text
//	explanation.go  why a job waits or has failed, as text
//	screen.go       the terminal, with its line of progress
//	progress.go     what that line says
//	printer.go      tasks' output
//	web_server.go   serving pages to a browser
//
// To add a command:
//
//  1. Write NAME.go, with a method of app that returns its cobra.Command. jobs.go is a short one to start from.
//  2. List it in rootCommand, in root.go.
//  3. Give it an Example, and describe it and its flags in docs/reference.md. A test checks both.
//
// A job flag is not added here, but in internal/model/option. run and submit take theirs from that package's table.
package cli
