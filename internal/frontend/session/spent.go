package session

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Printed is what a command has done with its tasks' output.
type Printed struct {
	// Bytes counts the tasks' own bytes that it has written.
	Bytes int64
	// Unsaved is what it has written only to a terminal or a device, and so exists nowhere else.
	Unsaved []byte
}

// NotePrinted is called once output has been printed without an error.
func (s *Session) NotePrinted(printed Printed) { s.printed = printed }

// startSweep removes old runs while this one works.
func (s *Session) startSweep() {
	swept := make(chan bool, 1)
	s.swept = swept
	runs := s.Dir.Runs()
	go func() { swept <- runs.Sweep(time.Now()) }()
}

// finishSweep tells the user, once in all, that old runs leave something behind.
func (s *Session) finishSweep() {
	if s.swept == nil {
		return
	}
	hasKept := <-s.swept
	s.swept = nil
	runs := s.Dir.Runs()
	note := fmt.Sprintf("old runs are removed from %s after %d days, unless they may hold unfinished work, "+
		"output that was not printed, or files of yours.\nWhat they printed only to a terminal or /dev/null moves to %s.\n"+
		"Delete what you do not need of either. This is said only once.", runs, workspace.KeptDays, runs.PrintedFolder())
	if hasKept && runs.NoteOnce(note) {
		s.say("%s", note)
	}
}

// markIfSpent is for a fresh workspace whose temporary server has been stopped. It compares the bytes that were stored
// with those that were printed, which also finds the output of earlier attempts and of other jobs.
func (s *Session) markIfSpent() {
	jobs, stored, err := s.server.Outcome()
	if err != nil || len(jobs) == 0 || stored.ForPrinting != s.printed.Bytes {
		return
	}
	for _, job := range view.All(jobs, view.JobOf) {
		// A cancelled task is work that is left to do.
		hasRunAll := job.Succeeded+job.Failed == job.Tasks
		// A task may have failed because its file could not be written.
		mayLackFile := job.Failed > 0 && stored.ForFiles > 0
		if !hasRunAll || mayLackFile {
			return
		}
	}
	// A run with no mark just stays.
	_ = s.Dir.MarkSpent(s.transcript(view.JobOf(jobs[0])))
}

// transcript puts a heading above the unsaved output, if there is any.
func (s *Session) transcript(job view.Job) []byte {
	if len(s.printed.Unsaved) == 0 {
		return nil
	}
	command := text.Printable(text.Shorten(text.ShellJoin(secret.MaskWords(job.Command)...), 200))
	return fmt.Appendf(nil, "==> %s: %s <==\n%s\n", filepath.Base(string(s.Dir)), command, s.printed.Unsaved)
}
