package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// ShownRow is Row, masked as ShownItem is.
func (l *Layout) ShownRow(slot uint32) [][]byte {
	if l.Row(slot) == nil {
		return nil
	}
	item, cells := l.ShownItem(slot)
	row := [][]byte{item}
	for _, cell := range cells {
		row = append(row, cell.Value)
	}
	return row
}

// ShownProcess describes what one of a task's Templates runs from a job's folder. Its command and variables are masked.
func ShownProcess(task *pb.Template, items *pb.Items, role int, folder string, values placeholder.Values) *pb.Process {
	template, names := Templates(task)[role], namesOf(task, items)
	if IsScript(template) {
		return shownBatchScript(template)
	}
	process := &pb.Process{Image: template.Container.GetImage()}
	recipe, err := newRecipe(template, names)
	if err != nil {
		// Another release has accepted it.
		process.Command = text.PasteJoin(secret.MaskWords(text.Strings(template.Command))...)
		return process
	}
	recipe = recipe.withListsRepeated(values)
	if template.Shell {
		process.Command = text.PasteJoin(InBash(shownScript(recipe.source, values))...)
	} else {
		process.Command = text.PasteJoin(recipe.shownWords(values)...)
	}
	process.Folder = []byte(under(folder, recipe.cwd.Fill(values)))
	for _, variable := range recipe.env {
		process.Env = append(process.Env, []byte(maskVariable(variable.Fill(values))))
	}
	files := recipe.Files(folder, values)
	if template.Stdout != nil {
		process.Stdout = []byte(files[0])
	}
	if template.Stderr != nil {
		process.Stderr = []byte(files[1])
	}
	process.Creates = text.Bytes(recipe.Creates(folder, values))
	return process
}

// shownBatchScript gives the script's text as its command, with a comment that has its name and its arguments.
func shownBatchScript(t *pb.Template) *pb.Process {
	variables := map[string]string{}
	for _, variable := range text.Strings(t.Env) {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	script, content, _ := ReadScript(variables)
	call := text.PasteJoin(secret.MaskWords(text.Strings(ShownCommand(t)))...)
	heading := fmt.Sprintf("# %s, with the id %d", strings.ReplaceAll(call, "\n", " "), script.GetId())
	command := heading + "\n" + secret.Mask(strings.TrimSpace(text.Valid(string(content))))
	return &pb.Process{Command: text.Valid(command), Folder: script.GetFolder()}
}

func maskVariable(variable string) string { return secret.MaskWords([]string{"env", variable})[1] }

func (r *CommandTemplate) shownWords(values placeholder.Values) (words []string) {
	for _, word := range r.words {
		words = append(words, word.Fill(values))
	}
	words = secret.MaskWords(words)
	if r.script != nil {
		words[r.scriptAt] = shownScript(r.words[r.scriptAt], values)
	}
	return words
}

// shownScript starts with the variables that carry those values which cannot stand in their places.
func shownScript(pattern placeholder.Pattern, values placeholder.Values) string {
	script, variables := pattern.Readable(values, false)
	if secret.Mask(script) != script {
		// Masking may take a quote away, which must not turn a value into code.
		script, variables = pattern.Readable(values, true)
		script = secret.Mask(script)
	}
	var lines []string
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		// One that has been masked out of the script is a secret.
		if strings.Contains(script, "${"+name+"}") {
			masked := secret.MaskWords([]string{"echo", value})[1]
			lines = append(lines, name+"="+text.ShellJoin(masked))
		}
	}
	return strings.Join(slices.Concat(lines, []string{script}), "; ")
}
