package classad

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

type faultCase struct {
	source string
	column int
	cause  string
}

func (want faultCase) check(t *testing.T, err error) {
	t.Helper()
	got, ok := errors.AsType[*SyntaxError](err)
	isWanted := ok && got.Column == want.column && strings.Contains(got.Cause, want.cause)
	if !isWanted {
		t.Errorf("%s: got %v\nwant column %d: %s", brief(want.source), err, want.column, want.cause)
	}
}

func TestSyntaxErrors(t *testing.T) {
	for _, want := range []faultCase{
		{" ", 1, "the expression is empty"},
		{`State = "Idle"`, 7, "write =="},
		{"Cpus => 4", 6, "write >="},
		{`Name =~ "a"`, 6, "write regexp("},
		{"Cpus >", 7, "expected a value, but the expression ends"},
		{"Cpus > && Fast", 8, `expected a value, not "&&"`},
		{"Fast and Cpus", 6, `not "and": write &&`},
		{"not Fast", 1, "write !"},
		{`Site "a"`, 6, `expected an operator, not the string "a"`},
		{"a && (b || c", 6, `this "(" has no ")"`},
		{"a)", 2, `expected an operator, not ")"`},
		{"f(a b)", 5, `expected "," or ")"`},
		{"{1, 2", 1, `this "{" has no "}"`},
		{"a[1", 2, `this "[" has no "]"`},
		{"a ? b", 3, `this "?" has no ":"`},
		{`Site == "a`, 9, "this quote is never closed"},
		{"1 /* a", 3, "this comment is never closed"},
		{"Memory > 4G", 10, "have no units"},
		{"Version == 1.2.3", 12, "text needs double quotes"},
		{"Rack == 010", 9, "cannot start with 0"},
		{"Rack < -99999999999999999999", 8, "too large"},
		{"Machine == node1.example.org", 12, "text needs double quotes"},
		{"MY.", 4, "expected the name of an attribute"},
		{"Name == a@b", 10, `"@" cannot stand outside double quotes`},
		{`"é" == “é”`, 8, "typographic quote"},
		{"[a = 1]", 4, "write =="},
	} {
		_, err := Parse(want.source)
		want.check(t, err)
	}
}

func TestCheckFindsCallsThatCannotWork(t *testing.T) {
	for _, want := range []faultCase{
		{`Fast && regex("a", Name)`, 9, `there is no function "regex"; did you mean "regexp"?`},
		{`size(substr("a"))`, 6, "substr takes 2 to 3 arguments, not 1"},
		{"size()", 1, "size takes 1 argument, not 0"},
		{`regexp("(", Name, "i")`, 8, "not a regular expression: missing closing )"},
		{`regexp("` + strings.Repeat("a", maxPatternBytes+1) + `", Name)`, 8, "longer than 16,384 bytes"},
	} {
		want.check(t, parse(t, want.source).Check())
	}
}

func TestErrorPointsAtItsColumn(t *testing.T) {
	filler := strings.Repeat("Fast && ", 20)
	for source, want := range map[string]string{
		"Fast &&\n\té = 1": "column 10: \"é\" cannot stand outside double quotes\n" +
			"  Fast &&  é = 1\n" +
			"           ^",
		filler + "a = 1 && " + filler: "column 163: a single = does not compare: write ==\n" +
			"  … Fast && Fast && Fast && Fast && a = 1 && Fast && Fast && Fast && Fast…\n" +
			"                                      ^",
		filler: "column 161: expected a value, but the expression ends\n" +
			"  …ast && Fast && Fast && Fast && Fast && Fast && Fast && Fast && Fast && \n" +
			"                                                                          ^",
	} {
		if _, err := Parse(source); err == nil || err.Error() != want {
			t.Errorf("got\n%v\nwant\n%s", err, want)
		}
	}
}

func TestNestingLimit(t *testing.T) {
	for _, level := range [][2]string{
		{"(", ")"}, {"{", "}"}, {"size(", ")"}, {"a[", "]"}, {"!", ""}, {"a?:", ""}, {"a?b:", ""}, {"a?", ":b"},
	} {
		nest := func(depth int) string { return strings.Repeat(level[0], depth) + "a" + strings.Repeat(level[1], depth) }
		parse(t, nest(maxNesting)).Eval(Ad{}, now)
		for _, depth := range []int{maxNesting + 1, 10_000} {
			if _, err := Parse(nest(depth)); err == nil || !strings.Contains(err.Error(), "nested more than 100 deep") {
				t.Errorf("%d of %s: got %v", depth, level[0], err)
			}
		}
	}
}

func TestLengthLimit(t *testing.T) {
	longest := strings.Repeat("1+", maxSourceBytes/2-1) + "1 "
	checkValues(t, Ad{}, [][2]string{{longest, "32768"}})
	_, err := Parse(longest + " ")
	faultCase{longest, maxSourceBytes + 1, "longer than 65,536 bytes"}.check(t, err)
}

func FuzzParseAndEval(f *testing.F) {
	ad, rows := recordedValues(f)
	for _, row := range rows {
		f.Add(row[0])
	}
	for _, function := range functions {
		f.Add(function.name + "(" + strings.Join([]string{`"(a)|,"`, "Tags", `"\1"`}[:function.minArgs], ", ") + ")")
	}
	f.Fuzz(func(t *testing.T, source string) {
		expr, err := Parse(source)
		if err != nil {
			checkWellFormed(t, source, err)
			return
		}
		_ = expr.Eval(ad, now).String()
		matches := expr.Matches(ad, now)
		why := expr.WhyNone(slices.Values([]Ad{ad}), "node", now)
		if matches != (why == "") && !expr.TimedOut() {
			t.Errorf("matches: %v, but why not: %q", matches, why)
		}
		if err := expr.Check(); err != nil {
			checkWellFormed(t, source, err)
		}
	})
}

func checkWellFormed(t *testing.T, source string, err error) {
	t.Helper()
	fault, ok := errors.AsType[*SyntaxError](err)
	isInSource := ok && fault.Column >= 1 && fault.Column <= utf8.RuneCountInString(source)+1
	if !isInSource || strings.Count(err.Error(), "\n") != 2 {
		t.Errorf("a malformed error: %#v", err)
	}
}
