package attribute

import (
	"reflect"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
)

// Listed returns the attributes of a struct that muster prints as JSON: its fields, by those names. Times are
// seconds since 1970, what is null is undefined, and the entries of a map are attributes themselves.
func Listed(item any) classad.Ad {
	var ad classad.Ad
	addFields(&ad, reflect.ValueOf(item))
	return ad
}

func addFields(ad *classad.Ad, item reflect.Value) {
	for field, value := range item.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous:
			addFields(ad, value)
		case value.Kind() == reflect.Map:
			for key, entry := range value.Seq2() {
				if ad.Set(key.String(), valueOf(entry)); entry.Kind() == reflect.String {
					ad.Set(key.String(), classad.Literal(entry.String()))
				}
			}
		default:
			ad.Set(name, valueOf(value))
		}
	}
}

func valueOf(value reflect.Value) (result classad.Value) {
	switch value = reflect.Indirect(value); {
	case !value.IsValid():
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
	return result
}
