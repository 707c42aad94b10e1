package classad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// survey is what the ads hold in one attribute.
type survey struct {
	name string
	has  [listKind + 1]bool
	// distinct holds the first values seen, by how they print.
	distinct        map[string]Value
	lowest, highest Value
	// alike is a value that == takes for the wanted one.
	alike Value
}

func (x explainer) survey(name string, wanted Value) survey {
	const maxDistinct = 10_000
	s := survey{name: name, distinct: map[string]Value{}}
	for ad := range x.ads {
		found := ad.find(name)
		if found == nil || found.value.kind() == undefinedKind {
			continue
		}
		v := found.value
		s.name = found.name
		s.has[v.kind()] = true
		if len(s.distinct) < maxDistinct {
			s.distinct[v.String()] = v
		}
		if equal.apply(v, wanted).isTrue() {
			s.alike = v
		}
		if v.isNumber() && !less.apply(s.lowest, v).isTrue() {
			s.lowest = v
		}
		if v.isNumber() && !greater.apply(s.highest, v).isTrue() {
			s.highest = v
		}
	}
	return s
}

func (s survey) hasNumbers() bool { return s.lowest.isNumber() }

func (s survey) strings() []string {
	var all []string
	for _, v := range s.distinct {
		if v.kind() == stringKind {
			all = append(all, v.text)
		}
	}
	slices.Sort(all)
	return all
}

func (s survey) String() string {
	const maxShown = 5
	hasOtherKinds := s.has[boolKind] || s.has[stringKind] || s.has[listKind]
	hasOnlyNumbers := s.hasNumbers() && !hasOtherKinds
	if hasOnlyNumbers && len(s.distinct) > 1 {
		return fmt.Sprintf("%s ranges from %s to %s", s.name, s.lowest, s.highest)
	}
	values := slices.Sorted(maps.Keys(s.distinct))
	shown := values[:min(len(values), maxShown)]
	for i, value := range shown {
		shown[i] = text.Shorten(oneLine(value), 40)
	}
	if len(values) > maxShown {
		shown = append(shown, "another value")
	}
	if last := len(shown) - 1; last > 0 {
		return fmt.Sprintf("%s is %s or %s", s.name, strings.Join(shown[:last], ", "), shown[last])
	}
	return s.name + " is " + cmp.Or(strings.Join(shown, ""), "undefined")
}
