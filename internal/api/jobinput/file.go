package jobinput

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	taskKey = "task"
	// topLevel stands for no [[task]] in a place.
	topLevel = -1
)

type jobFile struct {
	name string
	data []byte
}

// fromFile layers the file's top level, then the flags, then each [[task]].
func (in *Input) fromFile() (job client.JobSpec, err error) {
	if len(in.Command) > 0 {
		return job, errors.New("give either a job file or a command, not both")
	}
	file := jobFile{name: displayName(in.File)}
	top := in.Table
	if top == nil {
		if top, err = file.parse(in); err != nil {
			return job, err
		}
	}
	entries, err := file.takeEntries(top)
	if err != nil {
		return job, err
	}
	var defaults draft
	if err := errors.Join(file.apply(&defaults, topLevel, top), in.applyFlags(&defaults)); err != nil {
		return job, err
	}
	job = defaults.job
	drafts := make([]draft, len(entries))
	for number, entry := range entries {
		d := &drafts[number]
		*d = defaults
		// Inside a [[task]], these three are the entry's own.
		d.job = client.JobSpec{}
		if err := file.apply(d, number, entry); err != nil {
			return job, err
		}
		d.task.Name, d.task.After, d.task.MaxRunning = d.job.Name, d.job.After, d.job.MaxRunning
		if err := d.settleGang(); err != nil {
			return job, file.errorAt(number, roleKey, err)
		}
		if err := in.readItems(d); err != nil {
			return job, file.errorAt(number, "each", err)
		}
		job.Tasks = append(job.Tasks, d.task)
	}
	err = in.check(job)
	if fault, inGroup := errors.AsType[*spec.GroupError](err); inGroup {
		return job, cmp.Or(drafts[fault.Group].errorInItems(err), file.errorAt(fault.Group, fault.Key, err))
	}
	if err != nil {
		return job, file.errorAt(topLevel, "name", err)
	}
	return job, nil
}

func (f *jobFile) parse(in *Input) (top map[string]any, _ error) {
	data, err := in.read(in.File)
	if err != nil {
		return nil, err
	}
	decoded, err := tomlfile.New(f.name, data)
	if f.data = decoded.Data; err == nil {
		err = decoded.Decode(&top)
	}
	return top, err
}

// takeEntries leaves only the top level's own keys.
func (f *jobFile) takeEntries(top map[string]any) (entries []map[string]any, _ error) {
	listed, hasTasks := top[taskKey]
	if !hasTasks && (top["command"] != nil || top[roleKey] != nil) {
		return []map[string]any{{}}, nil
	}
	delete(top, taskKey)
	list, _ := listed.([]any)
	for _, item := range list {
		if entry, isTable := item.(map[string]any); isTable {
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 || len(entries) < len(list) {
		return nil, f.errorAt(topLevel, taskKey, errors.New("a job file lists its tasks under [[task]] headings, each with a name and a command"))
	}
	return entries, nil
}

func (f *jobFile) apply(d *draft, entry int, table map[string]any) error {
	// In this order "command" comes before "shell", which may overrule it.
	for _, key := range slices.Sorted(maps.Keys(table)) {
		other := strings.ReplaceAll(key, "_", "-")
		if _, twice := table[other]; twice && other != key {
			return f.errorAt(entry, key, fmt.Errorf("%s and %s are one key: keep one", key, other))
		}
		if err := applyKey(d, key, table[key], entry != topLevel); err != nil {
			return f.errorAt(entry, key, err)
		}
	}
	return nil
}

func applyKey(d *draft, key string, value any, inEntry bool) error {
	if key == "command" {
		return setCommand(d, value)
	}
	if tables := roleTables(value); key == roleKey && tables != nil {
		return setRoles(d, tables)
	}
	i := slices.IndexFunc(Options, func(option Option) bool { return option.Name == strings.ReplaceAll(key, "_", "-") })
	if i < 0 {
		names := []string{"command", taskKey}
		for _, option := range Options {
			names = append(names, option.Name)
		}
		return fmt.Errorf("%q is not a key of a job file, which has the same words as the flags%s", key, text.Suggest(key, names))
	}
	option := Options[i]
	if option.ofJob && inEntry {
		return fmt.Errorf("%s is for the whole job: put it above the first [[task]]", key)
	}
	values, err := flatten(value, option.Repeats)
	for _, value := range values {
		if err == nil {
			err = option.set(d, value)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// setCommand takes a list as words, and a string as a line for the shell.
func setCommand(d *draft, value any) (err error) {
	_, isList := value.([]any)
	if d.task.Command, err = flatten(value, isList); err != nil {
		return fmt.Errorf("command: %w", err)
	}
	d.task.Shell = d.task.Shell || !isList
	return nil
}

// flatten writes a value as the values of a flag. A table gives NAME=VALUE for each key.
func flatten(value any, several bool) (values []string, err error) {
	list, isList := value.([]any)
	table, isTable := value.(map[string]any)
	switch {
	case isList && several:
		for _, item := range list {
			word, itemErr := scalar(item)
			values, err = append(values, word), errors.Join(err, itemErr)
		}
	case isTable && several:
		for _, name := range slices.Sorted(maps.Keys(table)) {
			word, itemErr := scalar(table[name])
			values, err = append(values, name+"="+word), errors.Join(err, itemErr)
		}
	default:
		word, err := scalar(value)
		return []string{word}, err
	}
	return values, err
}

func scalar(value any) (string, error) {
	if s, isText := tomlfile.Text(value); isText {
		return s, nil
	}
	switch value := value.(type) {
	case []any, map[string]any:
		return "", errors.New("it takes one value here, not a list or a table")
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	}
	return fmt.Sprint(value), nil
}

// errorAt finds the line of a key in an entry, or else of the entry's heading. It looks among the roles for a roleError.
func (f *jobFile) errorAt(entry int, key string, err error) error {
	fault := &text.LineError{File: f.name, Err: err}
	var parser unstable.Parser
	parser.Reset(f.data)
	inRole, isOfRole := errors.AsType[roleError](err)
	for current, role := topLevel, -1; parser.NextExpression() && current <= entry; {
		expression := parser.Expression()
		parts := expression.Key()
		if !parts.Next() {
			continue
		}
		name, place := string(parts.Node().Data), parts.Node().Raw
		if expression.Kind != unstable.KeyValue && name == taskKey && parts.Next() {
			name = string(parts.Node().Data)
		} else if expression.Kind == unstable.ArrayTable && name == taskKey {
			current, role = current+1, -1
		}
		heading := expression.Kind == unstable.ArrayTable
		if heading && name == roleKey {
			role++
		}
		found := role < 0 && name == key || (name == taskKey || name == key && heading) && fault.Line == 0
		if isOfRole {
			found = role == inRole.role && (name == inRole.key || heading)
		}
		if current == entry && found {
			fault.Line = parser.Shape(place).Start.Line
		}
	}
	return fault
}
