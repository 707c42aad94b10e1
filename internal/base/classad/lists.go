package classad

import "slices"

func size(v Value) Value {
	switch v.kind() {
	case undefinedKind:
		return v
	case stringKind:
		return Int(int64(len(v.text)))
	case listKind:
		return Int(int64(len(v.items())))
	}
	return errorValue
}

func member(c call) Value {
	wanted, list := c.args[0], c.args[1]
	switch {
	case anyIs(undefinedKind, wanted, list):
		return undefined
	case wanted.kind() == errorKind:
		return errorValue
	default:
		return contains(list, equal, wanted)
	}
}

func identicalMember(c call) Value { return contains(c.args[1], is, c.args[0]) }

func contains(list Value, op operator, wanted Value) Value {
	switch {
	case list.kind() == undefinedKind:
		return undefined
	case list.kind() != listKind || wanted.kind() == listKind:
		return errorValue
	}
	return Bool(slices.ContainsFunc(list.items(), func(item Value) bool { return op.apply(item, wanted).isTrue() }))
}

// ofNumbers summarizes a list, less its undefined items.
func ofNumbers(summarize func([]Value) Value) func(Value) Value {
	return func(list Value) Value {
		if list.kind() == undefinedKind {
			return undefined
		}
		numbers := slices.DeleteFunc(slices.Clone(list.items()), func(v Value) bool { return v.kind() == undefinedKind })
		if list.kind() != listKind || slices.ContainsFunc(numbers, func(v Value) bool { return !v.isNumber() }) {
			return errorValue
		}
		return summarize(numbers)
	}
}

func sum(numbers []Value) Value {
	if len(numbers) == 0 {
		return Int(0)
	}
	total := numbers[0]
	for _, number := range numbers[1:] {
		total = plus.apply(total, number)
	}
	return total
}

func average(numbers []Value) Value {
	if len(numbers) == 0 {
		return Int(0)
	}
	return divide.apply(sum(numbers), Real(float64(len(numbers))))
}

// extreme gives the type that adding the numbers would.
func extreme(beats operator) func([]Value) Value {
	return func(numbers []Value) (best Value) {
		for i, number := range numbers {
			if i == 0 || beats.apply(number, best).isTrue() {
				best = number
			}
		}
		switch {
		case len(numbers) < 2:
			return best
		case anyIs(realKind, numbers...):
			return toReal(best)
		}
		return toInt(best)
	}
}

var comparisonsByName = map[string]operator{
	"<": less, "<=": lessOrEqual, "==": equal, "!=": notEqual, ">=": greaterOrEqual, ">": greater,
	"is": is, "isnt": isnt,
}

// compareEach is anyCompare if a true comparison decides it, and allCompare if a false one does.
func compareEach(decisive bool) func(call) Value {
	return func(c call) Value {
		name, list, other := c.args[0], c.args[1], c.args[2]
		op, known := comparisonsByName[name.text]
		switch {
		case name.kind() == undefinedKind, known && list.kind() == undefinedKind:
			return undefined
		case !known || list.kind() != listKind:
			return errorValue
		}
		for _, item := range list.items() {
			result := op.apply(item, other)
			switch {
			case result.kind() == undefinedKind:
				return Bool(false)
			case result.kind() == errorKind || result.isTrue() == decisive:
				return result
			}
		}
		return Bool(!decisive)
	}
}
