package classad

import (
	"cmp"
	"iter"
	"strings"
)

const listSeparators = ", "

// fields yields the parts of a string list that are not empty.
func fields(list, separators string) iter.Seq[string] {
	return func(yield func(string) bool) {
		set := newByteSet(separators)
		for rest := list; rest != ""; {
			length := set.index(rest)
			if length > 0 && !yield(rest[:length]) {
				return
			}
			rest = rest[min(length+1, len(rest)):]
		}
	}
}

// entries is fields without their surrounding space.
func entries(list, separators string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for field := range fields(list, separators) {
			if entry := strings.Trim(field, spaces); entry != "" && !yield(entry) {
				return
			}
		}
	}
}

func stringListSize(c call) Value {
	if !allAre(stringKind, c.args...) {
		return errorValue
	}
	count := int64(0)
	for range entries(c.args[0].text, c.textOr(1, listSeparators)) {
		count++
	}
	return Int(count)
}

// ofStringList gives an integer, even for an average, if every entry is written as one.
func ofStringList(summarize func([]Value) Value, ifEmpty Value) func(call) Value {
	return func(c call) Value {
		if !allAre(stringKind, c.args...) {
			return errorValue
		}
		var numbers []Value
		integers := true
		for entry := range entries(c.args[0].text, c.textOr(1, listSeparators)) {
			number := leadingReal(entry)
			if number.kind() != realKind || !c.spend(itemBytes) {
				return errorValue
			}
			numbers = append(numbers, number)
			if strings.Trim(entry, "+-0123456789") != "" {
				integers = false
			}
		}
		switch {
		case len(numbers) == 0:
			return ifEmpty
		case integers:
			return toInt(summarize(numbers))
		}
		return summarize(numbers)
	}
}

// stringListTest takes one undefined side for an empty string.
func stringListTest(test func(c call, separators string, ignoreCase bool) bool, ignoreCase bool) func(call) Value {
	return func(c call) Value {
		for _, arg := range c.args {
			if arg.kind() != stringKind && arg.kind() != undefinedKind {
				return errorValue
			}
		}
		if allAre(undefinedKind, c.args[:2]...) {
			return undefined
		}
		return Bool(test(c, c.textOr(2, ", \t\r\n"), ignoreCase))
	}
}

func hasEntry(c call, separators string, ignoreCase bool) bool {
	wanted := c.args[0].text
	for entry := range entries(c.args[1].text, separators) {
		isEqual := entry == wanted || ignoreCase && equalFold(entry, wanted)
		if isEqual {
			return true
		}
	}
	return false
}

func hasAllEntries(c call, separators string, ignoreCase bool) bool {
	key := func(entry string) string { return entry }
	if ignoreCase {
		key = fold
	}
	present := map[string]bool{}
	for entry := range entries(c.args[1].text, separators) {
		if !c.spend(itemBytes) {
			return false
		}
		present[key(entry)] = true
	}
	// An empty string is a subset of any list, but one of only separators is not.
	found := c.args[0].text == ""
	for entry := range entries(c.args[0].text, separators) {
		if !present[key(entry)] {
			return false
		}
		found = true
	}
	return found
}

func stringListsIntersect(c call) Value {
	if result, refused := unlessStrings(c.args...); refused {
		return result
	}
	separators := cmp.Or(c.textOr(2, ""), listSeparators)
	present := map[string]bool{}
	for field := range fields(c.args[1].text, separators) {
		if !c.spend(itemBytes) {
			return errorValue
		}
		present[field] = true
	}
	for field := range fields(c.args[0].text, separators) {
		if present[field] {
			return Bool(true)
		}
	}
	return Bool(false)
}
