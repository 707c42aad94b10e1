package placeholder

import (
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// A context is a construct of the shell's syntax that changes how a variable must be quoted.
type context int

const (
	bare context = iota
	parenthesised
	backquoted
	singleQuoted
	// escaped is bash's $'...'.
	escaped
	doubleQuoted
	arithmetic
	comment
	document
	quotedDocument
)

// shellReader follows a script just far enough to know which context is open.
type shellReader struct {
	open   []context
	inWord bool
	// delimiter ends the here-document that is open, or that begins on the next line.
	delimiter string
	announced context
}

var documentStart = lazy.Regexp(`^<<-?[ \t]*(['"\\]?)([\w.-]+)['"]?`)

func (s *shellReader) current() context { return s.open[len(s.open)-1] }
func (s *shellReader) enter(c context)  { s.open = append(s.open, c) }
func (s *shellReader) leave()           { s.open = s.open[:len(s.open)-1] }

func (s *shellReader) read(script string) {
	for script != "" {
		n := min(s.step(script), len(script))
		s.inWord = !strings.ContainsRune(" \t\n;&|(", rune(script[n-1]))
		script = script[n:]
	}
}

// step reads one token, and returns its length.
func (s *shellReader) step(rest string) int {
	now := s.current()
	switch {
	case now == escaped && rest[0] == '\\':
		return 2
	case now == singleQuoted || now == escaped:
		if rest[0] == '\'' {
			s.leave()
		}
	case rest[0] == '\n':
		s.endLine(rest[1:])
	case now == comment || now == quotedDocument:
	case rest[0] == '\\':
		return 2
	case strings.HasPrefix(rest, "$(("):
		s.enter(arithmetic)
		s.enter(arithmetic)
		return 3
	case strings.HasPrefix(rest, "$("):
		s.enter(parenthesised)
		return 2
	case rest[0] == '`' && now == backquoted, rest[0] == '"' && now == doubleQuoted:
		s.leave()
	case rest[0] == '`':
		s.enter(backquoted)
	case now != doubleQuoted && now != document:
		return s.stepUnquoted(rest, now)
	}
	return 1
}

func (s *shellReader) stepUnquoted(rest string, now context) int {
	switch {
	case rest[0] == ')' && (now == parenthesised || now == arithmetic):
		s.leave()
	case now == arithmetic:
		if rest[0] == '(' {
			s.enter(arithmetic)
		}
	case rest[0] == '(':
		s.enter(parenthesised)
	case rest[0] == '\'':
		s.enter(singleQuoted)
	case strings.HasPrefix(rest, "$'"):
		s.enter(escaped)
		return 2
	case rest[0] == '"':
		s.enter(doubleQuoted)
	case rest[0] == '#' && !s.inWord:
		s.enter(comment)
	case strings.HasPrefix(rest, "<<<"):
		return 3
	case rest[0] == '<':
		if match := documentStart().FindStringSubmatch(rest); match != nil {
			s.delimiter, s.announced = match[2], document
			if match[1] != "" {
				s.announced = quotedDocument
			}
			return len(match[0])
		}
	}
	return 1
}

func (s *shellReader) endLine(following string) {
	if s.current() == comment {
		s.leave()
	}
	if s.announced != bare && s.current() != doubleQuoted {
		s.enter(s.announced)
		s.announced = bare
	}
	if now := s.current(); now == document || now == quotedDocument {
		if line, _, _ := strings.Cut(following, "\n"); strings.TrimLeft(line, "\t") == s.delimiter {
			s.leave()
		}
	}
}
