package spec

import (
	"strings"

	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/placeholder"
	"github.com/muster-hpc/muster/internal/text"
)

// Recipe is a template with its placeholders found, ready to give each task's command.
type Recipe struct {
	words               []placeholder.Pattern
	script              *placeholder.Script
	env                 []placeholder.Pattern
	cwd, stdout, stderr placeholder.Pattern
}

// Command is what one attempt runs.
type Command struct {
	Words []string
	// Env holds the variables that carry values to a script, then those of --env.
	Env                 []string
	Cwd, Stdout, Stderr string
}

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
	if !template.Shell {
		for _, word := range template.Command {
			recipe.words = append(recipe.words, parse(word))
		}
		return recipe, err
	}
	pattern := parse([]byte(strings.Join(text.Strings(template.Command), " ")))
	if err != nil {
		return nil, err
	}
	script, err := pattern.Script()
	recipe.script = &script
	return recipe, err
}

// Command fills in one attempt's values.
func (r *Recipe) Command(values placeholder.Values) (Command, error) {
	command := Command{Cwd: r.cwd.Fill(values), Stdout: r.stdout.Fill(values), Stderr: r.stderr.Fill(values)}
	if r.script != nil {
		variables, err := r.script.Variables(values)
		if err != nil {
			return command, err
		}
		command.Words, command.Env = []string{"/bin/sh", "-c", r.script.Text}, variables
	}
	for _, word := range r.words {
		command.Words = append(command.Words, word.Fill(values))
	}
	for _, variable := range r.env {
		command.Env = append(command.Env, variable.Fill(values))
	}
	return command, nil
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
	if r.script != nil {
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
