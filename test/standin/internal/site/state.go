package site

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Supervisor is the name through which a stand-in is called to look after a job.
const Supervisor = "standin-supervisor"

// Poll is how often a supervisor looks at the state.
const Poll = 40 * time.Millisecond

// Fail prints a line to stderr and exits. As in C, only the low byte of the code survives.
func Fail(code int, format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(code & 0xff)
}

// Check exits on a fault of the stand-in itself.
func Check(err error) {
	if err != nil {
		Fail(70, "stand-in: %v", err)
	}
}

// Path names a file in the state folder.
func Path(name string) string {
	dir := os.Getenv("STANDIN_DIR")
	if !filepath.IsAbs(dir) {
		Fail(70, "stand-in: STANDIN_DIR must be an absolute path")
	}
	return filepath.Join(dir, name)
}

// Hosts lists the cluster's hosts.
func Hosts() []string { return strings.Fields(cmp.Or(os.Getenv("STANDIN_HOSTS"), "localhost")) }

// IsQueue reports whether the cluster has that queue.
func IsQueue(name string) bool { return name == "main" || name == "stopped" }

// User is the caller's login name.
func User() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}

// Profile is what every job inherits from its submitter.
func Profile() (env []string) {
	for _, name := range []string{"STANDIN_DIR", "STANDIN_HOSTS", "STANDIN_MINUTE", "HOME", "PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Update passes the jobs to change under a lock and saves what it did. The lock is on the folder, and nothing is
// written unless something changed, so that idle supervisors do not get in the way of a test that removes the folder.
func Update[Job any](change func(jobs *[]*Job)) error {
	dir, err := os.Open(Path(""))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	var jobs []*Job
	before, err := os.ReadFile(Path("jobs.json"))
	if os.IsNotExist(err) {
		before = []byte("null")
	}
	if err := json.Unmarshal(before, &jobs); err != nil {
		return err
	}
	change(&jobs)
	after, err := json.Marshal(jobs)
	if err != nil || string(after) == string(before) {
		return err
	}
	if err := os.WriteFile(Path("jobs.new"), after, 0o600); err != nil {
		return err
	}
	return os.Rename(Path("jobs.new"), Path("jobs.json"))
}

// UpdateJob is Update for the job with that number, counted from 1. It reports false once the state is gone.
func UpdateJob[Job any](number int, change func(job *Job, all []*Job)) (found bool) {
	err := Update(func(jobs *[]*Job) {
		found = number >= 1 && number <= len(*jobs)
		if found {
			change((*jobs)[number-1], *jobs)
		}
	})
	return found && err == nil
}

// A Tracker is a supervisor's view of its job.
type Tracker[Job any] struct {
	Number int
	// Job is as the latest Update has left it.
	Job *Job
}

// Update is UpdateJob for the tracker's job.
func (t *Tracker[Job]) Update(change func(job *Job, all []*Job)) (found bool) {
	return UpdateJob(t.Number, func(job *Job, all []*Job) {
		change(job, all)
		t.Job = job
	})
}

// Refresh reads the job again. It reports false once the state is gone.
func (t *Tracker[Job]) Refresh() (found bool) { return t.Update(func(*Job, []*Job) {}) }

// Jobs reads the state.
func Jobs[Job any]() (all []*Job) {
	Check(Update(func(jobs *[]*Job) { all = *jobs }))
	return all
}

// Supervise starts the job's supervisor, detached from the caller's session and output.
func Supervise(number int) {
	self, err := os.Executable()
	Check(err)
	cmd := &exec.Cmd{Path: self, Args: []string{Supervisor, strconv.Itoa(number)}, Env: Profile(), Dir: "/"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	Check(cmd.Start())
}

// Append opens a job's output file.
func Append(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
}

// Quote makes a word safe for a shell.
func Quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Clock formats a duration as HH:MM:SS.
func Clock(d time.Duration) string {
	s := int64(d.Seconds())
	return fmt.Sprintf("%02d:%02d:%02d", s/3600, s/60%60, s%60)
}
