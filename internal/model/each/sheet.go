package each

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// An Illumina sample sheet has sections. The samples are in [Data] in version 1, and in [BCLConvert_Data] and other
// applications' [..._Data] in version 2.

var sectionLine = lazy.Regexp(`^\s*"?\[([\w .-]+)\]"?[,;\t "]*\n?$`)

type section struct {
	name string
	// lines are the file's, with all that is not in the section blanked, so that they keep their numbers.
	lines [][]byte
	head  header
}

// isUsual reports whether it is the section that every sheet of its version has.
func (s section) isUsual() bool {
	return strings.EqualFold(s.name, "Data") || strings.EqualFold(s.name, "BCLConvert_Data")
}

// dataSections returns none for a file that is no sample sheet.
func (r *reader) dataSections(lines [][]byte) (sections []section) {
	first := slices.IndexFunc(lines, sectionLine().Match)
	if first < 0 || first > mostRowsAbove {
		return nil
	}
	for start, line := range lines {
		match := sectionLine().FindSubmatch(line)
		if match == nil {
			continue
		}
		name := string(match[1])
		lower := strings.ToLower(name)
		mayHaveSamples := lower == "data" || strings.HasSuffix(lower, "_data") || lower == r.section
		if !mayHaveSamples {
			continue
		}
		own := lines[start+1:]
		if end := slices.IndexFunc(own, sectionLine().Match); end >= 0 {
			own = own[:end]
		}
		blanked := slices.Repeat([][]byte{[]byte("\n")}, start+1)
		own = slices.Concat(blanked, own)
		sections = append(sections, section{name, own, r.findHeader(own)})
	}
	return sections
}

// chooseSection takes the one that has the command's columns, and of several the one that every sheet has.
func (r *reader) chooseSection(sections []section) (section, error) {
	var names []string
	mostMatches := 0
	for _, s := range sections {
		if strings.EqualFold(s.name, r.section) {
			return s, nil
		}
		names = append(names, s.name)
		mostMatches = max(mostMatches, s.head.matches)
	}
	if r.section != "" {
		return section{}, r.errorAt(0, "it has no section [%s]: choose from %s", r.section, strings.Join(names, ", "))
	}
	fitting := slices.DeleteFunc(sections, func(s section) bool { return s.head.matches < mostMatches })
	if slices.ContainsFunc(fitting, section.isUsual) {
		fitting = slices.DeleteFunc(fitting, func(s section) bool { return !s.isUsual() })
	}
	if len(fitting) == 1 {
		return fitting[0], nil
	}
	first, second := fitting[0], fitting[1]
	remedy := "choose one, as with --each-format csv,section=" + first.name
	if strings.EqualFold(first.name, second.name) {
		remedy = "put all samples in one"
	}
	return section{}, r.errorAt(second.head.line, "the samples could be those of [%s] or of [%s]: %s",
		first.name, second.name, remedy)
}
