package cli

import (
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
)

const (
	redrawInterval = 100 * time.Millisecond
	eraseLine      = "\r\x1b[K"
)

// screen shares the terminal between tasks' output, messages, and a line of progress that stays below both.
type screen struct {
	mutex          sync.Mutex
	stdout, stderr *os.File
	// live is set if standard error is a terminal, and shared if standard output goes to the same place.
	live, shared bool
	drawn        bool
	drawnAt      time.Time
	// midLine is set while the last output on the screen has not ended its line.
	midLine  bool
	warnings []string
}

func newScreen(a *app) *screen {
	live := term.IsTerminal(int(a.stderr.Fd())) && os.Getenv("TERM") != "dumb"
	out, errOut := a.stdout.Stat()
	messages, errMessages := a.stderr.Stat()
	shared := errOut == nil && errMessages == nil && os.SameFile(out, messages)
	// The first drawing waits its turn too, so that a quick job does not flicker.
	return &screen{stdout: a.stdout, stderr: a.stderr, live: live, shared: shared, drawnAt: time.Now()}
}

func (s *screen) writeResult(data []byte) error { return s.write(s.stdout, data) }
func (s *screen) writeError(data []byte) error  { return s.write(s.stderr, data) }

func (s *screen) write(file *os.File, data []byte) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// Even output into a pipe may come back to the terminal.
	if s.drawn && !isRegular(file) {
		s.erase()
	}
	if file == s.stderr || s.shared {
		s.midLine = data[len(data)-1] != '\n'
	}
	_, err := file.Write(data)
	return err
}

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (s *screen) erase() {
	if s.drawn {
		_, _ = s.stderr.WriteString(eraseLine)
		s.drawn = false
	}
}

// note prints text that ends in a line end, on lines of its own.
func (s *screen) note(lines string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.erase(); s.midLine && lines != "" {
		lines, s.midLine = "\n"+lines, false
	}
	_, _ = s.stderr.WriteString(lines)
}

// warn prints the warnings that were not in the previous call.
func (s *screen) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(s.warnings, warning) {
			s.note(message("%s", secret.Mask(warning)))
		}
	}
	s.warnings = warnings
}

// progress replaces the line of progress. "" removes it.
func (s *screen) progress(line string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if line == "" {
		s.erase()
	}
	if line == "" || !s.live || s.midLine || time.Since(s.drawnAt) < redrawInterval {
		return
	}
	width, _, err := term.GetSize(int(s.stderr.Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	_, _ = s.stderr.WriteString(eraseLine + text.Shorten(text.Printable(line), width-1))
	s.drawn, s.drawnAt = true, time.Now()
}
