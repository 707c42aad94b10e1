package jobinput

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A writer makes a job file. It leaves out what has its default.
type writer struct {
	out bytes.Buffer
	err error
}

// Format returns a job file that gives the job again, except for the jobs that it comes after. itemsFile names the
// file for an entry's items, which also has to hold their indices.
func Format(job *pb.JobSpec, itemsFile func(entry int) string) ([]byte, error) {
	w := &writer{}
	top := option.OfWholeJob(job)
	w.options(top, option.NewDraft(), func(o option.Option) bool {
		return (o.Scope == option.OfJob || o.Scope == option.OfJobOrTask) && !strings.HasPrefix(o.Name, "after")
	})
	for number, entry := range job.Groups {
		d := option.OfEntry(entry, entry.Template)
		if entry.Items != nil {
			d.Each = itemsFile(number)
		}
		w.entry(d)
	}
	return bytes.TrimLeft(w.out.Bytes(), "\n"), w.err
}

func (w *writer) entry(d *option.Draft) {
	defaults := option.NewDraft().ForEntry()
	w.out.WriteString("\n[[task]]\n")
	if d.Entry.Name != "" {
		w.key("name", d.Entry.Name)
	}
	w.command(d.Task, defaults.Task)
	w.options(d, defaults, func(o option.Option) bool {
		isImplied := o.Name == "array" && d.Each != ""
		return o.Scope != option.OfJob && o.Name != "name" && !isImplied
	})
	roles := d.Gang.Roles
	if len(roles) == 1 && isPlainRole(roles[0], d) {
		w.key("ranks", roles[0].Size)
		return
	}
	for _, role := range roles {
		w.out.WriteString("\n[[task.role]]\n")
		w.key("name", role.Name)
		w.key("ranks", role.Size)
		w.roleSettings(role, d)
	}
}

// isPlainRole reports whether "ranks" says all about a role.
func isPlainRole(role *pb.Role, task *option.Draft) bool {
	var trial writer
	trial.roleSettings(role, task)
	return role.Name == option.DefaultRole && trial.out.Len() == 0
}

func (w *writer) roleSettings(role *pb.Role, task *option.Draft) {
	if role.Service {
		w.key("service", true)
	}
	if role.Template.SoftMemory {
		w.key("soft-mem", true)
	}
	w.command(role.Template, task.Task)
	isOfRole := func(o option.Option) bool { return o.Scope == option.OfRole }
	w.options(option.OfEntry(task.Entry, role.Template), task, isOfRole)
}

// command also says whether it is for the shell.
func (w *writer) command(t, inherited *pb.Template) {
	isInherited := t.Shell == inherited.Shell && slices.EqualFunc(t.Command, inherited.Command, bytes.Equal)
	switch {
	case isInherited || len(t.Command) == 0:
	case t.Shell && len(t.Command) == 1:
		w.key(commandKey, tomlfile.FromText(t.Command[0]))
	case t.Shell:
		w.key(commandKey, tomlfile.FromTexts(t.Command))
		w.key("shell", true)
	default:
		w.key(commandKey, tomlfile.FromTexts(t.Command))
	}
}

// options writes those of the chosen ones in which a draft differs from what it inherits.
func (w *writer) options(d, inherited *option.Draft, isChosen func(option.Option) bool) {
	for _, o := range option.Table {
		values, before := o.Get(d), o.Get(inherited)
		if !isChosen(o) || o.Name == "shell" || slices.Equal(values, before) {
			continue
		}
		if o.Repeats {
			values = added(values, before)
		}
		for i, value := range values {
			if s, isText := value.(string); isText {
				values[i] = tomlfile.FromText([]byte(s))
			}
		}
		switch {
		case o.Repeats && o.Name != "require":
			w.key(o.Name, values)
		case len(values) > 0:
			w.key(o.Name, values[0])
		}
	}
}

// added returns the NAME=VALUE that turn an inherited list into another. A name that has gone is set to 0.
func added(values, inherited []any) []any {
	if len(values) >= len(inherited) && slices.Equal(values[:len(inherited)], inherited) {
		return values[len(inherited):]
	}
	for _, old := range inherited {
		name, _, _ := strings.Cut(fmt.Sprint(old), "=")
		isKept := slices.ContainsFunc(values, func(value any) bool { return strings.HasPrefix(fmt.Sprint(value), name+"=") })
		if !isKept {
			values = append(values, name+"=0")
		}
	}
	return values
}

func (w *writer) key(name string, value any) {
	if err := toml.NewEncoder(&w.out).SetTablesInline(true).Encode(table{name: value}); err != nil {
		w.err = err
	}
}
