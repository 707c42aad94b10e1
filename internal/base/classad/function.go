package classad

import (
	"fmt"
	"math"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// A function is one that expressions can call. Functions differ in what they make of undefined and error: each follows
// HTCondor's behaviour, not a common rule.
type function struct {
	name             string
	minArgs, maxArgs int
	run              func(call) Value
	// isConditional marks the one function that does not evaluate all its arguments.
	isConditional bool
	// optionsAt is the place of the options argument, if the first argument is a regular expression.
	optionsAt int
}

// call is a function's view of an evaluation. Its args must not outlive it.
type call struct {
	*evaluation
	site *node
	args []Value
}

// textOr returns an optional argument.
func (c call) textOr(index int, otherwise string) string {
	if index < len(c.args) && c.args[index].kind() == stringKind {
		return c.args[index].text
	}
	return otherwise
}

func (f *function) arity() string {
	if f.minArgs == f.maxArgs {
		return text.Count(f.minArgs, "argument")
	}
	return fmt.Sprintf("%d to %d arguments", f.minArgs, f.maxArgs)
}

func unary(name string, run func(Value) Value) *function {
	return &function{name: name, minArgs: 1, maxArgs: 1, run: func(c call) Value { return run(c.args[0]) }}
}

func taking(minArgs, maxArgs int, name string, run func(call) Value) *function {
	return &function{name: name, minArgs: minArgs, maxArgs: maxArgs, run: run}
}

// matching makes a function whose first argument is a regular expression, and whose last may be its options.
func matching(minArgs, maxArgs int, name string, run func(call) Value) *function {
	return &function{name: name, minArgs: minArgs, maxArgs: maxArgs, run: run, optionsAt: maxArgs - 1}
}

func isKind(k kind) func(Value) Value { return func(v Value) Value { return Bool(v.kind() == k) } }

var functions = []*function{
	{name: "ifThenElse", minArgs: 3, maxArgs: 3, isConditional: true},
	taking(0, 0, "time", func(c call) Value { return Int(c.now) }),

	unary("isUndefined", isKind(undefinedKind)),
	unary("isError", isKind(errorKind)),
	unary("isBoolean", isKind(boolKind)),
	unary("isInteger", isKind(intKind)),
	unary("isReal", isKind(realKind)),
	unary("isString", isKind(stringKind)),
	unary("isList", isKind(listKind)),
	unary("isClassAd", func(Value) Value { return Bool(false) }),
	unary("isAbsTime", func(Value) Value { return Bool(false) }),
	unary("isRelTime", func(Value) Value { return Bool(false) }),

	unary("bool", toBool),
	unary("int", toInt),
	unary("real", toReal),
	unary("string", toString),
	unary("floor", rounding(math.Floor)),
	unary("ceil", rounding(math.Ceil)),
	unary("ceiling", rounding(math.Ceil)),
	unary("round", rounding(math.RoundToEven)),
	taking(2, 2, "pow", pow),
	taking(2, 2, "quantize", quantize),

	unary("size", size),
	taking(2, 2, "member", member),
	taking(2, 2, "identicalMember", identicalMember),
	unary("sum", ofNumbers(sum)),
	unary("avg", ofNumbers(average)),
	unary("min", ofNumbers(extreme(less))),
	unary("max", ofNumbers(extreme(greater))),
	taking(3, 3, "anyCompare", compareEach(true)),
	taking(3, 3, "allCompare", compareEach(false)),

	taking(0, math.MaxInt, "strcat", strcat),
	taking(0, math.MaxInt, "join", join),
	taking(2, 3, "substr", substr),
	unary("toUpper", changeCase(upper)),
	unary("toLower", changeCase(lower)),
	taking(2, 2, "strcmp", ordering(strings.Compare)),
	taking(2, 2, "stricmp", ordering(compareFold)),
	taking(1, 2, "split", split),
	unary("splitUserName", splitAtSign(0)),
	unary("splitSlotName", splitAtSign(1)),

	taking(2, 2, "versioncmp", ordering(compareVersions)),
	taking(2, 2, "versionLT", versionIs(less)),
	taking(2, 2, "versionLE", versionIs(lessOrEqual)),
	taking(2, 2, "versionEQ", versionIs(equal)),
	taking(2, 2, "versionGE", versionIs(greaterOrEqual)),
	taking(2, 2, "versionGT", versionIs(greater)),
	taking(3, 3, "version_in_range", versionInRange),

	taking(1, 2, "stringListSize", stringListSize),
	taking(1, 2, "stringListSum", ofStringList(sum, Real(0))),
	taking(1, 2, "stringListAvg", ofStringList(average, Real(0))),
	taking(1, 2, "stringListMin", ofStringList(extreme(less), undefined)),
	taking(1, 2, "stringListMax", ofStringList(extreme(greater), undefined)),
	taking(2, 3, "stringListMember", stringListTest(hasEntry, false)),
	taking(2, 3, "stringListIMember", stringListTest(hasEntry, true)),
	taking(2, 3, "stringListSubsetMatch", stringListTest(hasAllEntries, false)),
	taking(2, 3, "stringListISubsetMatch", stringListTest(hasAllEntries, true)),
	taking(2, 3, "stringListsIntersect", stringListsIntersect),

	matching(2, 3, "regexp", regexpMatch),
	matching(2, 3, "regexpMember", regexpMember),
	matching(2, 4, "stringList_regexpMember", stringListRegexpMember),
	matching(3, 4, "regexps", substitution("")),
	matching(3, 4, "replace", substitution("f")),
	matching(3, 4, "replaceAll", substitution("fg")),
}

var functionsByName = func() map[string]*function {
	byName := map[string]*function{}
	for _, f := range functions {
		byName[fold(f.name)] = f
	}
	return byName
}()

func functionNames() []string {
	names := make([]string, len(functions))
	for i, f := range functions {
		names[i] = f.name
	}
	return names
}

// unlessStrings gives what an operator would for arguments that are not all strings.
func unlessStrings(args ...Value) (result Value, refused bool) {
	if anyIs(undefinedKind, args...) && !anyIs(errorKind, args...) {
		return undefined, true
	}
	return errorValue, !allAre(stringKind, args...)
}
