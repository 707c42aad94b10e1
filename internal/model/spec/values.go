package spec

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// RowError is a fault in one of a group's items, counted from 0.
type RowError struct {
	Row int
	Err error
}

func (e *RowError) Error() string { return fmt.Sprintf("item %d: %v", e.Row, e.Err) }

func (e *RowError) Unwrap() error { return e.Err }

// CheckValues follows Check for a job that is about to run. It refuses one whose tasks would get other values than
// their user meant, or would replace each other's files. Jobs that earlier releases have stored need not pass it.
func CheckValues(job *pb.JobSpec) error {
	if job.Cluster != nil {
		return nil
	}
	for number, group := range job.Groups {
		if err := checkGroupValues(job, group); err != nil {
			return &GroupError{Group: number, Name: group.Name, Err: err}
		}
	}
	if err := checkCreates(job); err != nil {
		return err
	}
	return checkTargets(job)
}

func checkGroupValues(job *pb.JobSpec, group *pb.Group) error {
	if err := checkUse(job, group); err != nil {
		return err
	}
	return checkRedirects(group.Template)
}

// memberVariables are those of a gang's members that a column may be named like.
var memberVariables = strings.Fields("RANK LOCAL_RANK NODE_RANK WORLD_SIZE MASTER_ADDR MASTER_PORT")

func hasVariable(environment [][]byte, name string) bool {
	prefix := []byte(name + "=")
	return slices.ContainsFunc(environment, func(variable []byte) bool { return bytes.HasPrefix(variable, prefix) })
}

// checkUse finds out how a group's text uses its items, and checks each row against that.
func checkUse(job *pb.JobSpec, group *pb.Group) error {
	task := group.Template
	use := &placeholder.Use{Names: namesOf(task, group.Items)}
	for role, process := range Templates(task) {
		use.IsSet = func(name string) bool {
			if task.Gang != nil && slices.Contains(memberVariables, name) {
				return true
			}
			return hasVariable(job.Environment, name) || hasVariable(process.Env, name)
		}
		if err := addProcess(use, process); err != nil {
			return aboutRole(task, role, err)
		}
	}
	for _, transfer := range slices.Concat(task.StageIn, task.StageOut) {
		if err := addTexts(use, transfer.Source, transfer.Target); err != nil {
			return err
		}
	}
	if group.Items == nil {
		return nil
	}
	if err := checkUnknown(use, group.Items.Columns); err != nil {
		return err
	}
	for row := range int(groupSize(group)) {
		if err := use.CheckRow(Row(group.Items, row)); err != nil {
			return &RowError{row, err}
		}
	}
	return nil
}

func addTexts(use *placeholder.Use, texts ...[]byte) error {
	for _, s := range texts {
		if err := use.AddText(string(s)); err != nil {
			return err
		}
	}
	return nil
}

func addProcess(use *placeholder.Use, t *pb.Template) error {
	if err := addTexts(use, slices.Concat(t.Env, t.Creates)...); err != nil {
		return err
	}
	if err := addTexts(use, t.Cwd, t.Stdout.GetPath(), t.Stderr.GetPath()); err != nil {
		return err
	}
	if t.Shell {
		return use.AddScript(scriptOf(t))
	}
	return use.AddWords(text.Strings(t.Command))
}

// checkUnknown catches a table with no header, or the wrong table, which would run with the braces left in.
func checkUnknown(use *placeholder.Use, columns []string) error {
	switch {
	case len(use.Unknown) == 0:
		return nil
	case len(columns) > 0:
		return fmt.Errorf(`{%s} is not one of the columns (%s): for the text itself, write \{%[1]s}`,
			use.Unknown[0], text.Shorten(strings.Join(columns, ", "), 200))
	case !use.HasCells:
		return fmt.Errorf("the items are plain lines, which fill only {}, not {%s}: "+
			`for a table add --each-format, or for the text itself write \{%[1]s}`, use.Unknown[0])
	}
	return nil
}

// MentionedColumns lists the names in braces that could be columns.
func MentionedColumns(task *pb.Template) (names []string) {
	words := [][]byte{task.Cwd, task.Stdout.GetPath(), task.Stderr.GetPath()}
	words = slices.Concat(words, task.Creates, text.Bytes(SizingTexts(task.Sizing)))
	for _, process := range append(Templates(task), task) {
		words = slices.Concat(words, process.Command, process.Env)
	}
	for _, transfer := range slices.Concat(task.StageIn, task.StageOut) {
		words = append(words, transfer.Source, transfer.Target)
	}
	all := strings.Join(text.Strings(words), "\n")
	return slices.DeleteFunc(placeholder.Mentioned(all), func(name string) bool {
		isGangsOwn := task.Gang != nil && gang.IsPlaceholder(name)
		return isGangsOwn && !strings.Contains(all, "{row."+name)
	})
}
