package classad

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	symbolToken
	nameToken
	// A number is converted by the parser, which knows its sign.
	numberToken
	valueToken
)

type token struct {
	kind       tokenKind
	start, end int
	text       string
	value      Value
}

const (
	spaces     = " \t\r\n\v\f"
	quotesHint = "text needs double quotes"
)

// symbols has each symbol before any that it starts with.
var symbols = strings.Fields("=?= =!= >>> == != <= >= << >> && || ?: + - * / % < > ! ~ & | ^ ? : ( ) { } [ ] , ; .")

var keywords = map[string]token{
	"true":      {kind: valueToken, value: Bool(true)},
	"false":     {kind: valueToken, value: Bool(false)},
	"undefined": {kind: valueToken, value: undefined},
	"error":     {kind: valueToken, value: errorValue},
	"is":        {kind: symbolToken, text: "=?="},
	"isnt":      {kind: symbolToken, text: "=!="},
}

// lex ends its list with an endToken.
func lex(source string) ([]token, error) {
	var tokens []token
	at := 0
	for {
		rest := skipBlanks(source[at:])
		at = len(source) - len(rest)
		if rest == "" {
			return append(tokens, token{start: at, end: at}), nil
		}
		next, length, err := firstToken(rest)
		if err != nil {
			return nil, errorAt(source, at, err.Error())
		}
		next.start, next.end = at, at+length
		tokens = append(tokens, next)
		at = next.end
	}
}

// skipBlanks drops leading space and whole comments.
func skipBlanks(s string) string {
	for {
		s = strings.TrimLeft(s, spaces)
		switch {
		case strings.HasPrefix(s, "//"):
			_, s, _ = strings.Cut(s, "\n")
		case strings.HasPrefix(s, "/*") && strings.Contains(s[2:], "*/"):
			_, s, _ = strings.Cut(s[2:], "*/")
		default:
			return s
		}
	}
}

// firstToken also returns the token's length in the source.
func firstToken(s string) (token, int, error) {
	if length := numberLength(s); length > 0 {
		suffix := span(s[length:], func(c byte) bool { return isNameByte(c) || c == '.' })
		if suffix > 0 {
			return token{}, 0, fmt.Errorf("%s is not a number: numbers are decimal and have no units, and %s",
				brief(s[:length+suffix]), quotesHint)
		}
		return token{kind: numberToken, text: s[:length]}, length, nil
	}
	switch {
	case isNameByte(s[0]):
		name := s[:span(s, isNameByte)]
		if keyword, ok := keywords[fold(name)]; ok {
			return keyword, len(name), nil
		}
		return token{kind: nameToken, text: name}, len(name), nil
	case s[0] == '"':
		content, length, err := unquote(s)
		return token{kind: valueToken, value: String(content)}, length, err
	case s[0] == '\'':
		name, length, err := unquote(s)
		return token{kind: nameToken, text: name}, length, err
	case strings.HasPrefix(s, "/*"):
		return token{}, 0, errors.New("this comment is never closed")
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(s, symbol) {
			return token{kind: symbolToken, text: symbol}, len(symbol), nil
		}
	}
	return token{}, 0, strayCharacter(s)
}

func strayCharacter(s string) error {
	r, _ := utf8.DecodeRuneInString(s)
	switch {
	case strings.HasPrefix(s, "=~"):
		return errors.New(`there is no =~: write regexp("PATTERN", NAME)`)
	case strings.HasPrefix(s, "=>"), strings.HasPrefix(s, "=<"):
		return fmt.Errorf("there is no %s: write %c=", s[:2], s[1])
	case r == '=':
		return errors.New("a single = does not compare: write ==")
	case strings.ContainsRune("“”‘’", r):
		return fmt.Errorf(`%c is a typographic quote: write "`, r)
	}
	return fmt.Errorf("%q cannot stand outside double quotes", string(r))
}

// unquote follows the old syntax: a backslash is itself, except before a quote that does not end the line.
func unquote(s string) (content string, length int, err error) {
	quote := s[:1]
	for i := 1; i < len(s); i++ {
		endsLine := i+1 == len(s) || s[i+1] == '\n'
		isEscaped := s[i-1] == '\\' && !endsLine
		if s[i] == s[0] && !isEscaped {
			return strings.ReplaceAll(s[1:i], `\`+quote, quote), i + 1, nil
		}
	}
	return "", 0, errors.New("this quote is never closed")
}

// numberLength measures the unsigned number that s starts with.
func numberLength(s string) int {
	length := span(s, isDigit)
	if rest, ok := strings.CutPrefix(s[length:], "."); ok && span(rest, isDigit) > 0 {
		length += 1 + span(rest, isDigit)
	}
	mayHaveExponent := length > 0 && length+1 < len(s) && lower(s[length]) == 'e'
	if mayHaveExponent {
		exponent := length + 1
		if s[exponent] == '+' || s[exponent] == '-' {
			exponent++
		}
		if digits := span(s[exponent:], isDigit); digits > 0 {
			return exponent + digits
		}
	}
	return length
}

// parseNumber converts what numberLength measured, with or without a minus sign.
func parseNumber(s string) (Value, error) {
	if strings.ContainsAny(s, ".eE") {
		x, err := strconv.ParseFloat(s, 64)
		if err != nil {
			return undefined, errTooLarge
		}
		return Real(x), nil
	}
	if digits := strings.TrimPrefix(s, "-"); len(digits) > 1 && digits[0] == '0' {
		return undefined, errors.New("an integer cannot start with 0, and " + quotesHint)
	}
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		return undefined, errTooLarge
	}
	return Int(n), nil
}

var errTooLarge = errors.New("this number is too large")

// span counts the bytes at the start of s that are in a class.
func span(s string, in func(byte) bool) int {
	length := 0
	for length < len(s) && in(s[length]) {
		length++
	}
	return length
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isLetter(c byte) bool   { return 'a' <= lower(c) && lower(c) <= 'z' }
func isNameByte(c byte) bool { return isDigit(c) || isLetter(c) || c == '_' }
func isSpace(c byte) bool    { return strings.IndexByte(spaces, c) >= 0 }
