package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const (
	killDelay    = 10 * time.Second
	exitFailed   = -1
	exitWalltime = -29
)

func (j *job) file(suffix string) string { return site.Path(j.id() + suffix) }

func (j *job) mark() string { return "PBS_JOBCOOKIE=" + j.Cookie }

func (j *job) shell() string { return cmp.Or(j.Options["S"], "/bin/bash") }

// spool is where stream o or e is written. Without -k, it reaches its destination only when the job has ended.
func (j *job) spool(letter string) string {
	if join := j.Options["j"]; len(join) == 2 {
		letter = join[:1]
	}
	if strings.Contains(j.Options["k"], letter) {
		return map[string]string{"o": j.Output, "e": j.Error}[letter]
	}
	return j.file("." + letter)
}

// start runs a task of the job in a session of its own, as the job's script or as pbsdsh's child.
func (j *job) start(cmd *exec.Cmd, rank int, env ...string) error {
	threads := 0
	if ranks := j.ranks(); rank < len(ranks) {
		threads = ranks[rank].Threads
	}
	for _, pair := range j.Profile {
		if home, ok := strings.CutPrefix(pair, "HOME="); ok {
			cmd.Dir = home
		}
	}
	cmd.Env = append(append(append(cmd.Env, j.Profile...), j.Variables...), env...)
	cmd.Env = append(cmd.Env, j.mark(), "HOME="+cmd.Dir, "PBS_JOBDIR="+cmd.Dir, "PBS_JOBID="+j.id(), "PBS_JOBNAME="+j.Name, "PBS_QUEUE="+j.Queue,
		"PBS_ENVIRONMENT=PBS_BATCH", "ENVIRONMENT=BATCH", "PBS_MOMPORT=15003", "TMPDIR="+j.file(".tmp"), fmt.Sprint("PBS_NODENUM=", j.nodeNumber(rank)),
		fmt.Sprintf("PBS_TASKNUM=%08X", len(j.Sessions)+1), fmt.Sprint("NCPUS=", threads), fmt.Sprint("OMP_NUM_THREADS=", threads))
	if has(j.Options, "A") {
		cmd.Env = append(cmd.Env, "PBS_ACCOUNT="+j.Options["A"])
	}
	mask, _ := strconv.ParseInt(cmp.Or(j.Options["umask"], "77"), 8, 0)
	syscall.Umask(int(mask))
	stdout, err := site.Append(j.spool("o"))
	if err != nil {
		return err
	}
	stderr, err := site.Append(j.spool("e"))
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = stdout, stderr, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		_, _ = fmt.Fprintf(stderr, "%s: No such file or directory\n", cmd.Args[0])
		return err
	}
	j.Sessions = append(j.Sessions, cmd.Process.Pid)
	return nil
}

// nodeNumber counts hosts, where pbsdsh's index counts ranks.
func (j *job) nodeNumber(rank int) (number int) {
	seen := map[string]int{}
	for i, c := range j.ranks() {
		if _, ok := seen[c.Host]; !ok {
			seen[c.Host] = len(seen)
		}
		if i == rank {
			number = seen[c.Host]
		}
	}
	return number
}

func exitStatus(cmd *exec.Cmd) int {
	_ = cmd.Wait()
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 256 + int(status.Signal())
	}
	return status.ExitStatus()
}

func (j *job) schedule(all []*job) {
	placed, short := j.place(all)
	if short != "" {
		j.Comment = "Not Running: Insufficient amount of resource: " + short
		if _, never := j.place(nil); never != "" {
			j.Comment = "Can Never Run: Insufficient amount of resource: " + never
		}
		return
	}
	j.Chunks, j.State, j.Started = placed, "R", time.Now()
	j.Comment = j.Started.Format("Job run at Mon Jan 02 at 15:04 on ") + j.execVnode()
}

// run starts a login shell and gives it the script's name on stdin, so the profile is read first and #! is honoured.
func (j *job) run() (*exec.Cmd, error) {
	var nodes strings.Builder
	for _, c := range j.ranks() {
		nodes.WriteString(c.Host + "\n")
	}
	if err := cmp.Or(os.WriteFile(j.file(".nodes"), []byte(nodes.String()), 0o644), os.Mkdir(j.file(".tmp"), 0o700)); err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: j.shell(), Args: []string{"-" + filepath.Base(j.shell())}}
	cmd.Stdin = strings.NewReader("'" + strings.ReplaceAll(j.file(".SC"), "'", `'\''`) + "'\n")
	if j.Command != nil {
		cmd = exec.Command(j.Command[0], j.Command[1:]...)
	}
	return cmd, j.start(cmd, 0, "PBS_NODEFILE="+j.file(".nodes"), "USER="+j.Owner, "LOGNAME="+j.Owner, "SHELL="+j.shell())
}

func supervise(args []string) {
	number, _ := strconv.Atoi(args[0])
	j := &job{State: "Q"}
	update := func(change func(*job, []*job)) bool {
		return site.UpdateJob(number, func(now *job, all []*job) { change(now, all); j = now })
	}
	var cmd *exec.Cmd
	var err error
	for ; j.State == "Q"; time.Sleep(site.Poll) {
		if !update(func(j *job, all []*job) {
			if j.State == "Q" {
				if j.schedule(all); j.State == "R" {
					cmd, err = j.run()
				}
			}
		}) || j.State == "F" {
			return
		}
	}
	exit := exitFailed
	if err == nil {
		exit = watch(cmd, func() (*job, bool) { ok := update(func(*job, []*job) {}); return j, ok })
	}
	// The state changes first, so that pbsdsh starts nothing after the sweep.
	present := update(func(j *job, _ []*job) { j.State, j.Exit, j.Ended = "E", exit, time.Now() })
	site.Destroy(j.mark(), j.Sessions...)
	if !present {
		return
	}
	for letter, path := range map[string]string{".o": j.Output, ".e": j.Error} {
		if data, err := os.ReadFile(j.file(letter)); err == nil {
			_ = os.WriteFile(path, data, 0o666) // PBS reports a failure only by mail.
		}
	}
	for _, suffix := range []string{".SC", ".nodes", ".tmp"} {
		_ = os.RemoveAll(j.file(suffix))
	}
	update(func(j *job, _ []*job) { j.State = "F" })
}

// watch returns when the script ends by itself. If PBS ends the job, every process gets SIGTERM and then has the kill delay to go.
func watch(cmd *exec.Cmd, current func() (*job, bool)) (exit int) {
	done := make(chan int, 1)
	go func() { done <- exitStatus(cmd) }()
	for {
		select {
		case exit = <-done:
			return exit
		case <-time.After(site.Poll):
		}
		j, present := current()
		if !present {
			return exitFailed
		}
		elapsed := time.Since(j.Started).Truncate(time.Second)
		overdue := has(j.Resources, "walltime") && elapsed > j.Walltime
		if !overdue && !j.Deleted {
			continue
		}
		if stderr, err := site.Append(j.spool("e")); overdue && err == nil {
			_, _ = fmt.Fprintf(stderr, "=>> PBS: job killed: walltime %.0f exceeded limit %.0f\n", elapsed.Seconds(), j.Walltime.Seconds())
		}
		site.Signal(j.mark(), syscall.SIGTERM, j.Sessions...)
		for deadline := time.Now().Add(killDelay); present && time.Now().Before(deadline) && site.Signal(j.mark(), 0, j.Sessions...); {
			time.Sleep(site.Poll)
			j, present = current()
		}
		site.Destroy(j.mark(), j.Sessions...)
		if exit = <-done; overdue {
			return exitWalltime
		}
		return exit
	}
}
