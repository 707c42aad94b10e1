package attribute

import (
	"reflect"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
)

// Listed returns the attributes of a struct that muster prints as JSON: its fields, by those names. Times are
// seconds since 1970, what is null is undefined, and the entries of a map are attributes themselves. A field
// that is tagged `attribute:"-"` is left out.
func Listed(item any) classad.Ad {
	var ad classad.Ad
	addFields(&ad, reflect.ValueOf(item))
	return ad
}

func addFields(ad *classad.Ad, item reflect.Value) {
	for field, value := range item.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Tag.Get("attribute") == "-":
		case field.Anonymous:
			addFields(ad, value)
		case value.Kind() == reflect.Map:
			addEntries(ad, value)
		default:
			ad.Set(name, valueOf(value))
		}
	}
}

// addEntries reads a map's text as a node's own attributes are read, so that "7" is a number.
func addEntries(ad *classad.Ad, entries reflect.Value) {
	for key, entry := range entries.Seq2() {
		if entry.Kind() == reflect.String {
			ad.Set(key.String(), classad.Literal(entry.String()))
		} else {
			ad.Set(key.String(), valueOf(entry))
		}
	}
}

// valueOf returns undefined for a nil pointer, and for a type that expressions do not have.
func valueOf(value reflect.Value) classad.Value {
	value = reflect.Indirect(value)
	switch {
	case !value.IsValid():
		return classad.Value{}
	case value.CanInt():
		return classad.Int(value.Int())
	case value.CanFloat():
		return number(value.Float())
	case value.Kind() == reflect.Bool:
		return classad.Bool(value.Bool())
	case value.Kind() == reflect.String:
		return classad.String(value.String())
	case value.Kind() == reflect.Slice:
		items := make([]classad.Value, value.Len())
		for i := range items {
			items[i] = valueOf(value.Index(i))
		}
		return classad.List(items...)
	case value.Type() == reflect.TypeFor[time.Time]():
		return classad.Int(value.Interface().(time.Time).Unix())
	}
	return classad.Value{}
}
