package cli

import (
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
)

const (
	redrawInterval = 100 * time.Millisecond
	eraseLine      = "\r\x1b[K"
)

// A screen shares the terminal between tasks' output, messages, and a line of progress that stays below both.
type screen struct {
	stdout, stderr *os.File
	// showsProgress is set if standard error is a terminal.
	showsProgress bool
	// sameFile is set if standard output goes where standard error does.
	sameFile bool
	// warnings are those of the latest call of warn.
	warnings []string

	mutex sync.Mutex
	// drawn is set while the line of progress is on the screen.
	drawn   bool
	drawnAt time.Time
	// midLine is set while the last output on the screen has not ended its line.
	midLine bool
}

func newScreen(a *app) *screen {
	return &screen{
		stdout: a.stdout, stderr: a.stderr, showsProgress: isTerminal(a.stderr), sameFile: isSameFile(a.stdout, a.stderr),
		// The first drawing waits for an interval too, so that a quick job does not flicker.
		drawnAt: time.Now(),
	}
}

// isTerminal reports whether a file is one that can be redrawn.
func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func isSameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (s *screen) writeStdout(data []byte) error { return s.write(s.stdout, data) }
func (s *screen) writeStderr(data []byte) error { return s.write(s.stderr, data) }

func (s *screen) write(file *os.File, data []byte) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// Even output into a pipe may come back to the terminal.
	if s.drawn && !isRegular(file) {
		s.erase()
	}
	if file == s.stderr || s.sameFile {
		s.midLine = data[len(data)-1] != '\n'
	}
	_, err := file.Write(data)
	return err
}

// erase removes the line of progress. The caller holds the mutex.
func (s *screen) erase() {
	if s.drawn {
		_, _ = s.stderr.WriteString(eraseLine)
		s.drawn = false
	}
}

// note prints text that ends in a line end to standard error, on lines of its own.
func (s *screen) note(lines string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.erase()
	if s.midLine {
		lines = "\n" + lines
		s.midLine = false
	}
	_, _ = s.stderr.WriteString(lines)
}

// say is app.say for a command that has a screen.
func (s *screen) say(format string, arguments ...any) { s.note(message(format, arguments...)) }

// explain notes how a job or a task stands.
func (s *screen) explain(explanation view.Explanation, withStderr bool) {
	s.note("muster: " + describeExplanation(explanation, withStderr) + pointToShow(explanation))
}

// warn prints the warnings that were not in the previous call.
func (s *screen) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(s.warnings, warning) {
			s.say("%s", secret.Mask(warning))
		}
	}
	s.warnings = warnings
}

// progress replaces the line of progress.
func (s *screen) progress(line string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	mayDraw := s.showsProgress && !s.midLine && time.Since(s.drawnAt) >= redrawInterval
	if !mayDraw {
		return
	}
	width, _, err := term.GetSize(int(s.stderr.Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	_, _ = s.stderr.WriteString(eraseLine + text.Shorten(text.Printable(line), width-1))
	s.drawn = true
	s.drawnAt = time.Now()
}

func (s *screen) clearProgress() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.erase()
}
