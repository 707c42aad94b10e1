package replay

import (
	"fmt"
	"path"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A rewrite changes the texts of a job in place.
type rewrite func(string) string

func (change rewrite) one(value *[]byte) {
	if len(*value) > 0 {
		*value = []byte(change(string(*value)))
	}
}

func (change rewrite) each(values [][]byte) {
	for i := range values {
		change.one(&values[i])
	}
}

// surroundings changes a task's variables, folder and files, other than those in its sandbox.
func (change rewrite) surroundings(t *pb.Template) {
	change.each(t.Env)
	change.each(t.Creates)
	change.one(&t.Cwd)
	for _, redirect := range []*pb.Redirect{t.Stdout, t.Stderr} {
		if redirect != nil {
			change.one(&redirect.Path)
		}
	}
	for _, transfer := range t.StageIn {
		change.one(&transfer.Source)
	}
	for _, transfer := range t.StageOut {
		change.one(&transfer.Target)
	}
}

// keepJobNumber replaces {job} by the recorded number. The number that the workspace gives may be that of another
// recorded job, whose files the tasks would then replace.
func keepJobNumber(group *pb.Group, id int) {
	fix := rewrite(func(s string) string { return placeholder.FixJob(s, id) })
	for _, t := range templates(group.Template) {
		fix.each(t.Command)
		fix.surroundings(t)
		for _, transfer := range t.StageIn {
			fix.one(&transfer.Target)
		}
		for _, transfer := range t.StageOut {
			fix.one(&transfer.Source)
		}
	}
}

// Move applies --map to all that a user has typed.
func (p *Plan) Move(rules *remap.Rules) error {
	move := rewrite(rules.Text)
	for _, b := range p.Batches {
		move.one(&b.Spec.Directory)
		move.one(&b.Spec.OnFinish)
		for _, retry := range b.Recorded.Retries {
			move.each(retry.Amendment.Env)
		}
		moveWords(b.Spec.Cluster.GetDriver(), rules)
		for _, group := range b.Spec.Groups {
			moveItems(group, rules)
			for _, t := range templates(group.Template) {
				moveTemplate(t, rules)
			}
		}
		if err := spec.Check(b.Spec); err != nil {
			return fmt.Errorf("%s, after --map: %w", b.Title(), err)
		}
	}
	return nil
}

// moveItems treats the items of --commands as shell text.
func moveItems(group *pb.Group, rules *remap.Rules) {
	move := rewrite(rules.Text)
	if command := group.Template.Command; len(command) == 1 && string(command[0]) == each.RunItem {
		move = rules.Shell
	}
	for number := range group.Items.GetRows() {
		row := spec.Row(group.Items, number)
		move.each(row)
		group.Items.Rows[number] = spec.PackRow(string(row[0]), text.Strings(row[1:]))
	}
}

// moveWords treats the script in `sh -c SCRIPT` as shell text, and other words as plain text.
func moveWords(words [][]byte, rules *remap.Rules) {
	script := placeholder.ScriptArgument(text.Strings(words))
	for i := range words {
		move := rewrite(rules.Text)
		if i == script {
			move = rules.Shell
		}
		move.one(&words[i])
	}
}

func moveTemplate(t *pb.Template, rules *remap.Rules) {
	move := rewrite(rules.Text)
	if t.Shell && len(t.Command) > 0 {
		script := strings.Join(text.Strings(t.Command), " ")
		t.Command = [][]byte{[]byte(rules.Shell(script))}
	} else {
		moveWords(t.Command, rules)
	}
	for _, transfer := range t.StageIn {
		if before := string(transfer.Source); len(transfer.Target) == 0 && move(before) != before {
			// It keeps its name in the sandbox.
			name := path.Base(placeholder.HideSlashes(before))
			transfer.Target = []byte(placeholder.RestoreSlashes(name))
		}
	}
	move.surroundings(t)
	if t.Container != nil {
		move.one(&t.Container.Image)
		for _, volume := range t.Container.Volumes {
			move.one(&volume.Host)
			move.one(&volume.Inside)
		}
	}
}
