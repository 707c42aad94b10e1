package spec

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// CommandTemplate is a template with its placeholders found, ready to give each task's command.
type CommandTemplate struct {
	words []placeholder.Pattern
	// script is the whole command if there are no words, and otherwise the word at scriptAt, which follows `sh -c`.
	script   *placeholder.Script
	scriptAt int
	// source is what a script that is the whole command was made of.
	source              placeholder.Pattern
	env, creates        []placeholder.Pattern
	cwd, stdout, stderr placeholder.Pattern
}

// Command is what one attempt runs.
type Command struct {
	Words []string
	// Script is set if the words are those of InBash.
	Script string
	// Env holds the variables that carry values to a script, then those of --env.
	Env                 []string
	Cwd, Stdout, Stderr string
}

// InBash runs a script so that any failing command, or stage of a pipe, fails it. Under ssh, bash would read ~/.bashrc.
func InBash(script string) []string {
	return []string{"bash", "--norc", "-eo", "pipefail", "-c", script}
}

// InSh is the nearest to InBash on a node that has no bash.
func InSh(script string) []string { return []string{"/bin/sh", "-ec", script} }

// InEitherShell is for an image, where only a process inside can tell whether there is a bash.
func InEitherShell(script string) []string {
	start := func(words []string) string { return "exec " + strings.Join(words, " ") }
	choose := "command -v bash >/dev/null && " + start(InBash(`"$1"`)) + "; " + start(InSh(`"$1"`))
	return []string{"/bin/sh", "-c", choose, "sh", script}
}

func scriptOf(template *pb.Template) string { return strings.Join(text.Strings(template.Command), " ") }

// CommandTemplates reads the Templates of a task. Of items, which may be nil, only the columns matter.
func CommandTemplates(task *pb.Template, items *pb.Items) ([]*CommandTemplate, error) {
	names := namesOf(task, items)
	var recipes []*CommandTemplate
	for role, template := range Templates(task) {
		recipe, err := newRecipe(template, names)
		if err != nil {
			return nil, aboutRole(task, role, err)
		}
		recipes = append(recipes, recipe)
	}
	return recipes, nil
}

func namesOf(task *pb.Template, items *pb.Items) placeholder.Names {
	return placeholder.NewNames(items != nil, items.GetColumns(), gang.Placeholders(task.Gang))
}

func newRecipe(template *pb.Template, names placeholder.Names) (*CommandTemplate, error) {
	paths, err := parseAll(names, template.Cwd, template.Stdout.GetPath(), template.Stderr.GetPath())
	if err != nil {
		return nil, err
	}
	recipe := &CommandTemplate{cwd: paths[0], stdout: paths[1], stderr: paths[2]}
	recipe.env, err = parseAll(names, template.Env...)
	if err != nil {
		return nil, err
	}
	recipe.creates, err = parseAll(names, template.Creates...)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(slices.Concat(paths, recipe.env, recipe.creates), placeholder.Pattern.HasList) {
		return nil, errors.New("a list such as {column...} gives several words, so it can stand only in the command")
	}
	if template.Shell {
		err = recipe.parseScript(scriptOf(template), names)
	} else {
		err = recipe.parseWords(template.Command, names)
	}
	if err != nil {
		return nil, err
	}
	return recipe, nil
}

func parseAll(names placeholder.Names, sources ...[]byte) ([]placeholder.Pattern, error) {
	patterns := make([]placeholder.Pattern, 0, len(sources))
	for _, source := range sources {
		pattern, err := names.Parse(string(source))
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

func (r *CommandTemplate) parseScript(source string, names placeholder.Names) error {
	pattern, err := names.Parse(source)
	if err != nil {
		return err
	}
	script, err := pattern.Script()
	r.script, r.source = &script, pattern
	return cmp.Or(err, pattern.CheckScriptLists())
}

func (r *CommandTemplate) parseWords(words [][]byte, names placeholder.Names) (err error) {
	r.words, err = parseAll(names, words...)
	if err != nil {
		return err
	}
	r.scriptAt = placeholder.ScriptArgument(text.Strings(words))
	if r.scriptAt < 0 || !r.words[r.scriptAt].NeedsQuoting() {
		return nil
	}
	// CheckValues refuses what cannot be quoted, and a job that was stored without that check must still open.
	if script, err := r.words[r.scriptAt].Script(); err == nil {
		r.script = &script
	}
	return r.words[r.scriptAt].CheckScriptLists()
}

// withListsRepeated returns the template of one task, in which no list is left.
func (r *CommandTemplate) withListsRepeated(values placeholder.Values) *CommandTemplate {
	if !r.source.HasList() && !slices.ContainsFunc(r.words, placeholder.Pattern.HasList) {
		return r
	}
	own := *r
	own.words = nil
	repeatIn := func(pattern placeholder.Pattern) placeholder.Pattern {
		repeated := pattern.WithListsRepeated(values)
		// Repeating a word adds no fault to a script.
		script, _ := repeated.Script()
		own.script = &script
		return repeated
	}
	if r.source != nil {
		own.source = repeatIn(r.source)
	}
	for i, word := range r.words {
		if i == r.scriptAt && r.script != nil {
			own.scriptAt = len(own.words)
			own.words = append(own.words, repeatIn(word))
		} else {
			own.words = append(own.words, word.Repeated(values)...)
		}
	}
	return &own
}

// Command fills in one attempt's values.
func (r *CommandTemplate) Command(values placeholder.Values) (command Command, err error) {
	r = r.withListsRepeated(values)
	command = Command{Cwd: r.cwd.Fill(values), Stdout: r.stdout.Fill(values), Stderr: r.stderr.Fill(values)}
	for _, word := range r.words {
		command.Words = append(command.Words, word.Fill(values))
	}
	switch {
	case len(r.words) == 0:
		command.Script = r.script.Text
		command.Words = InBash(command.Script)
		command.Env, err = r.script.Variables(values)
	case r.script != nil:
		command.Words[r.scriptAt], err = r.script.WithValues(values)
	}
	for _, variable := range r.env {
		command.Env = append(command.Env, variable.Fill(values))
	}
	return command, err
}

// Preview writes an attempt's command for people to read, as a shell would take it.
func (r *CommandTemplate) Preview(values placeholder.Values) (string, error) {
	r = r.withListsRepeated(values)
	command, err := r.Command(values)
	if err != nil {
		return "", err
	}
	var words []string
	if command.Cwd != "" {
		words = append(words, "cd", text.ShellJoin(command.Cwd), "&&")
	}
	for _, variable := range r.env {
		words = append(words, assignment(variable.Fill(values)))
	}
	switch {
	case len(r.words) == 0:
		command.Words = InBash(readableScript(r.source, values))
	case r.script != nil:
		command.Words[r.scriptAt] = readableScript(r.words[r.scriptAt], values)
	}
	words = append(words, text.ShellJoin(command.Words...))
	if command.Stdout != "" {
		words = append(words, ">"+text.ShellJoin(command.Stdout))
	}
	if command.Stderr != "" {
		words = append(words, "2>"+text.ShellJoin(command.Stderr))
	}
	return strings.Join(words, " "), nil
}

// readableScript starts with the variables that carry those values which cannot stand in their places.
func readableScript(pattern placeholder.Pattern, values placeholder.Values) string {
	script, variables := pattern.Readable(values, false)
	var lines []string
	for _, variable := range variables {
		lines = append(lines, assignment(variable))
	}
	return strings.Join(append(lines, script), "; ")
}

func assignment(variable string) string {
	name, value, _ := strings.Cut(variable, "=")
	return name + "=" + text.ShellJoin(value)
}
