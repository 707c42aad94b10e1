package site

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// A Phase is how far a Job has come.
type Phase int

const (
	Waiting Phase = iota
	Running
	Over
)

// An Ending is why a Job is over.
type Ending int

const (
	Exited Ending = iota
	Cancelled
	TimedOut
)

// A Job is a script that has hosts to itself. It serves the stand-ins that need no more of a scheduler than that.
type Job struct {
	Number      int
	Name, Queue string
	// CPUs and GPUs are for each node.
	Nodes, CPUs, GPUs int
	Limit             time.Duration
	Env               []string
	Folder, Output    string
	Held              bool
	// Notes are what only one system has.
	Notes map[string]string

	Phase   Phase
	Ending  Ending
	Hosts   []string
	Started time.Time
	Exit    int
}

// File names a file of the job's. Those in the folder File("") are removed when it ends.
func (j *Job) File(name string) string { return Path(fmt.Sprintf("job%d/%s", j.Number, name)) }

func (j *Job) mark() string { return "STANDIN_JOB=" + j.File("") }

// Enqueue gives a job its number, and starts its supervisor.
func Enqueue(j *Job, script []byte) {
	Check(Update(func(jobs *[]*Job) {
		j.Number = len(*jobs) + 1
		*jobs = append(*jobs, j)
	}))
	Check(os.Mkdir(j.File(""), 0o700))
	Check(os.WriteFile(j.File("script"), script, 0o700))
	Supervise(j.Number)
}

// Cancel returns before a running job has ended. It reports false if the job was over already.
func Cancel(number int) (wasActive bool) {
	UpdateJob(number, func(j *Job, _ []*Job) {
		wasActive = j.Phase != Over
		if wasActive {
			j.Ending = Cancelled
		}
		if j.Phase == Waiting {
			j.Phase = Over
		}
	})
	return wasActive
}

// A Daemon is how one system starts and ends jobs.
type Daemon struct {
	// Prepare writes a job's files, and returns the variables that the system sets.
	Prepare func(*Job) []string
	// Signals go to all of a job's processes, one after another, until its script has ended. SIGKILL follows.
	Signals map[Ending][]syscall.Signal
}

// Run sees the job with that number from the queue to its end.
func (d Daemon) Run(number string) {
	var job Tracker[Job]
	job.Number, _ = strconv.Atoi(number)
	for job.Update(place) && job.Job.Phase == Waiting {
		time.Sleep(Poll)
	}
	if job.Job == nil || job.Job.Phase != Running {
		return
	}
	exited := make(chan int, 1)
	go func(j *Job) { exited <- d.runScript(j) }(job.Job)
	for job.Update(checkLimit) && job.Job.Ending == Exited && len(exited) == 0 {
		time.Sleep(Poll)
	}
	const pause = 10 * time.Second
	for _, signal := range d.Signals[job.Job.Ending] {
		if len(exited) == 0 {
			Signal(job.Job.mark(), signal)
		}
		for start := time.Now(); len(exited) == 0 && time.Since(start) < pause; {
			time.Sleep(Poll)
		}
	}
	Destroy(job.Job.mark())
	exit := <-exited
	_ = os.RemoveAll(job.Job.File(""))
	job.Update(func(j *Job, _ []*Job) {
		j.Phase = Over
		j.Exit = exit
	})
}

func place(j *Job, all []*Job) {
	free := slices.DeleteFunc(Hosts(), func(host string) bool {
		return slices.ContainsFunc(all, func(o *Job) bool { return o.Phase == Running && slices.Contains(o.Hosts, host) })
	})
	if j.Phase == Waiting && !j.Held && j.Queue != "stopped" && len(free) >= j.Nodes {
		j.Phase = Running
		j.Hosts = free[:j.Nodes]
		j.Started = time.Now()
	}
}

func checkLimit(j *Job, _ []*Job) {
	if j.Ending == Exited && j.Limit > 0 && time.Since(j.Started) > Scaled(j.Limit) {
		j.Ending = TimedOut
	}
}

// Scaled shortens a time by STANDIN_MINUTE.
func Scaled(d time.Duration) time.Duration {
	if minute, err := time.ParseDuration(os.Getenv("STANDIN_MINUTE")); err == nil {
		return time.Duration(d.Minutes() * float64(minute))
	}
	return d
}

func (d Daemon) runScript(j *Job) (exit int) {
	output, err := Append(j.Output)
	if err != nil {
		return 1
	}
	// A shell runs a script that names no interpreter.
	script := exec.Command("/bin/sh", "-c", `exec "$0"`, j.File("script"))
	script.Dir = j.Folder
	script.Env = slices.Concat(Profile(), j.Env, d.Prepare(j), []string{j.mark()})
	script.Stdout = output
	script.Stderr = output
	script.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_ = script.Run()
	return script.ProcessState.ExitCode()
}
