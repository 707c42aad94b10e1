package slurm

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A grammar lists a command's options as NAME or NAME|LETTER. One that takes a value ends in "=", and one that may have
// a value attached in "?". Any other option is refused.
type grammar struct {
	honoured, passedOver string
	// rivals are sets of options of which only the last that is given counts.
	rivals [][]string
	// endsAtWord is set if the options end at the first word that is none.
	endsAtWord bool
}

const everyCommandsOptions = " help usage version|V"

type optionSpec struct {
	name, letter        string
	needsValue, mayHave bool
}

func specsOf(list string) (specs []optionSpec) {
	for _, written := range strings.Fields(list) {
		spec := optionSpec{needsValue: strings.HasSuffix(written, "="), mayHave: strings.HasSuffix(written, "?")}
		spec.name, spec.letter, _ = strings.Cut(strings.TrimRight(written, "=?"), "|")
		specs = append(specs, spec)
	}
	return specs
}

func (g *grammar) help() string {
	describe := func(list string) string {
		const width = 100
		lines := []string{" "}
		for _, spec := range specsOf(list) {
			word := " --" + spec.name
			if spec.letter != "" {
				word += " (-" + spec.letter + ")"
			}
			if len(lines[len(lines)-1]+word) > width {
				lines = append(lines, " ")
			}
			lines[len(lines)-1] += word
		}
		return strings.Join(lines, "\n")
	}
	return fmt.Sprintf("It honours:\n%s\n\nIt passes over:\n%s\n\nIt refuses other options.\n",
		describe(g.honoured), describe(g.passedOver))
}

// arguments are a command line that has been read.
type arguments struct {
	// values has all that each option was given, in order.
	values map[string][]string
	words  []string
}

func (a *arguments) has(name string) bool { return len(a.values[name]) > 0 }

// last is "" for an option that was not given.
func (a *arguments) last(name string) string {
	if !a.has(name) {
		return ""
	}
	return a.values[name][len(a.values[name])-1]
}

// list joins an option's lists.
func (a *arguments) list(name string) (items []string) {
	for _, value := range a.values[name] {
		items = append(items, splitList(value)...)
	}
	return items
}

// splitList leaves alone the commas between brackets.
func splitList(list string) []string {
	depth := 0
	return strings.FieldsFunc(list, func(r rune) bool {
		switch r {
		case '[':
			depth++
		case ']':
			depth--
		}
		return r == ',' && depth <= 0
	})
}

// count reads an option whose value is a positive number. It is 0 if that was not given.
func (a *arguments) count(name string) (int, error) {
	if !a.has(name) {
		return 0, nil
	}
	count, err := strconv.ParseUint(strings.TrimSpace(a.last(name)), 10, 24)
	if err != nil || count == 0 {
		return 0, fmt.Errorf("--%s needs a whole number of 1 or more, not %q", name, a.last(name))
	}
	return int(count), nil
}

// counts reads several options into their variables.
func (a *arguments) counts(into map[string]*int) (err error) {
	for _, name := range slices.Sorted(maps.Keys(into)) {
		if *into[name], err = a.count(name); err != nil {
			return err
		}
	}
	return nil
}

func (g *grammar) set(a *arguments, name, value string) {
	for _, rivals := range g.rivals {
		if slices.Contains(rivals, name) {
			for _, rival := range rivals {
				delete(a.values, rival)
			}
		}
	}
	a.values[name] = append(a.values[name], value)
}

// override gives the options of later, a source that counts for more, to earlier.
func (g *grammar) override(earlier, later *arguments) {
	for _, name := range slices.Sorted(maps.Keys(later.values)) {
		g.set(earlier, name, later.last(name))
	}
}

// fromVariables reads the variables that stand for options. names has each one's option.
func (g *grammar) fromVariables(names map[string]string) *arguments {
	a := &arguments{values: map[string][]string{}}
	for _, variable := range slices.Sorted(maps.Keys(names)) {
		if value := os.Getenv(variable); value != "" {
			g.set(a, names[variable], value)
		}
	}
	return a
}

// parse follows getopt_long, so a name may be cut short, and letters may be joined.
func (g *grammar) parse(words []string) (*arguments, error) {
	p := parser{
		grammar: g, specs: specsOf(g.honoured + " " + g.passedOver + everyCommandsOptions), left: words,
		read: &arguments{values: map[string][]string{}},
	}
	for len(p.left) > 0 {
		word := p.next()
		var err error
		switch {
		case word == "--":
			p.read.words, p.left = append(p.read.words, p.left...), nil
		case strings.HasPrefix(word, "--"):
			err = p.readLong(word[2:])
		case strings.HasPrefix(word, "-") && word != "-":
			err = p.readLetters(word[1:])
		case g.endsAtWord:
			p.read.words, p.left = append([]string{word}, p.left...), nil
		default:
			p.read.words = append(p.read.words, word)
		}
		if err != nil {
			return nil, err
		}
	}
	return p.read, nil
}

type parser struct {
	*grammar
	specs []optionSpec
	left  []string
	read  *arguments
}

func (p *parser) next() string {
	word := p.left[0]
	p.left = p.left[1:]
	return word
}

func refused(option string) error {
	return fmt.Errorf("muster has no counterpart of %s, and will not leave it out unasked: see --help", option)
}

func (p *parser) readLong(written string) error {
	name, value, hasValue := strings.Cut(written, "=")
	var matches []optionSpec
	for _, spec := range p.specs {
		if spec.name == name {
			matches = []optionSpec{spec}
			break
		}
		if strings.HasPrefix(spec.name, name) {
			matches = append(matches, spec)
		}
	}
	switch {
	case len(matches) == 0:
		return refused("--" + name)
	case len(matches) > 1:
		return fmt.Errorf("--%s could be --%s or --%s", name, matches[0].name, matches[1].name)
	case hasValue && !matches[0].needsValue && !matches[0].mayHave:
		return fmt.Errorf("--%s takes no value", matches[0].name)
	}
	return p.take(matches[0], value, hasValue)
}

func (p *parser) readLetters(letters string) error {
	for i, letter := range letters {
		at := slices.IndexFunc(p.specs, func(spec optionSpec) bool { return spec.letter == string(letter) })
		if at < 0 {
			return refused("-" + string(letter))
		}
		spec := p.specs[at]
		if rest := letters[i+1:]; spec.needsValue || spec.mayHave {
			return p.take(spec, rest, rest != "")
		}
		p.set(p.read, spec.name, "")
	}
	return nil
}

func (p *parser) take(spec optionSpec, value string, hasValue bool) error {
	if spec.needsValue && !hasValue {
		if len(p.left) == 0 {
			return fmt.Errorf("--%s needs a value", spec.name)
		}
		value = p.next()
	}
	p.set(p.read, spec.name, value)
	return nil
}
