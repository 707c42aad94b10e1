package classad

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	regexpsyntax "github.com/dlclark/regexp2/v2/syntax"

	"github.com/muster-hpc/muster/internal/base/text"
)

const (
	maxPatternBytes = 16 << 10
	matchTimeLimit  = 100 * time.Millisecond
	// After this many slow matches an expression tries no more, or a million ads would take days to refuse.
	maxSlowMatches = 10
)

type pattern struct {
	source, options string
	compiled        *regexp2.Regexp
	err             error
}

var patternOptions = map[rune]regexp2.RegexOptions{
	'i': regexp2.IgnoreCase, 'm': regexp2.Multiline, 's': regexp2.Singleline, 'x': regexp2.IgnorePatternWhitespace,
}

func compile(source, options string) *pattern {
	p := &pattern{source: source, options: options}
	if len(source) > maxPatternBytes {
		p.err = errors.New("it is longer than " + text.Count(maxPatternBytes, "byte"))
		return p
	}
	// This mode is the nearest to PCRE: it adds [[:digit:]] and (?P<name>), and keeps \d and \w to ASCII.
	flags := regexp2.RE2
	for _, letter := range options {
		flags |= patternOptions[letter]
	}
	p.compiled, p.err = regexp2.Compile(source, flags, regexp2.OptionMaintainCaptureOrder())
	if p.err == nil {
		p.compiled.MatchTimeout = matchTimeLimit
	}
	return p
}

// precompile readies a call's pattern if it and its options are literals.
func (n *node) precompile() {
	source := n.operands[0]
	options := String("")
	if at := n.function.optionsAt; at < len(n.operands) {
		options = n.operands[at].value
	}
	if !allAre(stringKind, source.value, options) {
		return
	}
	p := compile(source.value.text, options.text)
	n.pattern.Store(p)
	if p.err == nil {
		return
	}
	cause := p.err.Error()
	if parsing, ok := errors.AsType[*regexpsyntax.Error](p.err); ok {
		cause = fmt.Sprintf(parsing.Code.String(), parsing.Args...)
	}
	n.fault = &fault{source.start, "this is not a regular expression: " + brief(cause)}
}

// pattern returns the call's regular expression, or nil if it cannot be used.
func (c call) pattern() *regexp2.Regexp {
	if c.expr.slowMatches.Load() >= maxSlowMatches {
		c.abandon()
		return nil
	}
	source := c.args[0].text
	options := c.textOr(c.site.function.optionsAt, "")
	p := c.site.pattern.Load()
	isCached := p != nil && p.source == source && p.options == options
	if !isCached {
		if !c.spend(itemBytes * len(source)) {
			return nil
		}
		p = compile(source, options)
		c.site.pattern.Store(p)
	}
	return p.compiled
}

// withinLimits abandons the evaluation if a match failed, which it does only for lack of time or stack.
func (c call) withinLimits(err error) bool {
	if err != nil {
		c.abandon()
	}
	if errors.Is(err, regexp2.ErrMatchTimeout) {
		c.expr.slowMatches.Add(1)
	}
	return err == nil
}

func (c call) match(re *regexp2.Regexp, s string) Value {
	if re == nil {
		return errorValue
	}
	matched, err := re.MatchString(s)
	if !c.withinLimits(err) {
		return errorValue
	}
	return Bool(matched)
}

func regexpMatch(c call) Value {
	if result, refused := unlessStrings(c.args...); refused {
		return result
	}
	return c.match(c.pattern(), c.args[1].text)
}

func regexpMember(c call) Value {
	isWellTyped := c.args[0].kind() == stringKind && c.args[1].kind() == listKind && allAre(stringKind, c.args[2:]...)
	switch {
	case anyIs(errorKind, c.args...):
		return errorValue
	case anyIs(undefinedKind, c.args...):
		return undefined
	case !isWellTyped:
		return errorValue
	}
	re := c.pattern()
	result := Bool(false)
	for _, item := range c.args[1].items() {
		switch item.kind() {
		case undefinedKind:
			result = undefined
		case stringKind:
			// Here alone, a bad pattern just matches nothing.
			if re == nil {
				continue
			}
			if matched := c.match(re, item.text); !matched.isFalse() {
				return matched
			}
		default:
			return errorValue
		}
	}
	return result
}

func stringListRegexpMember(c call) Value {
	if !allAre(stringKind, c.args...) {
		return errorValue
	}
	re := c.pattern()
	if re == nil {
		return errorValue
	}
	result := undefined
	for entry := range entries(c.args[1].text, c.textOr(2, listSeparators)) {
		result = c.match(re, entry)
		if !result.isFalse() {
			break
		}
	}
	return result
}

// substitution implies some options: f keeps the text around a match, and g goes on to further matches.
func substitution(implied string) func(call) Value {
	return func(c call) Value {
		if result, refused := unlessStrings(c.args...); refused {
			return result
		}
		re := c.pattern()
		if re == nil {
			return errorValue
		}
		subject := c.args[1].text
		options := implied + c.textOr(3, "")
		full, global := strings.Contains(options, "f"), strings.Contains(options, "g")
		var out strings.Builder
		done := 0
		match, err := re.FindStringMatch(subject)
		for ; match != nil; match, err = re.FindNextMatch(match) {
			start, length := match.ByteRange()
			if full {
				out.WriteString(subject[done:max(done, start)])
			}
			done = max(done, start+length)
			if !c.expand(&out, c.args[2].text, match) {
				return errorValue
			}
			if !global {
				break
			}
		}
		if !c.withinLimits(err) {
			return errorValue
		}
		if full {
			out.WriteString(subject[done:])
		}
		return String(out.String())
	}
}

// expand writes a replacement, in which \0 to \9 stand for groups.
func (c call) expand(out *strings.Builder, replacement string, match *regexp2.Match) bool {
	for i := 0; i < len(replacement); i++ {
		piece := replacement[i : i+1]
		namesGroup := piece == `\` && i+1 < len(replacement) && isDigit(replacement[i+1])
		if namesGroup {
			i++
			group := match.GroupByNumber(int(replacement[i] - '0'))
			if group == nil {
				return false
			}
			piece = group.String()
		}
		if !c.spend(max(len(piece), 1)) {
			return false
		}
		out.WriteString(piece)
	}
	return true
}
