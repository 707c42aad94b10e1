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
	// dollarQuoted is bash's $'...'.
	dollarQuoted
	doubleQuoted
	arithmetic
	comment
	// These are here-documents. In the second the delimiter is quoted, so nothing is expanded.
	document
	quotedDocument
)

// shellReader follows a script just far enough to know which context is open.
type shellReader struct {
	// open has the contexts that have begun, innermost last.
	open []context
	// inWord is set in the middle of a word, where # starts no comment.
	inWord bool
	// delimiter ends the here-document that is open, or that begins on the next line.
	delimiter string
	// nextDocument is the here-document that begins on the next line, or else bare.
	nextDocument context
}

var documentStart = lazy.Regexp(`^<<-?[ \t]*(['"\\]?)([\w.-]+)['"]?`)

func (s *shellReader) current() context {
	if len(s.open) == 0 {
		return bare
	}
	return s.open[len(s.open)-1]
}

func (s *shellReader) enter(c context) { s.open = append(s.open, c) }
func (s *shellReader) leave()          { s.open = s.open[:len(s.open)-1] }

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
	case now == dollarQuoted && rest[0] == '\\':
		return 2
	case now == singleQuoted || now == dollarQuoted:
		if rest[0] == '\'' {
			s.leave()
		}
	case rest[0] == '\n':
		s.endLine(rest[1:])
	case now == comment || now == quotedDocument:
		// Only the end of a line means anything here.
	case rest[0] == '\\':
		return 2
	case strings.HasPrefix(rest, "$(("):
		// Each of the two closing parentheses leaves one.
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
	inParentheses := now == parenthesised || now == arithmetic
	switch {
	case rest[0] == ')' && inParentheses:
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
		s.enter(dollarQuoted)
		return 2
	case rest[0] == '"':
		s.enter(doubleQuoted)
	case rest[0] == '#' && !s.inWord:
		s.enter(comment)
	case strings.HasPrefix(rest, "<<<"):
		return 3
	case rest[0] == '<':
		if match := documentStart().FindStringSubmatch(rest); match != nil {
			s.delimiter = match[2]
			s.nextDocument = document
			if match[1] != "" {
				s.nextDocument = quotedDocument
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
	if s.nextDocument != bare && s.current() != doubleQuoted {
		s.enter(s.nextDocument)
		s.nextDocument = bare
	}
	inDocument := s.current() == document || s.current() == quotedDocument
	nextLine, _, _ := strings.Cut(following, "\n")
	if inDocument && strings.TrimLeft(nextLine, "\t") == s.delimiter {
		s.leave()
	}
}
