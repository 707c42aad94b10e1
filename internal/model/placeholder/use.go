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
		values := Values{Row: row}
		err := rule.check(rule.value(values))
		if errors.Is(err, errEmpty) {
			return rule.emptyError(values.of(rule.field))
		}
		if err != nil {
			return fmt.Errorf("{%s} %w", rule.name, err)
		}
	}
	return nil
}

// emptyError takes the whole cell, of which only the part may be empty.
func (r rule) emptyError(cell string) error {
	allow := fmt.Sprintf("write {%s%s} or {%[1]s%[2]sDEFAULT} to allow that", r.name, defaultMark)
	if isBlank(cell) {
		return fmt.Errorf("{%s} %w: fill it in, or %s", r.name, errEmpty, allow)
	}
	return fmt.Errorf("{%s} %w for %q: correct the path, or %s", r.name, errEmpty, text.Shorten(cell, 60), allow)
}

// require adds a rule, if the placeholder's value comes from the items.
func (u *Use) require(r reference, check func(string) error) {
	if !u.isCell(r.field) {
		return
	}
	name := ""
	if r.field >= firstColumnField {
		name = u.spelling(int(r.field - firstColumnField))
	}
	u.rules = append(u.rules, rule{r, name + string(r.part), check})
}

// spelling is how a column is written in braces.
func (n Names) spelling(column int) string {
	name := n.columns[column]
	if n.ownField(name) != noField {
		return rowPrefix + name
	}
	return name
}

// AddText takes text that no shell reads.
func (u *Use) AddText(s string) error {
	if !strings.Contains(s, "{") {
		return nil
	}
	if _, err := u.add(s); err != nil {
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

// add does what is the same for all text: it requires values not to be empty, and notes the unknown names.
func (u *Use) add(s string) (Pattern, error) {
	if err := u.noteUnknown(s); err != nil {
		return nil, err
	}
	pattern, err := u.Parse(s)
	if err != nil {
		return nil, err
	}
	for _, piece := range pattern {
		u.HasCells = u.HasCells || u.isCell(piece.field)
		if !piece.hasDefault {
			u.require(piece.reference, checkFilled)
		}
	}
	return pattern, nil
}

func (u *Use) noteUnknown(s string) error {
	if !u.hasItems {
		return nil
	}
	for _, name := range namesIn(s) {
		r, _ := u.find(name)
		isPartOfRow := r.field == itemField && r.part != wholeValue && len(u.columns) > 0
		if isPartOfRow {
			return fmt.Errorf("{%s} would cut the whole row, which has several columns: name one, as in {%s%[1]s}",
				name, u.spelling(len(u.columns)-1))
		}
		if r.field == noField && u.looksLikePlaceholder(name) {
			u.Unknown = append(u.Unknown, name)
		}
	}
	return nil
}

// AddWords takes a command that runs as it is.
func (u *Use) AddWords(words []string) error {
	if err := u.checkOwnBraces(strings.Join(words, " ")); err != nil {
		return err
	}
	script := ScriptArgument(words)
	for i, word := range words {
		pattern, err := u.Parse(word)
		if err != nil {
			return err
		}
		switch {
		case i != script:
			err = u.addWord(words, i, pattern)
		case pattern.NeedsQuoting():
			err = u.AddScript(word)
		default:
			err = u.addFilledScript(word)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addWord takes one that is not the script of a shell. It may still be the text of some other program.
func (u *Use) addWord(words []string, position int, pattern Pattern) error {
	if err := u.AddText(words[position]); err != nil {
		return err
	}
	isPartOfCode := pattern.isPartlyFilled() || isArgumentOfCode(words, position)
	if !isPartOfCode {
		return nil
	}
	if check := codeCheck(words, position); check != nil {
		for _, piece := range pattern {
			u.require(piece.reference, check)
		}
	}
	return nil
}

// ownBraces matches up to a {} after find's -exec, after the -I of xargs, or as a value in JSON.
var ownBraces = lazy.Regexp(`(?:\bfind\s.*\s-(?:exec|execdir|ok)\s(?:[^;|]*[^;|\\$])?|` +
	`\bxargs\s(?:[^;|]*\s)?-I\s?['"]?|":\s*)\{\}`)

// checkOwnBraces refuses a {} where find, xargs and JSON have one of their own.
func (u *Use) checkOwnBraces(command string) error {
	if !u.hasItems {
		return nil
	}
	if found := ownBraces().FindString(command); found != "" {
		return fmt.Errorf("the last {} of %q could be the item or the command's own: "+
			`write {%s} for the item, or \{} for the text itself`, text.Shorten(found, 60), defaultMark)
	}
	return nil
}

// bashVariables are set by the shell itself.
var bashVariables = strings.Fields("PWD OLDPWD RANDOM SECONDS HOSTNAME UID EUID PPID LINENO REPLY OPTARG OPTIND GROUPS")

// meantBy returns the placeholder that a variable is written in place of, or "" if it is a real variable or like none.
func (u *Use) meantBy(variable string) string {
	meant := u.placeholderLike(variable)
	if meant == "" {
		return ""
	}
	if u.IsSet(variable) || slices.Contains(bashVariables, variable) {
		return ""
	}
	return meant
}

// placeholderLike returns the placeholder that has a variable's name, or the column that nearly has, or else "".
func (u *Use) placeholderLike(variable string) string {
	const shortestMistyped = 5
	if column := slices.Index(u.columns, Canonical(variable)); column >= 0 {
		return u.spelling(column)
	}
	if variable != Canonical(variable) {
		return ""
	}
	if len(variable) >= shortestMistyped {
		if column := slices.Index(u.columns, text.Nearest(variable, u.columns)); column >= 0 {
			return u.spelling(column)
		}
	}
	if u.ownField(variable) != noField {
		return variable
	}
	return ""
}
