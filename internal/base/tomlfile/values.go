package tomlfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// A Table is the top level of a file, or what stands under one heading.
type Table = map[string]any

// Tables returns those under [[...]] headings, or nil if the value is anything else.
func Tables(value any) (tables []Table) {
	list, _ := value.([]any)
	for _, item := range list {
		one, isTable := item.(Table)
		if !isTable {
			return nil
		}
		tables = append(tables, one)
	}
	return tables
}

// FlagValues writes a value as the values of a flag. A table gives NAME=VALUE for each key.
func FlagValues(value any, allowsSeveral bool) (values []string, _ error) {
	items, prefixes := []any{value}, []string{""}
	switch value := value.(type) {
	case []any:
		if allowsSeveral {
			items, prefixes = value, make([]string, len(value))
		}
	case Table:
		if allowsSeveral {
			items, prefixes = nil, nil
			for _, name := range slices.Sorted(maps.Keys(value)) {
				items = append(items, value[name])
				prefixes = append(prefixes, name+"=")
			}
		}
	}
	for i, item := range items {
		word, err := Scalar(item)
		if err != nil {
			return nil, err
		}
		values = append(values, prefixes[i]+word)
	}
	return values, nil
}

// Scalar writes one value as a flag takes it.
func Scalar(value any) (string, error) {
	if s, isText := Text(value); isText {
		return s, nil
	}
	switch value := value.(type) {
	case []any, Table:
		return "", errors.New("it takes one value here, not a list or a table")
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	}
	return fmt.Sprint(value), nil
}
