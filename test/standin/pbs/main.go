// Command pbs stands in for OpenPBS and PBS Professional, acting as qsub, qstat, qselect, qdel or pbsdsh by the name
// it is called through. Package standin describes its variables. Each host has 8 CPUs, 8gb and 2 ngpus, and job
// history is on.
//
// It follows these files of openpbs/openpbs: src/cmds/{qsub,qsub_sup,qstat,qselect,qdel,pbsdsh}.c, src/lib/Libcmds,
// src/lib/Liblog/pbs_messages.c, src/include/pbs_error.h, src/resmom/{start_exec,mom_main,linux/mom_start}.c and
// src/server/req_delete.c.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// The server's name is long, as at most sites, so that the tables cut ids short.
const server = "pbs-headnode-01.cluster.example"

// Commands exit with the low byte of these.
const (
	errUnknownJob      = 15001
	errBadValue        = 15014
	errUnknownQueue    = 15018
	errUnknownResource = 15035
	errNotInSelect     = 15108
	errOnlyInSelect    = 15109
	errNodesWithSelect = 15110
	errPlaceAlone      = 15111
	errDuplicate       = 15116
	errFinished        = 15139
)

// A job's states.
const (
	queued   = "Q"
	held     = "H"
	running  = "R"
	exiting  = "E"
	finished = "F"
)

type job struct {
	Number                      int
	Name, Owner, Queue, State   string
	Options                     map[string]string // by letter
	Resources                   map[string]string
	Chunks                      []chunk
	Walltime                    time.Duration
	Variables, Profile, Command []string
	Arguments, Output, Error    string
	Comment, Cookie             string
	Submitted, Started, Ended   time.Time
	Sessions                    []int // the script's, then one for each task
	Deleted                     bool
	Exit                        int
}

func (j *job) id() string { return fmt.Sprintf("%d.%s", j.Number, server) }

func main() {
	if os.Args[0] == site.Supervisor {
		supervise(os.Args[1:])
		return
	}
	commands := map[string]func([]string) int{
		"qsub": qsub, "qstat": qstat, "qselect": qselect, "qdel": qdel, "pbsdsh": pbsdsh,
	}
	command := commands[filepath.Base(os.Args[0])]
	if command == nil {
		site.Fail(70, "stand-in: call me through a link named after a PBS command")
	}
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Println("pbs_version = 23.06.06")
		return
	}
	os.Exit(command(os.Args[1:]) & 0xff)
}

var jobID = regexp.MustCompile(`^(\d+)(?:\.([\w.-]+))?$`)

// find looks up an id, saying why if it cannot. It returns the id in full.
func find(command, id string, jobs []*job) (j *job, full string, code int) {
	match := jobID.FindStringSubmatch(id)
	if match == nil {
		fmt.Fprintf(os.Stderr, "%s: illegally formed job identifier: %s\n", command, id)
		return nil, id, 1
	}
	number, host := match[1], match[2]
	shortName, _, _ := strings.Cut(server, ".")
	if !slices.Contains([]string{"", shortName, server}, host) {
		fmt.Fprintf(os.Stderr, "Unknown Host.\n%s: cannot connect to server %s (errno=15008)\n", command, host)
		return nil, id, -1
	}
	full = number + "." + server
	if n, _ := strconv.Atoi(number); n >= 1 && n <= len(jobs) {
		return jobs[n-1], full, 0
	}
	fmt.Fprintf(os.Stderr, "%s: Unknown Job Id %s\n", command, full)
	return nil, full, errUnknownJob
}
