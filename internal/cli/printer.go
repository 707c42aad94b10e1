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

// A printer writes tasks' output so that no line holds the bytes of two tasks, or of two members of a gang. To that
// end it holds an unfinished line back until its end comes.
type printer struct {
	// label returns what a line starts with. It may be nil.
	label func(source) string
	// route, if set, may send a piece to another stream, or drop it by returning nil.
	route func(piece view.Output, usual *stream) *stream
	// singleSource promises that only one process is printed at all.
	singleSource   bool
	stdout, stderr stream
	receipt        receipt
}

// A stream is the tasks' standard output, or their standard error.
type stream struct {
	// write is nil for a stream that is dropped.
	write func([]byte) error
	// inOrder promises that one attempt's output comes after another's, so that no unfinished line has to be held
	// back or ended.
	inOrder bool
	// buffer has what the next flush writes.
	buffer []byte
	// held has the unfinished lines of each attempt's members.
	held map[attemptID]map[string][]byte
	// midLine is set while the last line written has not ended. lastSource is whose line that is.
	midLine    bool
	lastSource source
}

type attemptID struct {
	index   int64
	name    string
	attempt int
}

// A source is one process. Outside a gang, its member is "".
type source struct {
	attemptID
	member string
}

// outputError is a failure to print.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func bracketed(label string) string {
	if label == "" {
		return ""
	}
	return "[" + label + "] "
}

// labelByTask labels every line with its task and member. A job's only gang needs no more than the member.
func labelByTask(isSingleTask bool) func(source) string {
	return func(from source) string {
		if isSingleTask && from.member != "" {
			return bracketed(from.member)
		}
		task := cmp.Or(from.name, fmt.Sprint(from.index))
		return bracketed(strings.TrimSpace(task + " " + from.member))
	}
}

// labelByMember labels only the lines of gangs.
func labelByMember(isSingleTask bool) func(source) string {
	label := labelByTask(isSingleTask)
	return func(from source) string {
		if from.member == "" {
			return ""
		}
		return label(from)
	}
}

// writeTo sends each stream to the screen's of the same name. A failure to write is an outputError.
func (p *printer) writeTo(s *screen) {
	marked := func(write func([]byte) error) func([]byte) error {
		return func(data []byte) error {
			if err := write(data); err != nil {
				return outputError{err}
			}
			return nil
		}
	}
	p.stdout.write = marked(p.receipt.keeping(s.stdout, s.writeStdout))
	p.stderr.write = marked(p.receipt.keeping(s.stderr, s.writeStderr))
}

// print writes the pieces, but for the unfinished lines that it holds back.
func (p *printer) print(pieces []view.Output) error {
	for _, piece := range pieces {
		from := source{attemptID{piece.Index, piece.Name, piece.Attempt}, piece.Member}
		s := p.streamOf(piece)
		if piece.End {
			p.releaseAll(&p.stdout, from.attemptID)
			p.releaseAll(&p.stderr, from.attemptID)
		} else if s != nil && s.write != nil {
			p.add(s, from, piece.Data)
			p.receipt.Bytes += int64(len(piece.Data))
		}
	}
	return p.flush()
}

// printLogs prints all of a list in which one attempt's output comes after another's.
func (p *printer) printLogs(logs iter.Seq2[[]view.Output, error]) error {
	p.stdout.inOrder = true
	p.stderr.inOrder = true
	for pieces, err := range logs {
		if err != nil {
			return err
		}
		if err := p.print(pieces); err != nil {
			return err
		}
	}
	return p.finish()
}

// finish prints the unfinished lines of attempts that have not ended.
func (p *printer) finish() error {
	byIndex := func(a, b attemptID) int { return cmp.Compare(a.index, b.index) }
	for _, s := range []*stream{&p.stdout, &p.stderr} {
		for _, attempt := range slices.SortedFunc(maps.Keys(s.held), byIndex) {
			p.releaseAll(s, attempt)
		}
	}
	return p.flush()
}

func (p *printer) streamOf(piece view.Output) *stream {
	usual := &p.stdout
	if piece.Stderr {
		usual = &p.stderr
	}
	if p.route == nil {
		return usual
	}
	return p.route(piece, usual)
}

// add emits the whole lines in data, and holds back the rest.
func (p *printer) add(s *stream, from source, data []byte) {
	end := bytes.LastIndexByte(data, '\n') + 1
	cannotMix := p.singleSource || s.inOrder && from.member == ""
	isTooLong := end == 0 && len(s.held[from.attemptID][from.member]) > longestHeldLine
	if cannotMix || isTooLong {
		end = len(data)
	}
	if end > 0 {
		p.release(s, from)
		p.emit(s, from, data[:end])
	}
	if end < len(data) {
		s.hold(from, data[end:])
	}
}

func (s *stream) hold(from source, data []byte) {
	if s.held == nil {
		s.held = map[attemptID]map[string][]byte{}
	}
	members := s.held[from.attemptID]
	if members == nil {
		members = map[string][]byte{}
		s.held[from.attemptID] = members
	}
	members[from.member] = append(members[from.member], data...)
}

// release emits what is held of a source.
func (p *printer) release(s *stream, from source) {
	if rest := s.held[from.attemptID][from.member]; len(rest) > 0 {
		delete(s.held[from.attemptID], from.member)
		p.emit(s, from, rest)
	}
}

// releaseAll emits what is held of each of an attempt's members.
func (p *printer) releaseAll(s *stream, attempt attemptID) {
	members, ok := s.held[attempt]
	if !ok {
		return
	}
	for _, member := range slices.Sorted(maps.Keys(members)) {
		p.release(s, source{attempt, member})
	}
	delete(s.held, attempt)
}

// emit puts data into the buffer. It ends another source's line only where a label follows, or where lines that come
// at the same time would run together.
func (p *printer) emit(s *stream, from source, data []byte) {
	label := ""
	if p.label != nil {
		label = p.label(from)
	}
	interruptsLine := s.midLine && s.lastSource != from
	mayRunOn := s.inOrder && label == "" && s.lastSource.attemptID != from.attemptID
	if interruptsLine && !mayRunOn {
		s.buffer = append(s.buffer, '\n')
		s.midLine = false
	}
	if label == "" {
		s.buffer = append(s.buffer, data...)
	} else {
		s.appendLabelled(label, data)
	}
	s.midLine = data[len(data)-1] != '\n'
	s.lastSource = from
}

func (s *stream) appendLabelled(label string, data []byte) {
	for line := range bytes.Lines(data) {
		if !s.midLine {
			s.buffer = append(s.buffer, label...)
		}
		s.buffer = append(s.buffer, line...)
		s.midLine = false
	}
}

// flush writes both streams, even if one fails.
func (p *printer) flush() error { return errors.Join(p.stdout.flush(), p.stderr.flush()) }

func (s *stream) flush() error {
	if len(s.buffer) == 0 {
		return nil
	}
	err := s.write(s.buffer)
	s.buffer = s.buffer[:0]
	return err
}
