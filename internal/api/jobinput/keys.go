package jobinput

import (
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/option"
)

// UnknownKeyError is a key of a job file that is no option.
type UnknownKeyError struct{ Key, Suggestion string }

func (e *UnknownKeyError) Error() string {
	return fmt.Sprintf("%q is not a key of a job file, which has the same words as the flags%s", e.Key, e.Suggestion)
}

func unknownKey(key string) error {
	names := []string{commandKey, taskKey}
	for _, o := range option.Table {
		names = append(names, o.Name)
	}
	return &UnknownKeyError{key, text.Suggest(strings.ReplaceAll(key, "_", "-"), names)}
}

func applyKey(d *option.Draft, key string, value any, inEntry bool) error {
	if key == commandKey {
		return setCommand(d, value)
	}
	if tables := tomlfile.Tables(value); key == roleKey && tables != nil {
		return setRoles(d, tables)
	}
	o, known := option.Named(strings.ReplaceAll(key, "_", "-"))
	if !known {
		return unknownKey(key)
	}
	if o.Scope == option.OfJob && inEntry {
		return fmt.Errorf("%s is for the whole job: put it above the first [[task]]", key)
	}
	if o.Name == "each" && value == false {
		d.Each = ""
		return nil
	}
	_, isList := value.([]any)
	isTiers := isList && (o.Name == "mem" || o.Name == "time")
	values, err := tomlfile.FlagValues(value, o.Repeats || isTiers)
	if isTiers {
		values = []string{strings.Join(values, ",")}
	}
	if o.Name == option.Or {
		// Their order is their rank, so they take the place of inherited ones.
		d.Alternatives = nil
		values, err = flattenAlternatives(value)
	}
	if o.Name == option.Grid {
		// An inherited axis that the command does not use would only repeat its tasks.
		d.Grid = nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	for _, value := range values {
		if err := o.Set(d, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// setCommand takes a list as words, and a string as a line for the shell.
func setCommand(d *option.Draft, value any) error {
	_, isList := value.([]any)
	words, err := tomlfile.FlagValues(value, isList)
	if err != nil {
		return fmt.Errorf("command: %w", err)
	}
	d.Commands = ""
	d.Task.Command = text.Bytes(words)
	d.Task.Shell = d.Task.Shell || !isList
	return nil
}
