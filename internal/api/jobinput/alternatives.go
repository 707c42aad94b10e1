package jobinput

import (
	"fmt"
	"maps"
	"strings"

	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/option"
)

// flattenAlternatives writes one alternative, or a list of them, as the values of --or. Each is text or a table.
func flattenAlternatives(value any) (values []string, _ error) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		pairs, err := pairsOf(item)
		if err != nil {
			return nil, err
		}
		values = append(values, strings.Join(pairs, ","))
	}
	return values, nil
}

// pairsOf takes named resources beside the other keys, as --or does, or under "resource", as a task does.
func pairsOf(alternative any) ([]string, error) {
	keys, isTable := alternative.(table)
	if !isTable {
		return tomlfile.FlagValues(alternative, false)
	}
	named, hasNamed := keys["resource"].(table)
	if !hasNamed {
		return tomlfile.FlagValues(keys, true)
	}
	keys = maps.Clone(keys)
	delete(keys, "resource")
	for name, count := range named {
		if _, twice := keys[name]; twice {
			return nil, fmt.Errorf("an alternative has %s twice: keep one", name)
		}
		keys[name] = count
	}
	return tomlfile.FlagValues(keys, true)
}

func isAlternative(flag option.Setting) bool { return flag.Option.Name == option.Or }
