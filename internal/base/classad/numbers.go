package classad

import (
	"math"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

func toBool(v Value) Value {
	if v.kind() != stringKind {
		return truth(v)
	}
	if word := Literal(v.text); word.kind() == boolKind {
		return word
	}
	return undefined
}

func toInt(v Value) Value {
	if v.kind() == intKind {
		return v
	}
	v = toReal(v)
	if v.kind() != realKind {
		return v
	}
	return truncate(v.float())
}

// truncate gives, on every processor, what HTCondor on x86 does for a number out of range.
func truncate(x float64) Value {
	if math.Abs(x) < 1<<63 {
		return Int(int64(x))
	}
	return Int(math.MinInt64)
}

func toReal(v Value) Value {
	switch {
	case v.kind() == undefinedKind:
		return v
	case v.isNumber():
		return Real(v.float())
	case v.kind() == stringKind:
		return leadingReal(v.text)
	}
	return errorValue
}

var cNumber = lazy.Regexp(`^[+-]?(inf|nan|0x[0-9a-f]+|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)`)

// leadingReal reads as C's strtod does, which ignores what follows the number.
func leadingReal(s string) Value {
	number := strings.TrimLeft(s, spaces)
	if numberLength(number) < len(number) {
		number = cNumber().FindString(fold(number))
	}
	switch {
	case number == "":
		return errorValue
	case strings.HasSuffix(number, "nan"):
		return Real(math.NaN())
	case strings.Contains(number, "x"):
		number += "p0"
	}
	// The only error left is overflow, for which x is infinite.
	x, _ := strconv.ParseFloat(number, 64)
	return Real(x)
}

func rounding(round func(float64) float64) func(Value) Value {
	return func(v Value) Value {
		if v.kind() == intKind {
			return v
		}
		v = toReal(v)
		if v.kind() != realKind {
			return errorValue
		}
		return truncate(round(v.float()))
	}
}

func pow(c call) Value {
	base, exponent := toReal(c.args[0]), toReal(c.args[1])
	if !allAre(realKind, base, exponent) {
		return errorValue
	}
	power := math.Pow(base.float(), exponent.float())
	if allAre(intKind, c.args...) && exponent.float() >= 0 {
		return truncate(math.Round(power))
	}
	return Real(power)
}

// quantize rounds up to a multiple of a step. Given a list, it takes the first item that is enough, or else steps by
// the last.
func quantize(c call) Value {
	amount, step := c.args[0], c.args[1]
	x := toReal(amount)
	if x.kind() != realKind {
		return errorValue
	}
	if step.kind() == listKind {
		step = Int(0)
		for _, item := range c.args[1].items() {
			size := toReal(item)
			if size.kind() != realKind {
				return errorValue
			}
			if size.float() >= x.float() {
				return item
			}
			step = item
		}
	}
	size := toReal(step)
	switch {
	case size.kind() != realKind:
		return errorValue
	case math.Abs(size.float()) <= 1e-8:
		return amount
	case allAre(intKind, amount, step):
		return Int((amount.bits + step.bits - 1) / step.bits * step.bits)
	}
	return Real(math.Ceil(x.float()/size.float()) * size.float())
}
