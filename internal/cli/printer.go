package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
)

// longestHeldLine bounds the memory for one task's unfinished line. A longer one is printed in parts.
const longestHeldLine = 64 << 20

// printer writes tasks' output so that no line holds the bytes of two tasks, or of two members of a gang.
type printer struct {
	// label returns what a line starts with. It may be nil.
	label func(source) string
	// route may send a piece to another stream, or drop it by returning nil.
	route func(piece view.Output, usual *stream) *stream
	// alone promises that only one process is printed at all.
	alone bool
	// streams are standard output and error. One with no write is dropped.
	streams [2]stream
}

type attemptID struct {
	index   int64
	name    string
	attempt int
}

type source struct {
	attemptID
	member string
}

func bracketed(label string) string {
	if label == "" {
		return ""
	}
	return "[" + label + "] "
}

// byTask labels every line with its task and member. A job's only gang needs no more than the member.
func byTask(lone bool) func(source) string {
	return func(from source) string {
		if lone && from.member != "" {
			return bracketed(from.member)
		}
		return bracketed(strings.TrimSpace(cmp.Or(from.name, fmt.Sprint(from.index)) + " " + from.member))
	}
}

// byMember labels only the lines of gangs.
func byMember(lone bool) func(source) string {
	label := byTask(lone)
	return func(from source) string {
		if from.member == "" {
			return ""
		}
		return label(from)
	}
}

type stream struct {
	write func([]byte) error
	// inOrder promises that one attempt's output comes after another's, so no unfinished line need be held back or ended.
	inOrder bool
	ready   []byte
	// held has the unfinished lines of each attempt's members.
	held map[attemptID]map[string][]byte
	// open is set while the last line written has not ended, and writer is whose it is.
	open   bool
	writer source
}

func (p *printer) writeTo(s *screen) {
	for i, write := range []func([]byte) error{s.writeResult, s.writeError} {
		p.streams[i].write = func(data []byte) error {
			if err := write(data); err != nil {
				return outputError{err}
			}
			return nil
		}
	}
}

func (p *printer) print(pieces []view.Output) error {
	for _, piece := range pieces {
		from, s := source{attemptID{piece.Index, piece.Name, piece.Attempt}, piece.Member}, &p.streams[0]
		if piece.Stderr {
			s = &p.streams[1]
		}
		if p.route != nil {
			s = p.route(piece, s)
		}
		if piece.End {
			p.releaseAll(&p.streams[0], from.attemptID)
			p.releaseAll(&p.streams[1], from.attemptID)
		} else if s != nil && s.write != nil {
			p.add(s, from, piece.Data)
		}
	}
	return p.flush()
}

func (p *printer) add(s *stream, from source, data []byte) {
	whole := bytes.LastIndexByte(data, '\n') + 1
	if p.alone || s.inOrder && from.member == "" || whole == 0 && len(s.held[from.attemptID][from.member]) > longestHeldLine {
		whole = len(data)
	}
	if whole > 0 {
		p.release(s, from)
		p.emit(s, from, data[:whole])
	}
	if whole < len(data) {
		if s.held == nil {
			s.held = map[attemptID]map[string][]byte{}
		}
		if s.held[from.attemptID] == nil {
			s.held[from.attemptID] = map[string][]byte{}
		}
		s.held[from.attemptID][from.member] = append(s.held[from.attemptID][from.member], data[whole:]...)
	}
}

func (p *printer) release(s *stream, from source) {
	if rest := s.held[from.attemptID][from.member]; len(rest) > 0 {
		delete(s.held[from.attemptID], from.member)
		p.emit(s, from, rest)
	}
}

func (p *printer) releaseAll(s *stream, of attemptID) {
	if members, some := s.held[of]; some {
		for _, member := range slices.Sorted(maps.Keys(members)) {
			p.release(s, source{of, member})
		}
		delete(s.held, of)
	}
}

func (p *printer) labelOf(from source) string {
	if p.label == nil {
		return ""
	}
	return p.label(from)
}

// emit adds a line end only where a label follows, or where lines that come at the same time would run together.
func (p *printer) emit(s *stream, from source, data []byte) {
	isExact := s.inOrder && p.labelOf(from) == "" && s.writer.attemptID != from.attemptID
	if s.open && s.writer != from && !isExact {
		s.ready, s.open = append(s.ready, '\n'), false
	}
	if label := p.labelOf(from); label != "" {
		for line := range bytes.Lines(data) {
			if !s.open {
				s.ready = append(s.ready, label...)
			}
			s.ready, s.open = append(s.ready, line...), false
		}
	} else {
		s.ready = append(s.ready, data...)
	}
	s.open, s.writer = data[len(data)-1] != '\n', from
}

func (p *printer) flush() (err error) {
	for i := range p.streams {
		if s := &p.streams[i]; len(s.ready) > 0 {
			err, s.ready = errors.Join(err, s.write(s.ready)), s.ready[:0]
		}
	}
	return err
}

// finish prints the unfinished lines of attempts that have not ended.
func (p *printer) finish() error {
	for i := range p.streams {
		s := &p.streams[i]
		for _, from := range slices.SortedFunc(maps.Keys(s.held), func(a, b attemptID) int { return cmp.Compare(a.index, b.index) }) {
			p.releaseAll(s, from)
		}
	}
	return p.flush()
}

func (p *printer) printLogs(logs iter.Seq2[[]view.Output, error]) error {
	p.streams[0].inOrder, p.streams[1].inOrder = true, true
	for pieces, err := range logs {
		if err == nil {
			err = p.print(pieces)
		}
		if err != nil {
			return err
		}
	}
	return p.finish()
}
