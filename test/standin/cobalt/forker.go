package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

func minutes(n int) time.Duration {
	minute, _ := time.ParseDuration(os.Getenv("STANDIN_MINUTE"))
	return time.Duration(n) * cmp.Or(minute, time.Minute)
}

func (j *job) nodeFile() string { return site.Path("cobalt." + j.id()) }

func (j *job) log(format string, args ...any) error {
	file, err := site.Append(j.Log)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = fmt.Fprintf(file, format+"\n", args...)
	return err
}

// schedule gives a queued job its hosts, if enough are free.
func (j *job) schedule(all []*job) {
	free := slices.DeleteFunc(site.Hosts(), func(host string) bool {
		return slices.ContainsFunc(all, func(other *job) bool {
			return other.State != ended && slices.Contains(other.Hosts, host)
		})
	})
	if j.State == "queued" && len(free) >= j.Nodes {
		j.State = "starting"
		j.Hosts = free[:j.Nodes]
		j.Started = time.Now()
	}
}

// environment lacks the other COBALT_ variables, such as the job's end, which stay behind with ssh.
func (j *job) environment() []string {
	return slices.Concat(site.Profile(), j.Env, []string{
		"HOME=" + os.Getenv("HOME"),
		"USER=" + j.User,
		"LOGNAME=" + j.User,
		"SHELL=/bin/bash",
		"COBALT_JOBID=" + j.id(),
		"COBALT_NODEFILE=" + j.nodeFile(),
	})
}

// start runs the command where it lies, as qsub took no copy of it. ssh joins its words, and a shell splits them anew.
func (j *job) start() (*exec.Cmd, error) {
	syscall.Umask(j.Umask)
	line := strings.Join(j.Command, " ")
	cmd := &exec.Cmd{
		Path:        "/bin/bash",
		Args:        []string{"bash", "-c", "cd " + j.Cwd + " && exec " + line},
		Env:         j.environment(),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	// Cobalt really does write the environment to the log, secrets and all.
	_ = j.log("\nCommand: %s\n\nEnvironment:\n%s\n", line, strings.Join(cmd.Env, "\n"))
	if file, err := os.Open(j.Input); err == nil {
		cmd.Stdin = file
	}
	if file, err := site.Append(j.Output); err == nil {
		cmd.Stdout = file
	}
	if file, err := site.Append(j.Error); err == nil {
		cmd.Stderr = file
	}
	if err := os.WriteFile(j.nodeFile(), []byte(strings.Join(j.Hosts, "\n")+"\n"), 0o644); err != nil {
		return nil, err
	}
	return cmd, cmd.Start()
}

// A forker sees one job from the queue to its end.
type forker struct{ site.Tracker[job] }

func supervise(args []string) {
	var f forker
	f.Number, _ = strconv.Atoi(args[0])
	if !f.awaitHosts() {
		return
	}
	defer f.setState(ended)
	cmd, err := f.Job.start()
	if err != nil {
		_ = f.Job.log("Error: %v", err)
		return
	}
	// This takes the place of the site's epilogue.
	defer site.Destroy("COBALT_NODEFILE="+f.Job.nodeFile(), cmd.Process.Pid)
	f.watch(cmd)
}

func (f *forker) setState(state string) (found bool) {
	return f.Update(func(j *job, _ []*job) { j.State = state })
}

// awaitHosts reports false if the job is gone before it gets any.
func (f *forker) awaitHosts() bool {
	for {
		found := f.Update((*job).schedule)
		if !found || f.Job.State == ended {
			return false
		}
		time.Sleep(site.Poll)
		if f.Job.State != "queued" {
			return true
		}
	}
}

// watch returns when the script has ended, the job is to be killed, or the state is gone. Cobalt's signal would reach
// only its ssh, so the job's processes get none before the epilogue's.
func (f *forker) watch(cmd *exec.Cmd) {
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for f.Update((*job).advance) && f.Job.State != "killing" {
		select {
		case <-done:
			if f.setState("exiting") {
				_ = f.Job.log("Info: task completed normally with an exit code of %d; initiating job cleanup and removal",
					cmd.ProcessState.ExitCode())
			}
			return
		case <-time.After(site.Poll):
		}
	}
}

// advance makes the changes of state that time brings.
func (j *job) advance([]*job) {
	switch {
	case j.State == "starting":
		j.State = "running"
	case j.State == "running" && time.Since(j.Started) > minutes(j.Minutes):
		j.State = "killing"
		_ = j.log("Info: maximum execution time exceeded; initiating job termination")
	}
}
