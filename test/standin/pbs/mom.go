package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

// This file stands in for the MoM, which is PBS's daemon on each host: it starts, watches and ends a job.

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
	switch {
	case !strings.Contains(j.Options["k"], letter):
		return j.file("." + letter)
	case letter == "o":
		return j.Output
	}
	return j.Error
}

// lastValue looks a variable up in a list of NAME=value.
func lastValue(variables []string, name string) (value string, found bool) {
	for _, pair := range slices.Backward(variables) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// taskVariables returns what the MoM sets for the job's next task.
func (j *job) taskVariables(home string, c chunk) []string {
	variables := []string{
		j.mark(),
		"HOME=" + home,
		"PBS_JOBDIR=" + home,
		"PBS_JOBID=" + j.id(),
		"PBS_JOBNAME=" + j.Name,
		"PBS_QUEUE=" + j.Queue,
		"PBS_ENVIRONMENT=PBS_BATCH",
		"ENVIRONMENT=BATCH",
		"PBS_MOMPORT=15003",
		"TMPDIR=" + j.file(".tmp"),
		fmt.Sprint("PBS_NODENUM=", j.nodeNumber(c.Host)),
		fmt.Sprintf("PBS_TASKNUM=%08X", len(j.Sessions)+1),
		fmt.Sprint("NCPUS=", c.Threads),
		fmt.Sprint("OMP_NUM_THREADS=", c.Threads),
	}
	if has(j.Options, "A") {
		variables = append(variables, "PBS_ACCOUNT="+j.Options["A"])
	}
	return variables
}

// start runs a task of the job in a session of its own, as the job's script or as pbsdsh's child.
func (j *job) start(cmd *exec.Cmd, c chunk, env ...string) error {
	home, _ := lastValue(j.Profile, "HOME")
	cmd.Dir = home
	cmd.Env = slices.Concat(j.Profile, j.Variables, env, j.taskVariables(home, c))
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
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		_, _ = fmt.Fprintf(stderr, "%s: No such file or directory\n", cmd.Args[0])
		return err
	}
	j.Sessions = append(j.Sessions, cmd.Process.Pid)
	return nil
}

// nodeNumber counts hosts, even those with no ranks, where pbsdsh's index counts ranks.
func (j *job) nodeNumber(host string) int {
	var hosts []string
	for _, c := range j.Chunks {
		if !slices.Contains(hosts, c.Host) {
			hosts = append(hosts, c.Host)
		}
	}
	return slices.Index(hosts, host)
}

func exitStatus(cmd *exec.Cmd) int {
	_ = cmd.Wait()
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 256 + int(status.Signal())
	}
	return status.ExitStatus()
}

// schedule gives the job its hosts, or says in its comment why it cannot.
func (j *job) schedule(all []*job) {
	placed, short := j.place(all)
	if short != "" {
		j.Comment = "Not Running: Insufficient amount of resource: " + short
		if _, never := j.place(nil); never != "" {
			j.Comment = "Can Never Run: Insufficient amount of resource: " + never
		}
		return
	}
	j.Chunks = placed
	j.State = running
	j.Started = time.Now()
	j.Comment = j.Started.Format("Job run at Mon Jan 02 at 15:04 on ") + j.execVnode()
}

// run starts a login shell and gives it the script's name on stdin, so the profile is read first and #! is honoured.
func (j *job) run() (*exec.Cmd, error) {
	var nodes strings.Builder
	for _, c := range j.ranks() {
		nodes.WriteString(c.Host + "\n")
	}
	if err := os.WriteFile(j.file(".nodes"), []byte(nodes.String()), 0o644); err != nil {
		return nil, err
	}
	if err := os.Mkdir(j.file(".tmp"), 0o700); err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: j.shell(), Args: []string{"-" + filepath.Base(j.shell())}}
	cmd.Stdin = strings.NewReader(site.Quote(j.file(".SC")) + "\n")
	if j.Command != nil {
		cmd = exec.Command(j.Command[0], j.Command[1:]...)
	}
	env := []string{"PBS_NODEFILE=" + j.file(".nodes"), "USER=" + j.Owner, "LOGNAME=" + j.Owner, "SHELL=" + j.shell()}
	return cmd, j.start(cmd, j.Chunks[0], env...)
}

// A mom sees one job from the queue to its end.
type mom struct {
	site.Tracker[job]
	// script is nil until it has started.
	script *exec.Cmd
}

func supervise(args []string) {
	var m mom
	m.Number, _ = strconv.Atoi(args[0])
	if m.Number == backgroundQsub {
		linger()
		return
	}
	if !m.awaitHosts() {
		return
	}
	exit := exitFailed
	if m.script != nil {
		exit = m.watch()
	}
	m.finish(exit)
}

// awaitHosts reports false if the job is gone before it gets any.
func (m *mom) awaitHosts() bool {
	for {
		found := m.Update(m.startIfRoom)
		if !found || m.Job.State == finished {
			return false
		}
		time.Sleep(site.Poll)
		if m.Job.State != queued {
			return true
		}
	}
}

func (m *mom) startIfRoom(j *job, all []*job) {
	if j.State != queued {
		return
	}
	j.schedule(all)
	if j.State != running {
		return
	}
	if script, err := j.run(); err == nil {
		m.script = script
	}
}

// watch returns the job's exit status, when its script has ended by itself or PBS has ended it.
func (m *mom) watch() int {
	done := make(chan int, 1)
	go func() { done <- exitStatus(m.script) }()
	for {
		select {
		case exit := <-done:
			return exit
		case <-time.After(site.Poll):
		}
		if !m.Refresh() {
			return exitFailed
		}
		elapsed := time.Since(m.Job.Started).Truncate(time.Second)
		if has(m.Job.Resources, "walltime") && elapsed > m.Job.Walltime {
			m.Job.reportOverrun(elapsed)
			m.terminate()
			<-done
			return exitWalltime
		}
		if m.Job.Deleted {
			m.terminate()
			return <-done
		}
	}
}

func (j *job) reportOverrun(elapsed time.Duration) {
	if stderr, err := site.Append(j.spool("e")); err == nil {
		_, _ = fmt.Fprintf(stderr, "=>> PBS: job killed: walltime %.0f exceeded limit %.0f\n",
			elapsed.Seconds(), j.Walltime.Seconds())
	}
}

// terminate sends every process SIGTERM, and kills those that are left after the kill delay.
func (m *mom) terminate() {
	site.Signal(m.Job.mark(), syscall.SIGTERM, m.Job.Sessions...)
	deadline := time.Now().Add(killDelay)
	for time.Now().Before(deadline) && m.Job.hasProcesses() {
		time.Sleep(site.Poll)
		if !m.Refresh() {
			break
		}
	}
	site.Destroy(m.Job.mark(), m.Job.Sessions...)
}

func (j *job) hasProcesses() bool { return site.Signal(j.mark(), 0, j.Sessions...) }

// finish kills what the job has left, delivers its output, and removes its files.
func (m *mom) finish(exit int) {
	// The state changes first, so that pbsdsh starts nothing after the sweep.
	found := m.Update(func(j *job, _ []*job) {
		j.State = exiting
		j.Exit = exit
		j.Ended = time.Now()
	})
	j := m.Job
	site.Destroy(j.mark(), j.Sessions...)
	if !found {
		return
	}
	for suffix, path := range map[string]string{".o": j.Output, ".e": j.Error} {
		if data, err := os.ReadFile(j.file(suffix)); err == nil {
			_ = os.WriteFile(path, data, 0o666) // PBS reports a failure only by mail.
		}
	}
	for _, suffix := range []string{".SC", ".nodes", ".tmp"} {
		_ = os.RemoveAll(j.file(suffix))
	}
	m.Update(func(j *job, _ []*job) { j.State = finished })
}
