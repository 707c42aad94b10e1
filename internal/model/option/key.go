package option

import (
	"slices"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// addKey lets an entry's own key take the place of the one that it inherits.
func addKey(d *Draft, s string) error {
	column, err := parseWord(text.Valid(s))
	if d.inEntry && !d.hasOwnKey {
		d.Entry.Key = nil
		d.hasOwnKey = true
	}
	d.Entry.Key = append(d.Entry.Key, placeholder.Canonical(column))
	return err
}

func getKey(d *Draft) (values []any) {
	for _, column := range d.Entry.Key {
		values = append(values, column)
	}
	return values
}

// suitKey is for an entry that has its items. An inherited key does not hold for one that has no columns, and one that
// gathers goes by what it gathers.
func (d *Draft) suitKey() {
	items := d.Entry.Items
	lacks := func(column string) bool { return spec.ColumnNamed(items, column) < 0 }
	suits := len(d.Entry.Key) > 0 && !slices.ContainsFunc(d.Entry.Key, lacks)
	switch {
	case d.hasOwnKey || suits:
	case len(d.gather) > 0:
		d.Entry.Key = slices.Clone(d.gather)
		if slices.ContainsFunc(d.Entry.Key, secret.IsName) {
			d.Entry.Key = nil
		}
	case d.inEntry && len(items.GetColumns()) == 0:
		d.Entry.Key = nil
	}
	// It is stored as the table spells it.
	for i, column := range d.Entry.Key {
		if position := spec.ColumnNamed(items, column); position >= 0 {
			d.Entry.Key[i] = items.Columns[position]
		}
	}
}
