package batch

import (
	"cmp"
	"os"
	"os/exec"
	"os/user"
	"strings"
	"sync"
)

// NeverStartsHint ends the Detail of a job that is queued for what it will never get.
const NeverStartsHint = ", so it will not start: change the pool with `muster pool set`"

// A Listing is the user's jobs, as a batch system lists them.
type Listing struct{ byID, byName map[string]Status }

// Add adds a job.
func (l *Listing) Add(name string, status Status) {
	if l.byID == nil {
		l.byID = map[string]Status{}
		l.byName = map[string]Status{}
	}
	l.byID[status.ID] = status
	l.byName[name] = status
}

// Empty reports whether no job has been added.
func (l Listing) Empty() bool { return len(l.byID) == 0 }

// Named finds a pilot by its tag, which unlike an id is never reused.
func (l Listing) Named(tag string) (Status, bool) {
	status, found := l.byName[tag]
	return status, found
}

// Statuses answers a Query. title is the system's name in a sentence.
func (l Listing) Statuses(title string, jobs []Job) []Status {
	statuses := make([]Status, len(jobs))
	for i, job := range jobs {
		status, found := l.byName[job.Tag]
		if !found {
			status, found = l.byID[job.ID]
		}
		if !found {
			status = Status{State: Ended, Detail: title + " no longer lists its job"}
		}
		statuses[i] = status
	}
	return statuses
}

// UserName falls back on the id command, since a static binary cannot read a site's directory of accounts.
var UserName = sync.OnceValue(func() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	name, _ := exec.Command("id", "-un").Output()
	return cmp.Or(strings.TrimSpace(string(name)), os.Getenv("LOGNAME"))
})
