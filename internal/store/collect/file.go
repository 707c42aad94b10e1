package collect

import (
	"bufio"
	"bytes"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// longestHeldLine bounds the memory for a member's unfinished line.
const longestHeldLine = 1 << 20

// A file is the output of its attempts, one after another.
type file struct {
	path string
	*pb.Redirect
	attempts []Attempt
	// written is how many of them are in it whole, and through the last block that it has of the next.
	written int
	through int64
	// unfinished has the lines that a gang's members have begun.
	unfinished map[uint32][]byte
	// stamp is how the writer left it, or nil.
	stamp fs.FileInfo
}

func (f *file) add(attempt Attempt) {
	last := len(f.attempts) - 1
	if last < 0 || f.attempts[last].Slot != attempt.Slot {
		f.attempts = append(f.attempts, attempt)
		return
	}
	startsOver := f.attempts[last].First != attempt.First || attempt.Output < f.through
	if startsOver {
		f.stamp = nil
	}
	f.attempts[last] = attempt
}

// reopen returns the file, at its end, if it is as the writer left it.
func (f *file) reopen() (_ *os.File, unchanged bool) {
	if f.stamp == nil {
		return nil, false
	}
	out, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return nil, false
	}
	if !f.matchesStamp(out) {
		_ = out.Close()
		return nil, false
	}
	if _, err := out.Seek(0, io.SeekEnd); err != nil {
		_ = out.Close()
		return nil, false
	}
	return out, true
}

func (f *file) matchesStamp(out *os.File) bool {
	now, err := out.Stat()
	if err != nil || !os.SameFile(now, f.stamp) {
		return false
	}
	return now.Size() == f.stamp.Size() && now.ModTime().Equal(f.stamp.ModTime())
}

// close notes how the file is left. After a failure it notes nothing, so that the file is written anew.
func (f *file) close(out *os.File, errWriting error) error {
	f.stamp = nil
	stamp, _ := out.Stat()
	errClosing := out.Close()
	if errWriting != nil {
		return errWriting
	}
	if errClosing != nil {
		return errClosing
	}
	f.stamp = stamp
	return nil
}

// rewind forgets what has been written.
func (f *file) rewind() {
	f.written = 0
	f.through = 0
	f.unfinished = nil
}

// writeRest leaves the last attempt open, as a live one may grow.
func (f *file) writeRest(to io.Writer, resolver *resolver, log *output.Reader) error {
	out := bufio.NewWriterSize(to, 64<<10)
	for {
		if err := f.writeAttempt(out, f.attempts[f.written], resolver, log); err != nil {
			return err
		}
		if f.written == len(f.attempts)-1 {
			return out.Flush()
		}
		f.written++
		f.through = 0
	}
}

type source struct {
	member uint32
	stream pb.Stream
}

// writeAttempt leaves write errors to the buffer, which keeps the first.
func (f *file) writeAttempt(out *bufio.Writer, attempt Attempt, resolver *resolver, log *output.Reader) error {
	if attempt.Output == f.through {
		return nil
	}
	wanted := map[source]bool{}
	for _, collected := range resolver.filesOf(attempt) {
		wanted[source{collected.Member, collected.Stream}] = collected.Path == f.path
	}
	spans := []*pb.OutputSpan{{After: f.through, Through: attempt.Output}}
	for len(spans) > 0 {
		blocks, rest, err := log.Read(spans)
		if err != nil {
			return err
		}
		spans = rest
		for _, b := range blocks {
			switch {
			case b.Stream == pb.Stream_STREAM_END:
				f.finishLines(out)
			case !wanted[source{b.Member, b.Stream}]:
			case attempt.Parts == nil:
				_, _ = out.Write(b.Data)
			default:
				f.writeLines(out, b)
			}
		}
	}
	f.through = attempt.Output
	return nil
}

// writeLines keeps the members of a gang from mixing within a line.
func (f *file) writeLines(out *bufio.Writer, b output.Block) {
	if f.unfinished == nil {
		f.unfinished = map[uint32][]byte{}
	}
	data := slices.Concat(f.unfinished[b.Member], b.Data)
	whole := bytes.LastIndexAny(data, "\r\n") + 1
	if len(data)-whole > longestHeldLine {
		whole = len(data)
	}
	_, _ = out.Write(data[:whole])
	f.unfinished[b.Member] = bytes.Clone(data[whole:])
}

func (f *file) finishLines(out *bufio.Writer) {
	for _, member := range slices.Sorted(maps.Keys(f.unfinished)) {
		_, _ = out.Write(f.unfinished[member])
	}
	f.unfinished = nil
}
