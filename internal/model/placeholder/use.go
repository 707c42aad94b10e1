package placeholder

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
)

// Use is what a task's text asks of its items. It is worked out once, before a job is submitted.
type Use struct {
	Names
	// IsSet reports whether the task will have a variable.
	IsSet func(name string) bool
	// Unknown has the names in braces that look like columns, and are none.
	Unknown []string
	// HasCells is set if any value comes from the items.
	HasCells bool
	rules    []rule
}

// A rule is what must hold of a placeholder's value in every row.
type rule struct {
	reference
	name  string
	check func(value string) error
}

// CheckRow refuses a row that the text cannot take.
func (u *Use) CheckRow(row [][]byte) error {
	for _, rule := range u.rules {
		err := rule.check(rule.value(Values{Row: row}))
		if errors.Is(err, errEmpty) {
			return fmt.Errorf("{%s} %w: fill it in, or write {%[1]s%[3]s} or {%[1]s%[3]sDEFAULT} to allow that", rule.name, err, defaultMark)
		}
		if err != nil {
			return fmt.Errorf("{%s} %w", rule.name, err)
		}
	}
	return nil
}

func (u *Use) require(r reference, check func(string) error) {
	if !u.isCell(r.field) {
		return
	}
	name := ""
	if r.field > itemField {
		name = u.spelling(int(r.field - itemField - 1))
	}
	u.rules = append(u.rules, rule{r, name, check})
}

// spelling is how a column is written in braces.
func (n Names) spelling(column int) string {
	name := n.columns[column]
	if n.ownField(name) != noField {
		return rowPrefix + name
	}
	return name
}

var errEmpty = errors.New("is empty")

func checkFilled(value string) error {
	if isBlank(value) {
		return errEmpty
	}
	return nil
}

var wholeNumber = lazy.Regexp(`^[+-]?\d+$`)

func checkNumber(value string) error {
	if !wholeNumber().MatchString(value) {
		return fmt.Errorf("is used in the shell's arithmetic, and %q is not a whole number", text.Shorten(value, 40))
	}
	return nil
}

func checkInert(value string) error {
	if strings.ContainsAny(value, "'\"`\\$;(){}|&<>\n") {
		return fmt.Errorf("stands in the text of a program, where %q would be read as code: pass it as an argument of that program",
			text.Shorten(value, 40))
	}
	return nil
}

func checkPlainWord(value string) error {
	if strings.ContainsAny(value, " \t*?[#") || checkInert(value) != nil {
		return fmt.Errorf("is read by a second shell, which would not take %q as text: pass it in a variable or a file", text.Shorten(value, 40))
	}
	return nil
}

func isOfParallel(name string) bool { return slices.Contains([]string{".", "/", "//", "/."}, name) }

// AddText takes text that no shell reads.
func (u *Use) AddText(s string) error {
	_, err := u.add(s)
	if err != nil {
		return err
	}
	for _, match := range bracedVariable().FindAllStringSubmatch(s, -1) {
		if meant := u.meantBy(match[1]); meant != "" {
			return fmt.Errorf("%s is not filled in: write {%s}, with no $", match[0], meant)
		}
	}
	return nil
}

var bracedVariable = lazy.Regexp(`\$\{(\w+)\}`)

func (u *Use) add(s string) (Pattern, error) {
	pattern, err := u.Parse(s)
	for _, piece := range pattern {
		u.HasCells = u.HasCells || u.isCell(piece.field)
		if !piece.hasDefault {
			u.require(piece.reference, checkFilled)
		}
	}
	for _, name := range namesIn(s) {
		f, _ := u.lookUp(name)
		switch {
		case f != noField || !u.hasItems:
		case isOfParallel(name):
			return nil, fmt.Errorf(`{%s} is GNU parallel's, and muster does not fill it in: use --shell with basename or dirname, or write \{%[1]s}`, name)
		case looksLikeColumn(name):
			u.Unknown = append(u.Unknown, name)
		}
	}
	return pattern, err
}

// AddWords takes a command that runs as it is.
func (u *Use) AddWords(words []string) error {
	if err := u.checkOwnBraces(strings.Join(words, " ")); err != nil {
		return err
	}
	script := ScriptArgument(words)
	for i, word := range words {
		pattern, err := u.Parse(word)
		switch {
		case err != nil:
		case i == script && pattern.NeedsQuoting():
			err = u.AddScript(word)
		case i == script:
			err = u.addFilledScript(word)
		default:
			err = u.AddText(word)
		}
		if err != nil {
			return err
		}
		if check := codeCheck(words, i); check != nil && i != script && (pattern.isPartlyFilled() || isArgumentOfCode(words, i)) {
			for _, piece := range pattern {
				u.require(piece.reference, check)
			}
		}
	}
	return nil
}

var ownBraces = lazy.Regexp(`(?:\bfind\s.*\s-(?:exec|execdir|ok)\s(?:[^;|]*[^;|\\$])?|\bxargs\s(?:[^;|]*\s)?-I\s?['"]?|":\s*)\{\}`)

// checkOwnBraces refuses a {} where find, xargs and JSON have one of their own.
func (u *Use) checkOwnBraces(command string) error {
	if found := ownBraces().FindString(command); found != "" && u.hasItems {
		return fmt.Errorf(`the last {} of %q could be the item or the command's own: write {%s} for the item, or \{} for the text itself`,
			text.Shorten(found, 60), defaultMark)
	}
	return nil
}

// ofBash are set by the shell itself.
var ofBash = strings.Fields("PWD OLDPWD RANDOM SECONDS HOSTNAME UID EUID PPID LINENO REPLY OPTARG OPTIND GROUPS")

// meantBy returns the placeholder that a variable is written in place of, or "" if it is a real variable or like none.
func (u *Use) meantBy(variable string) string {
	const shortestMistyped = 5
	column := slices.Index(u.columns, Canonical(variable))
	isOwn := u.ownField(variable) != noField && variable == Canonical(variable)
	if column < 0 && len(variable) >= shortestMistyped && variable == Canonical(variable) {
		column = slices.Index(u.columns, text.Nearest(variable, u.columns))
	}
	switch {
	case column < 0 && !isOwn, u.IsSet(variable), slices.Contains(ofBash, variable):
		return ""
	case column >= 0:
		return u.spelling(column)
	}
	return variable
}
