// Command pbs stands in for OpenPBS and PBS Professional, acting as qsub, qstat, qselect, qdel or pbsdsh by the name it is called through.
// Package standin describes its variables. Each host has 8 CPUs, 8gb and 2 ngpus, and job history is on.
//
// It follows these files of openpbs/openpbs: src/cmds/{qsub,qsub_sup,qstat,qselect,qdel,pbsdsh}.c, src/lib/Libcmds,
// src/lib/Liblog/pbs_messages.c, src/include/pbs_error.h, src/resmom/{start_exec,mom_main,linux/mom_start}.c and src/server/req_delete.c.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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

type option struct{ letter, value string }

// getopt is GNU's: it takes options from among the operands too, up to "--".
func getopt(command, letters string, args []string) (options []option, operands []string, ok bool) {
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		if word == "--" {
			break
		}
		if len(word) < 2 || word[0] != '-' {
			operands = append(operands, word)
			continue
		}
		for rest := word[1:]; rest != ""; {
			o := option{letter: rest[:1]}
			rest = rest[1:]
			switch {
			case o.letter == ":" || !strings.Contains(letters, o.letter):
				fmt.Fprintf(os.Stderr, "%s: invalid option -- '%s'\n", command, o.letter)
				return nil, nil, false
			case !strings.Contains(letters, o.letter+":"):
			case rest != "":
				o.value, rest = rest, ""
			case len(args) > 0:
				o.value, args = args[0], args[1:]
			default:
				fmt.Fprintf(os.Stderr, "%s: option requires an argument -- '%s'\n", command, o.letter)
				return nil, nil, false
			}
			options = append(options, o)
		}
	}
	return options, append(operands, args...), true
}

func byLetter(options []option) map[string]string {
	m := map[string]string{}
	for _, o := range options {
		m[o.letter] = o.value
	}
	return m
}

func has(options map[string]string, key string) bool {
	_, ok := options[key]
	return ok
}

// unsupported refuses what PBS has and the stand-in lacks, rather than pretend.
func unsupported(options map[string]string, letters string) {
	for letter := range options {
		if strings.Contains(letters, letter) {
			site.Fail(70, "stand-in: -%s is not implemented", letter)
		}
	}
}

var jobID = regexp.MustCompile(`^(\d+)(?:\.([\w.-]+))?$`)

// find looks up an id, saying why if it cannot. It returns the id in full.
func find(command, id string, jobs []*job) (j *job, full string, code int) {
	match := jobID.FindStringSubmatch(id)
	if match == nil {
		fmt.Fprintf(os.Stderr, "%s: illegally formed job identifier: %s\n", command, id)
		return nil, id, 1
	}
	if short, _, _ := strings.Cut(server, "."); match[2] != "" && match[2] != short && match[2] != server {
		fmt.Fprintf(os.Stderr, "Unknown Host.\n%s: cannot connect to server %s (errno=15008)\n", command, match[2])
		return nil, id, -1
	}
	full = match[1] + "." + server
	if n, _ := strconv.Atoi(match[1]); n >= 1 && n <= len(jobs) {
		return jobs[n-1], full, 0
	}
	fmt.Fprintf(os.Stderr, "%s: Unknown Job Id %s\n", command, full)
	return nil, full, errUnknownJob
}

// qdel returns before a running job has ended.
func qdel(args []string) (status int) {
	options, ids, ok := getopt("qdel", "W:x", args)
	if !ok || ids == nil {
		site.Fail(2, "usage:\n\tqdel [-W force|suppress_email=X] [-x] job_identifier...\n\tqdel --version")
	}
	site.Check(site.Update(func(jobs *[]*job) {
		for _, id := range ids {
			switch j, full, code := find("qdel", id, *jobs); {
			case j == nil:
				status = code
			case j.State == "F" && !has(byLetter(options), "x"):
				fmt.Fprintln(os.Stderr, "qdel: Job has finished", full)
				status = errFinished
			case j.State == "Q" || j.State == "H":
				j.Deleted, j.State = true, "F"
			default:
				j.Deleted = true
			}
		}
	}))
	return status
}
