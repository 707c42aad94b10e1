// Package flagguard keeps a flag that is given twice from dropping its first value.
package flagguard

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// Repeating marks a value that adds up what it is given.
type Repeating struct{ pflag.Value }

// Keyed marks a value that takes NAME=VALUE, once for each name.
type Keyed struct{ pflag.Value }

type guarded struct {
	pflag.Value
	// given has the values so far by their names, or the only one under "".
	given map[string]string
}

func (g guarded) Set(value string) error {
	name := ""
	if _, isKeyed := g.Value.(Keyed); isKeyed {
		name, _, _ = strings.Cut(value, "=")
	}
	earlier, twice := g.given[name]
	switch {
	case !twice:
		g.given[name] = value
		return g.Value.Set(value)
	case earlier != value:
		return fmt.Errorf("the flag has been given %q already, which would be dropped: keep one of the two", earlier)
	}
	return nil
}

// Guard makes each flag refuse a value that would take the place of an earlier one.
func Guard(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		switch flag.Value.(type) {
		case Repeating, guarded, pflag.SliceValue:
		default:
			flag.Value = guarded{flag.Value, map[string]string{}}
		}
	})
}
