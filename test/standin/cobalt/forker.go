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

const forceKillMinutes = 5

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
	_, err = fmt.Fprintf(file, format+"\n", args...)
	return cmp.Or(err, file.Close())
}

func (j *job) schedule(all []*job) {
	free := slices.DeleteFunc(site.Hosts(), func(host string) bool {
		return slices.ContainsFunc(all, func(other *job) bool { return other.State != "" && slices.Contains(other.Hosts, host) })
	})
	if j.State == "queued" && len(free) >= j.Nodes {
		j.State, j.Hosts, j.Started = "starting", free[:j.Nodes], time.Now()
	}
}

// start runs the command where it lies, through a login shell: qsub took no copy of it.
func (j *job) start() (*exec.Cmd, error) {
	syscall.Umask(j.Umask)
	line := "exec"
	for _, word := range j.Command {
		line += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	cmd := &exec.Cmd{Path: "/bin/bash", Args: []string{"-", "-c", line}, Dir: j.Cwd, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	cmd.Env = append(append(site.Profile(), j.Env...), "HOME="+os.Getenv("HOME"), "USER="+j.User, "LOGNAME="+j.User, "SHELL=/bin/bash",
		"COBALT_JOBID="+j.id(), "COBALT_NODEFILE="+j.nodeFile(), "COBALT_PARTNAME="+j.Hosts[0],
		fmt.Sprint("COBALT_PARTSIZE=", j.Nodes), fmt.Sprint("COBALT_JOBSIZE=", j.Procs),
		fmt.Sprint("COBALT_STARTTIME=", j.Started.Unix()), fmt.Sprint("COBALT_ENDTIME=", j.Started.Add(minutes(j.Minutes)).Unix()))
	// Cobalt really does write the environment to the log, secrets and all.
	_ = j.log("\nCommand: %s\n\nEnvironment:\n%s\n", strings.TrimPrefix(line, "exec "), strings.Join(cmd.Env, "\n"))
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

func supervise(args []string) {
	number, _ := strconv.Atoi(args[0])
	j := &job{State: "queued"}
	update := func(change func(*job, []*job)) bool {
		return site.UpdateJob(number, func(now *job, all []*job) { change(now, all); j = now })
	}
	for ; j.State == "queued"; time.Sleep(site.Poll) {
		if !update((*job).schedule) || j.State == "" {
			return
		}
	}
	defer update(func(j *job, _ []*job) { j.State = "" })
	defer func() { _ = os.Remove(j.nodeFile()) }()
	cmd, err := j.start()
	if err != nil {
		_ = j.log("Error: %v", err)
		return
	}
	defer site.Destroy("COBALT_NODEFILE="+j.nodeFile(), cmd.Process.Pid) // In place of the site's epilogue.
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	var signalled time.Time
	for update((*job).advance) {
		// Only the script's process group is warned.
		if j.State == "killing" && signalled.IsZero() {
			signalled = time.Now()
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		}
		if !signalled.IsZero() && time.Since(signalled) > minutes(forceKillMinutes) {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		select {
		case <-done:
			if update(func(j *job, _ []*job) { j.State = "exiting" }) && signalled.IsZero() {
				_ = j.log("Info: task completed normally with an exit code of %d; initiating job cleanup and removal", cmd.ProcessState.ExitCode())
			}
			return
		case <-time.After(site.Poll):
		}
	}
}

func (j *job) advance([]*job) {
	switch {
	case j.State == "starting":
		j.State = "running"
	case j.State == "running" && time.Since(j.Started) > minutes(j.Minutes):
		j.State = "killing"
		_ = j.log("Info: maximum execution time exceeded; initiating job termination")
	}
}
