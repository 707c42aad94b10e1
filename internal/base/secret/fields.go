package secret

import (
	"maps"
	"reflect"
)

// MaskFields returns a copy of an item in which all exported text is masked, so that a new field cannot be forgotten.
// A map that is tagged `secret:"cells"` is a row of a table. Text that is tagged `secret:"masked"` has been masked
// already, and would lose its quoting by being masked again.
func MaskFields[T any](item T) T {
	maskInPlace(reflect.ValueOf(&item).Elem())
	return item
}

// maskInPlace copies whatever v refers to before it changes that.
func maskInPlace(v reflect.Value) {
	if !v.CanSet() || v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(Mask(v.String()))
	case reflect.Struct:
		for i := range v.NumField() {
			switch v.Type().Field(i).Tag.Get("secret") {
			case "masked":
			case "cells":
				v.Field(i).Set(reflect.ValueOf(maskedCells(v.Field(i).Interface().(map[string]string))))
			default:
				maskInPlace(v.Field(i))
			}
		}
	case reflect.Pointer:
		clone := reflect.New(v.Type().Elem())
		clone.Elem().Set(v.Elem())
		maskInPlace(clone.Elem())
		v.Set(clone)
	case reflect.Slice:
		v.Set(maskedSlice(v))
	case reflect.Map:
		if attributes, ok := v.Interface().(map[string]string); ok {
			v.Set(reflect.ValueOf(maskedAttributes(attributes)))
		}
	}
}

func maskedSlice(v reflect.Value) reflect.Value {
	if words, ok := v.Interface().([]string); ok {
		return reflect.ValueOf(MaskWords(words))
	}
	clone := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
	reflect.Copy(clone, v)
	for i := range clone.Len() {
		maskInPlace(clone.Index(i))
	}
	return clone
}

func maskedAttributes(attributes map[string]string) map[string]string {
	shown := maps.Clone(attributes)
	for name, value := range attributes {
		shown[name] = MaskWords([]string{"--" + name, value})[1]
	}
	return shown
}

func maskedCells(row map[string]string) map[string]string {
	shown := maps.Clone(row)
	for column, cell := range row {
		if cell != "" && IsName(column) {
			cell = Masked
		}
		shown[column] = Mask(cell)
	}
	return shown
}
