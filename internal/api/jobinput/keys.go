package jobinput

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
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
	return &UnknownKeyError{key, text.Suggest(key, names)}
}

func applyKey(d *option.Draft, key string, value any, inEntry bool) error {
	if key == commandKey {
		return setCommand(d, value)
	}
	if tables := asTables(value); key == roleKey && tables != nil {
		return setRoles(d, tables)
	}
	o, known := option.Named(strings.ReplaceAll(key, "_", "-"))
	if !known {
		return unknownKey(key)
	}
	if o.Scope == option.OfJob && inEntry {
		return fmt.Errorf("%s is for the whole job: put it above the first [[task]]", key)
	}
	values, err := flatten(value, o.Repeats)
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
	words, err := flatten(value, isList)
	if err != nil {
		return fmt.Errorf("command: %w", err)
	}
	d.Commands = ""
	d.Task.Command = text.Bytes(words)
	d.Task.Shell = d.Task.Shell || !isList
	return nil
}

// asTables returns the tables under [[...]] headings, or nil if the value is anything else.
func asTables(value any) (tables []table) {
	list, _ := value.([]any)
	for _, item := range list {
		one, isTable := item.(table)
		if !isTable {
			return nil
		}
		tables = append(tables, one)
	}
	return tables
}

// flatten writes a value as the values of a flag. A table gives NAME=VALUE for each key.
func flatten(value any, allowsSeveral bool) (values []string, _ error) {
	items, prefixes := []any{value}, []string{""}
	switch value := value.(type) {
	case []any:
		if allowsSeveral {
			items, prefixes = value, make([]string, len(value))
		}
	case table:
		if allowsSeveral {
			items, prefixes = nil, nil
			for _, name := range slices.Sorted(maps.Keys(value)) {
				items = append(items, value[name])
				prefixes = append(prefixes, name+"=")
			}
		}
	}
	for i, item := range items {
		word, err := scalar(item)
		if err != nil {
			return nil, err
		}
		values = append(values, prefixes[i]+word)
	}
	return values, nil
}

func scalar(value any) (string, error) {
	if s, isText := tomlfile.Text(value); isText {
		return s, nil
	}
	switch value := value.(type) {
	case []any, table:
		return "", errors.New("it takes one value here, not a list or a table")
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	}
	return fmt.Sprint(value), nil
}
