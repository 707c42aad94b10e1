package classad

import "strings"

func toString(v Value) Value {
	if v.isNumber() || v.kind() == listKind {
		return String(v.format(newSyntax))
	}
	return v
}

func strcat(c call) Value {
	var out strings.Builder
	for _, arg := range c.args {
		arg = toString(arg)
		if arg.kind() != stringKind {
			return arg
		}
		out.WriteString(arg.text)
	}
	return String(out.String())
}

// join takes a separator and items, a separator and a list, or just a list. It skips what is undefined.
func join(c call) Value {
	if len(c.args) == 0 {
		return String("")
	}
	separator := toString(c.args[0])
	items := c.args[1:]
	if last := c.args[len(c.args)-1]; last.kind() == listKind && len(c.args) <= 2 {
		items = last.items()
		if len(c.args) == 1 {
			separator = String("")
		}
	}
	if separator.kind() == errorKind || anyIs(errorKind, items...) {
		return errorValue
	}
	if len(items) == 0 && separator.kind() == undefinedKind {
		return undefined
	}
	if len(items) > 0 && allAre(undefinedKind, items...) {
		return undefined
	}
	var out strings.Builder
	for _, item := range items {
		if item.kind() == undefinedKind {
			continue
		}
		if out.Len() > 0 {
			if !c.spend(len(separator.text)) {
				return errorValue
			}
			out.WriteString(separator.text)
		}
		out.WriteString(toString(item).text)
	}
	return String(out.String())
}

// substr counts a negative offset or length from the end.
func substr(c call) Value {
	switch {
	case anyIs(undefinedKind, c.args...):
		return undefined
	case c.args[0].kind() != stringKind || !allAre(intKind, c.args[1:]...):
		return errorValue
	}
	s := c.args[0].text
	s = s[position(s, c.args[1].bits):]
	if len(c.args) == 3 {
		s = s[:position(s, c.args[2].bits)]
	}
	return String(s)
}

func position(s string, offset int64) int64 {
	if offset < 0 {
		return max(0, int64(len(s))+offset)
	}
	return min(offset, int64(len(s)))
}

func changeCase(change func(byte) byte) func(Value) Value {
	return func(v Value) Value {
		v = toString(v)
		if v.kind() != stringKind {
			return v
		}
		return String(mapBytes(v.text, change))
	}
}

func ordering(compare func(a, b string) int) func(call) Value {
	return func(c call) Value {
		switch {
		case anyIs(undefinedKind, c.args...):
			return undefined
		case anyIs(errorKind, c.args...):
			return errorValue
		}
		return Int(int64(compare(toString(c.args[0]).text, toString(c.args[1]).text)))
	}
}

// split yields an empty item only where a separator other than a space repeats.
func split(c call) Value {
	if !allAre(stringKind, c.args...) {
		return errorValue
	}
	separators := newByteSet(c.textOr(1, ", \t"))
	var items []Value
	// previous is the last separator that was not a space.
	previous := -1
	for rest := c.args[0].text; rest != ""; {
		length := separators.index(rest)
		if length > 0 || int(rest[0]) == previous {
			if !c.spend(itemBytes) {
				return errorValue
			}
			items = append(items, String(rest[:length]))
		}
		if length < len(rest) && !isSpace(rest[length]) {
			previous = int(rest[length])
		}
		rest = rest[min(length+1, len(rest)):]
	}
	return List(items...)
}

// splitAtSign gives two items. A string with no @ becomes the item of the index whole, and the other is empty.
func splitAtSign(whole int) func(Value) Value {
	return func(v Value) Value {
		if v.kind() != stringKind {
			return errorValue
		}
		before, after, found := strings.Cut(v.text, "@")
		if !found && whole == 1 {
			before, after = after, before
		}
		return List(String(before), String(after))
	}
}

type byteSet [4]uint64

func newByteSet(members string) (set byteSet) {
	for _, c := range []byte(members) {
		set[c/64] |= 1 << (c % 64)
	}
	return set
}

// index finds the first member in s, or else its end.
func (set byteSet) index(s string) int {
	return span(s, func(c byte) bool { return set[c/64]&(1<<(c%64)) == 0 })
}
