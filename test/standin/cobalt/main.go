// Command cobalt stands in for Cobalt, acting as qsub, qstat or qdel by the name it is called through.
// Package standin describes its variables. A job has its hosts to itself.
//
// It follows these files of ido/cobalt: src/clients/POSIX/{qsub,qstat,qdel}.py, src/lib/{client_utils,arg_parser,Util}.py and
// src/lib/Components/{cqm,cluster_base_system,user_script_forker,pg_forker}.py.
// The script is started as the forker would start it, without the hop through ssh that a cluster may add.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

type job struct {
	Number, Nodes, Procs, Minutes, Umask int
	Name, User, Queue, Project           string
	State                                string // empty once the job has ended, as Cobalt keeps no history
	Cwd, Input, Output, Error, Log       string
	Command, Env, Hosts                  []string
	Submitted, Started                   time.Time
}

// firstID makes ids differ in width early on, which shifts the table.
const firstID = 98

func (j *job) id() string { return strconv.Itoa(firstID + j.Number) }

func main() {
	command := map[string]func([]string){"qsub": qsub, "qstat": qstat, "qdel": qdel, site.Supervisor: supervise}[filepath.Base(os.Args[0])]
	if command == nil {
		site.Fail(70, "stand-in: call me through a link named after a Cobalt command")
	}
	command(os.Args[1:])
}

type option struct{ name, value string }

// optparse is Python's, stopping at the first operand. Each entry of spec is [letter/]name, with = if it takes a value.
func optparse(spec string, args []string) (options []option, operands []string) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		word := args[0]
		if args = args[1:]; word == "--" {
			break
		}
		long := word[1] == '-'
		flag, value, attached := word[:2], word[2:], len(word) > 2
		if long {
			flag, value, attached = strings.Cut(word, "=")
		}
		name, takesValue := strings.CutSuffix(lookUp(spec, flag), "=")
		switch {
		case takesValue && attached:
		case takesValue && len(args) == 0:
			usageError("%s option requires an argument", flag)
		case takesValue:
			value, args = args[0], args[1:]
		case attached && long:
			usageError("%s option does not take a value", flag)
		case attached:
			args = append([]string{"-" + value}, args...)
		}
		options = append(options, option{name, value})
	}
	return options, args
}

func lookUp(spec, flag string) string {
	if flag == "--version" {
		fmt.Printf("version: \"%s \" + $Revision: 559 $ + , Cobalt  + $Version$\n", filepath.Base(os.Args[0]))
		os.Exit(0)
	}
	var candidates []string
	for entry := range strings.FieldsSeq(spec) {
		letter, name, ok := strings.Cut(entry, "/")
		if !ok {
			letter, name = "", entry
		}
		if flag == "-"+letter || flag == "--"+strings.TrimSuffix(name, "=") {
			return name
		}
		if strings.HasPrefix("--"+name, flag) {
			candidates = append(candidates, name)
		}
	}
	if candidates == nil {
		usageError("no such option: %s", flag)
	}
	if len(candidates) > 1 {
		usageError("ambiguous option: %s", flag)
	}
	return candidates[0]
}

func usageError(format string, args ...any) {
	site.Fail(2, "Usage: %s [options]\n\n%[1]s: error: %s", filepath.Base(os.Args[0]), fmt.Sprintf(format, args...))
}

func byName(options []option) map[string]string {
	m := map[string]string{}
	for _, o := range options {
		m[o.name] = o.value
	}
	return m
}

func has(options map[string]string, name string) bool {
	_, ok := options[name]
	return ok
}

// qdel says nothing of ids that it does not know, and exits 0.
func qdel(args []string) {
	_, ids := optparse("d/debug", args)
	if len(ids) == 0 {
		site.Fail(1, "No Jobid(s) given\n\nUsage: qdel [options] <jobid1> [ ... <jobidN>]")
	}
	for _, id := range ids {
		if _, err := strconv.Atoi(id); err != nil {
			site.Fail(1, "jobid must be an integer: %s", id)
		}
	}
	rows := [][]string{{"JobID", "User"}}
	site.Check(site.Update(func(jobs *[]*job) {
		for _, j := range *jobs {
			if j.State != "" && slices.Contains(ids, j.id()) {
				rows = append(rows, []string{j.id(), j.User})
				if j.Started.IsZero() {
					j.State = ""
				} else if j.State != "exiting" {
					j.State = "killing"
				}
			}
		}
	}))
	if len(rows) > 1 {
		fmt.Println("      Deleted Jobs")
		printTable(rows)
	}
}
