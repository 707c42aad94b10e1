package cli

import (
	"io/fs"
	"os"

	"github.com/muster-hpc/muster/internal/frontend/session"
)

// mostUnsaved bounds the copy of what has gone to a terminal or a device. A run that prints more there is kept whole.
const mostUnsaved = 1 << 20

// A receipt is a printer's account of where the output has gone.
type receipt struct {
	session.Printed
	// hasGap is set once a write has failed, or the copy has become too large.
	hasGap bool
}

// keeping returns a function that writes to a file, and notes what the file does not keep.
func (r *receipt) keeping(file *os.File, write func([]byte) error) func([]byte) error {
	info, err := file.Stat()
	isSaved := err == nil && info.Mode()&fs.ModeDevice == 0
	return func(data []byte) error {
		err := write(data)
		isTooLarge := !isSaved && len(r.Unsaved)+len(data) > mostUnsaved
		r.hasGap = r.hasGap || err != nil || isTooLarge
		if !isSaved && !r.hasGap {
			r.Unsaved = append(r.Unsaved, data...)
		}
		return err
	}
}

// handTo is called after the printer's last flush.
func (r *receipt) handTo(s *session.Session) {
	if !r.hasGap {
		s.NotePrinted(r.Printed)
	}
}
