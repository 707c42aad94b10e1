package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// pbsdsh exits 0 whatever becomes of its tasks. They get none of its environment, folder, input or output: the MoM starts them
// in the home folder, with the job's variables but no PBS_NODEFILE or USER, reading /dev/null and writing to the job's own output.
func pbsdsh(args []string) int {
	list, command, ok := getopt("pbsdsh", "c:n:svo", args)
	options := byLetter(list)
	first, _ := strconv.Atoi(options["n"])
	copies, _ := strconv.Atoi(options["c"])
	if !ok || command == nil || first < 0 || copies < 0 || has(options, "n") && has(options, "c") {
		site.Fail(1, "Usage: pbsdsh [-c copies][-s][-v][-o] -- program [args...]\n       pbsdsh [-n node_index][-s][-v][-o] -- program [args...]")
	}
	j := ownJob()
	switch {
	case has(options, "n"):
		copies = 1
	case !has(options, "c"):
		copies = len(j.ranks())
	}
	// The program is looked for on the job's PATH, not on one that the script has set since.
	for _, pair := range append(j.Profile, j.Variables...) {
		if path, ok := strings.CutPrefix(pair, "PATH="); ok {
			site.Check(os.Setenv("PATH", path))
		}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	var mu sync.Mutex
	sessions := map[int]bool{}
	go func() {
		s := (<-signals).(syscall.Signal)
		mu.Lock()
		for session := range sessions {
			fmt.Printf("pbsdsh: killing task 0x%08X signal %d\n", session, s)
			site.Signal("", s, session)
		}
		os.Exit(1)
	}()
	var tasks sync.WaitGroup
	for c := range copies {
		cmd := exec.Command(command[0], command[1:]...)
		running := false
		mu.Lock()
		site.UpdateJob(j.Number, func(j *job, _ []*job) {
			// The index counts lines of the node file, and wraps around.
			if running = j.State == "R"; running && j.start(cmd, (first+c)%len(j.ranks())) == nil {
				sessions[cmd.Process.Pid] = true
			}
		})
		mu.Unlock()
		if !running {
			site.Fail(2, "pbsdsh: Event poll failed, error TM_ENOTCONNECTED")
		}
		if has(options, "o") {
			continue
		}
		tasks.Go(func() {
			status := 254
			if cmd.Process != nil {
				status = exitStatus(cmd)
				mu.Lock()
				defer mu.Unlock()
				site.Signal("", syscall.SIGKILL, cmd.Process.Pid)
				delete(sessions, cmd.Process.Pid)
			}
			if status != 0 || has(options, "v") {
				fmt.Printf("pbsdsh: task 0x%08X exit status %d\n", c, status)
			}
		})
		if has(options, "s") {
			tasks.Wait()
		}
	}
	tasks.Wait()
	return 0
}

func ownJob() *job {
	if os.Getenv("PBS_ENVIRONMENT") == "" {
		site.Fail(1, "pbsdsh: not executing under PBS")
	}
	for _, j := range site.Jobs[job]() {
		if j.id() == os.Getenv("PBS_JOBID") && j.Cookie == os.Getenv("PBS_JOBCOOKIE") && os.Getenv("PBS_TASKNUM") != "" && j.ranks() != nil {
			return j
		}
	}
	site.Fail(1, "pbsdsh: tm_init failed, rc = TM_EBADENVIRONMENT (17005)")
	return nil
}
