package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/client"
)

// longestHeldLine bounds the memory for one task's unfinished line. A longer one is printed in parts.
const longestHeldLine = 64 << 20

// printer writes tasks' output so that no line holds the bytes of two tasks.
type printer struct {
	label bool
	// inOrder promises that one attempt's output comes after another's, so no unfinished line need be held back.
	inOrder bool
	// streams are standard output and error. One with no write is dropped.
	streams [2]stream
}

type source struct {
	index   int64
	name    string
	attempt int
}

type stream struct {
	write func([]byte) error
	ready []byte
	held  map[source][]byte
	// open is set while the last line written has not ended, and writer is whose it is.
	open   bool
	writer source
}

func (p *printer) print(pieces []client.Output) error {
	for _, piece := range pieces {
		from, s := source{piece.Index, piece.Name, piece.Attempt}, &p.streams[0]
		if piece.Stderr {
			s = &p.streams[1]
		}
		if piece.End {
			p.release(&p.streams[0], from)
			p.release(&p.streams[1], from)
		} else if s.write != nil {
			p.add(s, from, piece.Data)
		}
	}
	return p.flush()
}

func (p *printer) add(s *stream, from source, data []byte) {
	whole := bytes.LastIndexByte(data, '\n') + 1
	if p.inOrder || whole == 0 && len(s.held[from]) > longestHeldLine {
		whole = len(data)
	}
	if whole > 0 {
		p.release(s, from)
		p.emit(s, from, data[:whole])
	}
	if whole < len(data) {
		if s.held == nil {
			s.held = map[source][]byte{}
		}
		s.held[from] = append(s.held[from], data[whole:]...)
	}
}

func (p *printer) release(s *stream, from source) {
	if rest := s.held[from]; len(rest) > 0 {
		delete(s.held, from)
		p.emit(s, from, rest)
	}
}

// emit adds a line end only where another task would otherwise continue the line, so one task's bytes are exact.
func (p *printer) emit(s *stream, from source, data []byte) {
	if s.open && s.writer != from {
		s.ready, s.open = append(s.ready, '\n'), false
	}
	if p.label {
		for line := range bytes.Lines(data) {
			if !s.open {
				s.ready = fmt.Appendf(s.ready, "[%s] ", cmp.Or(from.name, fmt.Sprint(from.index)))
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
		for _, from := range slices.SortedFunc(maps.Keys(s.held), func(a, b source) int { return cmp.Compare(a.index, b.index) }) {
			p.release(s, from)
		}
	}
	return p.flush()
}

func (p *printer) printLogs(logs iter.Seq2[[]client.Output, error]) error {
	p.inOrder = true
	for pieces, err := range logs {
		if err == nil {
			err = p.print(pieces)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
