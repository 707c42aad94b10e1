package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const pbsdshUsage = "Usage: pbsdsh [-c copies][-s][-v][-o] -- program [args...]\n" +
	"       pbsdsh [-n node_index][-s][-v][-o] -- program [args...]"

// pbsdsh exits 0 whatever becomes of its tasks. They get none of its environment, folder, input or output: the MoM
// starts them in the home folder, with the job's variables but no PBS_NODEFILE or USER, reading /dev/null and writing
// to the job's own output.
func pbsdsh(args []string) int {
	list, command, ok := getopt("pbsdsh", "c:n:svo", args)
	if !ok || command == nil {
		site.Fail(1, pbsdshUsage)
	}
	options := byLetter(list)
	first, _ := strconv.Atoi(options["n"])
	copies, _ := strconv.Atoi(options["c"])
	negative := first < 0 || copies < 0
	conflicting := has(options, "n") && has(options, "c")
	if negative || conflicting {
		site.Fail(1, pbsdshUsage)
	}
	j := ownJob()
	switch {
	case has(options, "n"):
		copies = 1
	case !has(options, "c"):
		copies = len(j.ranks())
	}
	// The program is looked for on the job's PATH, not on one that the script has set since.
	if path, found := lastValue(slices.Concat(j.Profile, j.Variables), "PATH"); found {
		site.Check(os.Setenv("PATH", path))
	}

	tasks := &taskSet{job: j.Number, sessions: map[int]bool{}}
	tasks.forwardSignal()
	var waiting sync.WaitGroup
	for number := range copies {
		cmd := exec.Command(command[0], command[1:]...)
		if !tasks.start(cmd, first+number) {
			site.Fail(2, "pbsdsh: Event poll failed, error TM_ENOTCONNECTED")
		}
		if has(options, "o") {
			continue
		}
		waiting.Go(func() {
			status := tasks.wait(cmd)
			if status != 0 || has(options, "v") {
				fmt.Printf("pbsdsh: task 0x%08X exit status %d\n", number, status)
			}
		})
		if has(options, "s") {
			waiting.Wait()
		}
	}
	waiting.Wait()
	return 0
}

// A taskSet is the tasks that one pbsdsh has started, each in a session of its own.
type taskSet struct {
	job      int
	mu       sync.Mutex
	sessions map[int]bool
}

// forwardSignal makes the first signal reach every task, and then end pbsdsh.
func (t *taskSet) forwardSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		received := (<-signals).(syscall.Signal)
		t.mu.Lock()
		for session := range t.sessions {
			fmt.Printf("pbsdsh: killing task 0x%08X signal %d\n", session, received)
			site.Signal("", received, session)
		}
		os.Exit(1)
	}()
}

// start reports whether the job still runs. The index counts lines of the node file, and wraps around.
func (t *taskSet) start(cmd *exec.Cmd, index int) (jobRuns bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	site.UpdateJob(t.job, func(j *job, _ []*job) {
		jobRuns = j.State == running
		if !jobRuns {
			return
		}
		ranks := j.ranks()
		if err := j.start(cmd, ranks[index%len(ranks)]); err == nil {
			t.sessions[cmd.Process.Pid] = true
		}
	})
	return jobRuns
}

// wait returns a task's exit status, and kills what is left of its session.
func (t *taskSet) wait(cmd *exec.Cmd) int {
	const couldNotStart = 254
	if cmd.Process == nil {
		return couldNotStart
	}
	status := exitStatus(cmd)
	t.mu.Lock()
	defer t.mu.Unlock()
	site.Signal("", syscall.SIGKILL, cmd.Process.Pid)
	delete(t.sessions, cmd.Process.Pid)
	return status
}

// ownJob returns the job that the environment names.
func ownJob() *job {
	if os.Getenv("PBS_ENVIRONMENT") == "" {
		site.Fail(1, "pbsdsh: not executing under PBS")
	}
	for _, j := range site.Jobs[job]() {
		named := j.id() == os.Getenv("PBS_JOBID") && j.Cookie == os.Getenv("PBS_JOBCOOKIE")
		usable := os.Getenv("PBS_TASKNUM") != "" && j.ranks() != nil
		if named && usable {
			return j
		}
	}
	site.Fail(1, "pbsdsh: tm_init failed, rc = TM_EBADENVIRONMENT (17005)")
	return nil
}
