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

// inquiry looks into a clause that no ad passes.
type inquiry struct {
	expr *Expr
	ads  iter.Seq[Ad]
	noun string
}

// explain returns the end of a sentence, or "".
func (q inquiry) explain(clause *node) string {
	if call := faultyCall(clause); call != nil {
		return ": " + call.fault.cause
	}
	if q.expr.TimedOut() && hasPattern(clause) {
		return fmt.Sprintf(": the regular expression takes more than %v to match", matchTimeLimit)
	}
	// Every alternative failed, so the first will do, and the ads are not read once for each.
	test, isComparison := asComparison(operandsOf(clause, or)[0])
	names := q.attributeNames()
	var first *node
	for n := range clause.all() {
		switch {
		case n.form != referenceForm || n.isClock():
		case names[fold(n.name)] == "":
			return ": " + q.missing(n, test, slices.Sorted(maps.Values(names)))
		case first == nil:
			first = n
		}
	}
	switch {
	case isComparison && test.other.form == literalForm:
		return ": " + q.mismatch(test)
	case first != nil:
		return ": " + q.survey(first.name, undefined).String()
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
	if n.form == chainForm && len(n.operators) == 1 && n.operators[0].compares() {
		for i, side := range n.operands {
			if side.form == referenceForm && !side.isClock() {
				return comparison{side, n.operands[1-i], n.operators[0]}, true
			}
		}
	}
	return comparison{}, false
}

// attributeNames maps folded names to their spelling.
func (q inquiry) attributeNames() map[string]string {
	seen, names := map[string]bool{}, map[string]string{}
	for ad := range q.ads {
		for _, a := range ad.attributes {
			if a.value.kind() != undefinedKind && !seen[a.name] {
				seen[a.name], names[fold(a.name)] = true, a.name
			}
		}
	}
	return names
}

func (q inquiry) missing(reference *node, test comparison, names []string) string {
	cause := fmt.Sprintf("no %s has the attribute %s", q.noun, brief(reference.name))
	suggestion := text.Suggest(reference.name, names)
	if word := q.bareWord(reference, test); word != "" {
		if s := q.survey(test.attribute.name, String(word)); s.has[stringKind] && (s.alike.kind() == stringKind || suggestion == "") {
			return fmt.Sprintf("%s; %s, as in `%s %s %s`", cause, quotesHint, s.name, test.op, brief(String(word).String()))
		}
	}
	return cause + suggestion
}

// bareWord returns the text that may have lost its quotes, if the reference starts the far side of the comparison.
func (q inquiry) bareWord(reference *node, test comparison) string {
	switch {
	case test.other == reference:
		return reference.name
	// A name like gpu-large reads as a subtraction.
	case test.other != nil && test.other.isChainOf(minus) && test.other.operands[0] == reference:
		if word := q.expr.source[test.other.start:test.other.end]; !strings.Contains(word, " ") {
			return word
		}
	}
	return ""
}

func (q inquiry) mismatch(test comparison) string {
	wanted := test.other.value
	s := q.survey(test.attribute.name, wanted)
	unquoted := Literal(wanted.text)
	switch {
	case wanted.kind() == undefinedKind && test.op != is && test.op != isnt:
		return fmt.Sprintf("%s with undefined is never true; write `%s =?= undefined` or `%[2]s =!= undefined`", test.op, s.name)
	case wanted.kind() == stringKind && !s.has[stringKind] && unquoted.isNumber() && s.hasNumbers():
		return fmt.Sprintf("%s is not a string, so write %s without quotes", s.name, brief(wanted.text))
	case wanted.isNumber() && s.has[stringKind] && !s.hasNumbers():
		return fmt.Sprintf(`%s is a string, so write "%s" in double quotes`, s.name, q.expr.quote(test.other))
	case test.op == is && s.alike.kind() == stringKind:
		return fmt.Sprintf("=?= tells upper case from lower; write %s, or use ==", brief(s.alike.String()))
	case test.op == is && s.alike.isNumber():
		return fmt.Sprintf("=?= tells %s from %s; use ==", wanted, s.alike)
	case wanted.kind() == stringKind && (test.op == equal || test.op == is):
		return q.absentString(wanted.text, test.op, s)
	}
	return s.String()
}

func (q inquiry) absentString(wanted string, op operator, s survey) string {
	if s.has[listKind] {
		return fmt.Sprintf("%s is a list; write `member(%s, %[1]s)`", s.name, brief(String(wanted).String()))
	}
	if strings.ContainsAny(wanted, "*?") {
		pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(wanted))
		return fmt.Sprintf("%s takes no wildcards; write `regexp(%s, %s)`", op, brief(String("^"+pattern+"$").String()), s.name)
	}
	if holder := q.holderOf(wanted); holder != "" {
		return fmt.Sprintf("%s; did you mean `%s == %s`?", s, holder, brief(String(wanted).String()))
	}
	return s.String() + text.Printable(text.Suggest(wanted, s.strings()))
}

// holderOf finds an attribute that has the value.
func (q inquiry) holderOf(value string) string {
	for ad := range q.ads {
		for _, a := range ad.attributes {
			if a.value.kind() == stringKind && value != "" && equalFold(a.value.text, value) {
				return a.name
			}
		}
	}
	return ""
}
