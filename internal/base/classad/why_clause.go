package classad

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// An explainer looks into a clause that no ad passes.
type explainer struct {
	expr *Expr
	ads  iter.Seq[Ad]
	noun string
}

// explain returns the end of a sentence, or "".
func (x explainer) explain(clause *node) string {
	if call := faultyCall(clause); call != nil {
		return ": " + call.fault.cause
	}
	if x.expr.TimedOut() && hasPattern(clause) {
		return fmt.Sprintf(": the regular expression takes more than %v to match", matchTimeLimit)
	}
	// Every alternative failed, so the first will do, and the ads are not read once for each.
	test, isComparison := asComparison(operandsOf(clause, or)[0])
	names := x.attributeNames()
	var first *node
	for n := range clause.all() {
		switch {
		case n.form != referenceForm || n.isClock():
		case names[fold(n.name)] == "":
			return ": " + x.missing(n, test, slices.Sorted(maps.Values(names)))
		case first == nil:
			first = n
		}
	}
	switch {
	case isComparison && test.other.form == literalForm:
		return ": " + x.mismatch(test)
	case first != nil:
		return ": " + x.survey(first.name, undefined).String()
	}
	return ""
}

func hasPattern(clause *node) bool {
	for n := range clause.all() {
		if n.function != nil && n.function.optionsAt > 0 {
			return true
		}
	}
	return false
}

// comparison has an attribute on one side. Which side does not matter to a hint.
type comparison struct {
	attribute, other *node
	op               operator
}

func asComparison(n *node) (comparison, bool) {
	isComparison := n.form == chainForm && len(n.operators) == 1 && n.operators[0].compares()
	if !isComparison {
		return comparison{}, false
	}
	for i, side := range n.operands {
		if side.form == referenceForm && !side.isClock() {
			return comparison{side, n.operands[1-i], n.operators[0]}, true
		}
	}
	return comparison{}, false
}

// attributeNames maps folded names to their spelling.
func (x explainer) attributeNames() map[string]string {
	seen := map[string]bool{}
	names := map[string]string{}
	for ad := range x.ads {
		for _, a := range ad.attributes {
			if a.value.kind() != undefinedKind && !seen[a.name] {
				seen[a.name] = true
				names[fold(a.name)] = a.name
			}
		}
	}
	return names
}

func (x explainer) missing(reference *node, test comparison, names []string) string {
	cause := noAttribute(x.noun, reference.name)
	suggestion := text.Suggest(reference.name, names)
	word := x.bareWord(reference, test)
	if word == "" {
		return cause + suggestion
	}
	s := x.survey(test.attribute.name, String(word))
	isLikelyText := s.alike.kind() == stringKind || suggestion == ""
	if s.has[stringKind] && isLikelyText {
		return fmt.Sprintf("%s; %s, as in `%s %s %s`", cause, quotesHint, s.name, test.op, briefString(word))
	}
	return cause + suggestion
}

// bareWord returns the text that may have lost its quotes, if the reference starts the far side of the comparison.
func (x explainer) bareWord(reference *node, test comparison) string {
	other := test.other
	if other == reference {
		return reference.name
	}
	// A name like gpu-large reads as a subtraction.
	startsSubtraction := other != nil && other.isChainOf(minus) && other.operands[0] == reference
	if !startsSubtraction {
		return ""
	}
	if word := x.expr.source[other.start:other.end]; !strings.Contains(word, " ") {
		return word
	}
	return ""
}

// briefString writes text as a literal that fits in a message.
func briefString(s string) string { return brief(String(s).String()) }

func (x explainer) mismatch(test comparison) string {
	wanted := test.other.value
	s := x.survey(test.attribute.name, wanted)
	testsIdentity := test.op == is || test.op == isnt
	testsEquality := test.op == equal || test.op == is
	wantsQuotedNumber := wanted.kind() == stringKind && Literal(wanted.text).isNumber()
	hasNumbersOnly := s.hasNumbers() && !s.has[stringKind]
	hasStringsOnly := s.has[stringKind] && !s.hasNumbers()
	switch {
	case wanted.kind() == undefinedKind && !testsIdentity:
		return fmt.Sprintf("%s with undefined is never true; write `%s =?= undefined` or `%[2]s =!= undefined`",
			test.op, s.name)
	case wantsQuotedNumber && hasNumbersOnly:
		return fmt.Sprintf("%s is not a string, so write %s without quotes", s.name, brief(wanted.text))
	case wanted.isNumber() && hasStringsOnly:
		return fmt.Sprintf(`%s is a string, so write "%s" in double quotes`, s.name, x.expr.quote(test.other))
	case test.op == is && s.alike.kind() == stringKind:
		return fmt.Sprintf("=?= tells upper case from lower; write %s, or use ==", brief(s.alike.String()))
	case test.op == is && s.alike.isNumber():
		return fmt.Sprintf("=?= tells %s from %s; use ==", wanted, s.alike)
	case wanted.kind() == stringKind && testsEquality:
		return x.absentString(wanted.text, test.op, s)
	}
	return s.String()
}

func (x explainer) absentString(wanted string, op operator, s survey) string {
	if s.has[listKind] {
		return fmt.Sprintf("%s is a list; write `member(%s, %[1]s)`", s.name, briefString(wanted))
	}
	if strings.ContainsAny(wanted, "*?") {
		pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(wanted))
		return fmt.Sprintf("%s takes no wildcards; write `regexp(%s, %s)`", op, briefString("^"+pattern+"$"), s.name)
	}
	if holder := x.holderOf(wanted); holder != "" {
		return fmt.Sprintf("%s; did you mean `%s == %s`?", s, holder, briefString(wanted))
	}
	return s.String() + text.Printable(text.Suggest(wanted, s.strings()))
}

// holderOf finds an attribute that has the value.
func (x explainer) holderOf(value string) string {
	if value == "" {
		return ""
	}
	for ad := range x.ads {
		for _, a := range ad.attributes {
			if a.value.kind() == stringKind && equalFold(a.value.text, value) {
				return a.name
			}
		}
	}
	return ""
}
