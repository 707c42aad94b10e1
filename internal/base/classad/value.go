package classad

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

type kind uint8

const (
	undefinedKind kind = iota
	errorKind
	boolKind
	intKind
	realKind
	stringKind
	listKind
)

// Value is what an attribute holds or an expression gives. The zero value is undefined.
type Value struct {
	// shape is nil for undefined. It keeps a Value to four words, which the compiler holds in registers.
	shape *shape
	// bits holds an integer, a boolean as 0 or 1, or the bits of a real.
	bits int64
	text string
}

type shape struct {
	kind  kind
	items []Value
}

// scalars are the shapes that all values but lists share.
var scalars = [...]shape{
	errorKind:  {kind: errorKind},
	boolKind:   {kind: boolKind},
	intKind:    {kind: intKind},
	realKind:   {kind: realKind},
	stringKind: {kind: stringKind},
}

var (
	undefined  = Value{}
	errorValue = Value{shape: &scalars[errorKind]}
)

// Bool makes a boolean.
func Bool(b bool) Value {
	if b {
		return Value{shape: &scalars[boolKind], bits: 1}
	}
	return Value{shape: &scalars[boolKind]}
}

// Int makes an integer.
func Int(n int64) Value { return Value{shape: &scalars[intKind], bits: n} }

// Real makes a real number.
func Real(x float64) Value { return Value{shape: &scalars[realKind], bits: int64(math.Float64bits(x))} }

// String makes a string.
func String(s string) Value { return Value{shape: &scalars[stringKind], text: s} }

// List makes a list. It keeps the slice.
func List(items ...Value) Value { return Value{shape: &shape{listKind, items}} }

// Literal makes a number or a boolean if an expression would read text as one, and else a string.
func Literal(text string) Value {
	if equalFold(text, "true") || equalFold(text, "false") {
		return Bool(equalFold(text, "true"))
	}
	if digits := strings.TrimPrefix(text, "-"); digits != "" && numberLength(digits) == len(digits) {
		if number, err := parseNumber(text); err == nil {
			return number
		}
	}
	return String(text)
}

// String writes the value as `condor_status -af:V` does.
func (v Value) String() string { return v.format(oldSyntax) }

func (v Value) kind() kind {
	if v.shape == nil {
		return undefinedKind
	}
	return v.shape.kind
}

func (v Value) items() []Value {
	if v.shape == nil {
		return nil
	}
	return v.shape.items
}

// isNumber counts booleans, as arithmetic does.
func (v Value) isNumber() bool {
	return v.kind() == boolKind || v.kind() == intKind || v.kind() == realKind
}

// float is for numbers only.
func (v Value) float() float64 {
	if v.kind() == realKind {
		return math.Float64frombits(uint64(v.bits))
	}
	return float64(v.bits)
}

func (v Value) isTrue() bool  { return v.isNumber() && v.float() != 0 }
func (v Value) isFalse() bool { return v.isNumber() && v.float() == 0 }

func anyIs(k kind, values ...Value) bool {
	return slices.ContainsFunc(values, func(v Value) bool { return v.kind() == k })
}

func allAre(k kind, values ...Value) bool {
	return !slices.ContainsFunc(values, func(v Value) bool { return v.kind() != k })
}

// A syntax is a way to write values. HTCondor's commands print in the old syntax, but string() and strcat() write
// the new.
type syntax bool

const (
	oldSyntax syntax = false
	newSyntax syntax = true
)

func (v Value) format(s syntax) string {
	switch v.kind() {
	case undefinedKind:
		return "undefined"
	case boolKind:
		return strconv.FormatBool(v.bits != 0)
	case intKind:
		return strconv.FormatInt(v.bits, 10)
	case realKind:
		return formatReal(v.float(), s)
	case stringKind:
		if s == newSyntax {
			return strconv.Quote(v.text)
		}
		return `"` + strings.ReplaceAll(v.text, `"`, `\"`) + `"`
	case listKind:
		items := make([]string, len(v.items()))
		for i, item := range v.items() {
			items[i] = item.format(s)
		}
		return "{ " + strings.Join(items, ",") + " }"
	}
	return "error"
}

func formatReal(x float64, s syntax) string {
	switch {
	case math.IsNaN(x):
		return `real("NaN")`
	case math.IsInf(x, 1):
		return `real("INF")`
	case math.IsInf(x, -1):
		return `real("-INF")`
	case x != 0 && s == newSyntax:
		return strconv.FormatFloat(x, 'E', 15, 64)
	}
	digits := strconv.FormatFloat(x, 'G', 16, 64)
	if !strings.ContainsAny(digits, ".E") {
		digits += ".0"
	}
	return digits
}
