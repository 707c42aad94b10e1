package spec

import (
	"cmp"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// Recipe is a template with its placeholders found, ready to give each task's command.
type Recipe struct {
	words []placeholder.Pattern
	// script is the whole command if there are no words, and otherwise the word at scriptAt, which follows `sh -c`.
	script              *placeholder.Script
	scriptAt            int
	env                 []placeholder.Pattern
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
	return []string{"/bin/sh", "-c", "command -v bash >/dev/null && " + start(InBash(`"$1"`)) + "; " + start(InSh(`"$1"`)), "sh", script}
}

func scriptOf(template *pb.Template) string { return strings.Join(text.Strings(template.Command), " ") }

func newRecipe(template *pb.Template, names placeholder.Names) (_ *Recipe, err error) {
	parse := func(source []byte) (pattern placeholder.Pattern) {
		if err == nil {
			pattern, err = names.Parse(string(source))
		}
		return pattern
	}
	recipe := &Recipe{
		cwd:    parse(template.Cwd),
		stdout: parse(template.Stdout.GetPath()),
		stderr: parse(template.Stderr.GetPath()),
	}
	for _, variable := range template.Env {
		recipe.env = append(recipe.env, parse(variable))
	}
	if template.Shell {
		source := parse([]byte(scriptOf(template)))
		script, errScript := source.Script()
		recipe.script = &script
		return recipe, cmp.Or(err, errScript)
	}
	for _, word := range template.Command {
		recipe.words = append(recipe.words, parse(word))
	}
	recipe.scriptAt = placeholder.ScriptArgument(text.Strings(template.Command))
	if recipe.scriptAt >= 0 && recipe.words[recipe.scriptAt].NeedsQuoting() {
		// CheckValues refuses what cannot be quoted, and a job that was stored without that check must still open.
		if script, err := recipe.words[recipe.scriptAt].Script(); err == nil {
			recipe.script = &script
		}
	}
	return recipe, err
}

// Command fills in one attempt's values.
func (r *Recipe) Command(values placeholder.Values) (command Command, err error) {
	command = Command{Cwd: r.cwd.Fill(values), Stdout: r.stdout.Fill(values), Stderr: r.stderr.Fill(values)}
	for _, word := range r.words {
		command.Words = append(command.Words, word.Fill(values))
	}
	switch {
	case r.words == nil:
		command.Words, command.Script = InBash(r.script.Text), r.script.Text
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
func (r *Recipe) Preview(values placeholder.Values) (string, error) {
	command, err := r.Command(values)
	if err != nil {
		return "", err
	}
	var words []string
	if command.Cwd != "" {
		words = append(words, "cd", text.ShellJoin(command.Cwd), "&&")
	}
	if command.Script != "" {
		command.Env = append(r.script.Implied(values), command.Env...)
	}
	for _, variable := range command.Env {
		name, value, _ := strings.Cut(variable, "=")
		words = append(words, name+"="+text.ShellJoin(value))
	}
	words = append(words, text.ShellJoin(command.Words...))
	for i, file := range []string{command.Stdout, command.Stderr} {
		if file != "" {
			words = append(words, []string{">", "2>"}[i]+text.ShellJoin(file))
		}
	}
	return strings.Join(words, " "), nil
}
