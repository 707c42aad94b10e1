// Command cobalt stands in for Cobalt, acting as qsub, qstat or qdel by the name it is called through.
// Package standin describes its variables. A job has its hosts to itself.
//
// It follows these files of ido/cobalt: src/clients/POSIX/{qsub,qstat,qdel}.py,
// src/lib/{client_utils,arg_parser,Util}.py and
// src/lib/Components/{cqm,cluster_system,cluster_base_system,user_script_forker,pg_forker}.py.
// The script is started as a cluster starts it, through ssh and src/clients/cobalt-launcher.py.
package main

import (
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// ended is the state of a job that no command shows, as Cobalt keeps no history.
const ended = ""

type job struct {
	Number, Nodes, Procs, Minutes, Umask int
	Name, User, Queue, Project, State    string
	Cwd, Input, Output, Error, Log       string
	Command, Env, Hosts                  []string
	Submitted, Started                   time.Time
}

// firstID makes ids differ in width early on, which shifts the table.
const firstID = 98

func (j *job) id() string { return strconv.Itoa(firstID + j.Number) }

func main() {
	commands := map[string]func([]string){"qsub": qsub, "qstat": qstat, "qdel": qdel, site.Supervisor: supervise}
	command := commands[filepath.Base(os.Args[0])]
	if command == nil {
		site.Fail(70, "stand-in: call me through a link named after a Cobalt command")
	}
	command(os.Args[1:])
}
