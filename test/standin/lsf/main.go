// Command lsf stands in for IBM Spectrum LSF 10.1, acting as bsub, bjobs, bkill, bmod, blaunch or bparams by the name
// it is called through. Package standin describes its variables. Each host has 8 slots and 2 GPUs.
//
// It follows IBM's command reference, and the answers that other programs that drive LSF have recorded. Its settings
// are in lsf.conf and lsb.params in STANDIN_DIR, which a test may write. A report that LSF would mail goes to the file
// mail there.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// failure is the exit status of any of the commands.
const failure = 255

var sbatchd = site.Daemon{
	Prepare: prepare,
	Signals: map[site.Ending][]syscall.Signal{
		site.Cancelled: {syscall.SIGINT, syscall.SIGTERM},
		site.TimedOut:  {syscall.SIGUSR2, syscall.SIGINT, syscall.SIGTERM},
	},
}

func main() {
	arguments := os.Args[1:]
	switch filepath.Base(os.Args[0]) {
	case site.Supervisor:
		sbatchd.Run(arguments[0])
	case "bsub":
		bsub(arguments)
	case "bjobs":
		bjobs(arguments)
	case "bkill":
		bkill(arguments)
	case "bmod":
		options, ids := parse(arguments, "", "-W")
		site.UpdateJob(number(last(ids)), func(j *site.Job, _ []*site.Job) { readLimits(j, options) })
	case "blaunch":
		blaunch(arguments)
	case "bparams":
		settings, _ := os.ReadFile(site.Path("lsb.params"))
		fmt.Print("lsb.params configuration at Mon Jan  5 10:00:00 UTC 2026\n", string(settings))
	default:
		site.Fail(70, "stand-in: call me through a link named after an LSF command")
	}
}

// parse returns the values of each option, and the words after the options. switches take no value.
func parse(arguments []string, switches, others string) (options map[string][]string, rest []string) {
	options = map[string][]string{}
	for len(arguments) > 0 && strings.HasPrefix(arguments[0], "-") {
		name := arguments[0]
		switch {
		case slices.Contains(strings.Fields(switches), name):
			options[name] = []string{""}
			arguments = arguments[1:]
		case slices.Contains(strings.Fields(others), name) && len(arguments) > 1:
			options[name] = append(options[name], arguments[1])
			arguments = arguments[2:]
		default:
			site.Fail(failure, "%s: illegal option -- %s", filepath.Base(os.Args[0]), name[1:])
		}
	}
	return options, arguments
}

// last is the value of an option that counts, or "".
func last(values []string) string {
	if values == nil {
		return ""
	}
	return values[len(values)-1]
}

func prepare(j *site.Job) []string {
	var pairs []string
	var lines string
	for _, host := range j.Hosts {
		pairs = append(pairs, fmt.Sprint(host, " ", j.CPUs))
		lines += strings.Repeat(host+"\n", j.CPUs)
	}
	site.Check(os.WriteFile(j.File("hostfile"), []byte(lines), 0o600))
	self, _ := os.Executable()
	variables := []string{
		fmt.Sprint("LSB_JOBID=", j.Number), fmt.Sprint("LSB_BATCH_JID=", j.Number), "LSB_JOBINDEX=0",
		"LSB_JOBNAME=" + j.Name, "LSB_QUEUE=" + j.Queue, "LS_SUBCWD=" + j.Folder, "USER=" + site.User(),
		"LSB_HOSTS=" + strings.Join(strings.Fields(lines), " "), "LSB_MCPU_HOSTS=" + strings.Join(pairs, " ") + " ",
		"LSB_DJOB_HOSTFILE=" + j.File("hostfile"), fmt.Sprint("LSB_DJOB_NUMPROC=", j.Nodes*j.CPUs),
		"LSB_EFFECTIVE_RSRCREQ=select[type == local] order[r15s:pg] " + j.Notes["request"],
		"LSF_ENVDIR=" + site.Path(""), "LSF_BINDIR=" + filepath.Dir(self),
	}
	if j.GPUs > 0 {
		variables = append(variables, "CUDA_VISIBLE_DEVICES="+strings.Join([]string{"1", "0"}[:j.GPUs], ","))
	}
	return variables
}

func bkill(ids []string) {
	for _, id := range ids {
		number, _ := strconv.Atoi(id)
		switch {
		case number < 1 || number > len(site.Jobs[site.Job]()):
			site.Fail(failure, "Job <%s>: No matching job found", id)
		case !site.Cancel(number):
			site.Fail(failure, "Job <%s>: Job has already finished", id)
		}
		fmt.Printf("Job <%s> is being terminated\n", id)
	}
}

// blaunch joins its words for a shell, as rsh does. The task has blaunch's variables, input and output.
func blaunch(arguments []string) {
	options, words := parse(arguments, "-n", "")
	if os.Getenv("LSB_JOBID") == "" || len(words) < 2 {
		site.Fail(failure, "blaunch: only a job can start a task, and it needs a host and a command")
	}
	if !slices.Contains(strings.Fields(os.Getenv("LSB_HOSTS")), words[0]) {
		site.Fail(failure, "blaunch: host %s is not in the job's allocation", words[0])
	}
	task := exec.Command("/bin/sh", "-c", strings.Join(words[1:], " "))
	task.Env = append(os.Environ(), "LSF_PM_TASKID=1")
	if options["-n"] == nil {
		task.Stdin = os.Stdin
	}
	task.Stdout = os.Stdout
	task.Stderr = os.Stderr
	task.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_ = task.Run()
	os.Exit(task.ProcessState.ExitCode() & 0xff)
}
