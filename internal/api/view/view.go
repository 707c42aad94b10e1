// Package view has jobs, tasks, nodes and the rest as users see them: the results of the Go client, and the JSON of
// the commands. Their fields and methods are public, so none may be renamed or removed.
package view

import (
	"math"
	"slices"
	"time"
)

// All converts a list. The result is never nil, which JSON would show as null.
func All[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

func notNil(list []string) []string { return append([]string{}, list...) }

// AreCounts reports whether numbers fit in a request.
func AreCounts(numbers ...int) bool {
	return !slices.ContainsFunc(numbers, func(n int) bool { return n < 0 || n > math.MaxInt32 })
}

func idOrNil(id uint32) *int {
	if id == 0 {
		return nil
	}
	return new(int(id))
}

func instant(nanoseconds int64) *time.Time {
	if nanoseconds == 0 {
		return nil
	}
	return new(time.Unix(0, nanoseconds).UTC().Truncate(time.Microsecond))
}

func encodeInstant(t *time.Time) int64 {
	if t == nil {
		return 0
	}
	return t.UnixNano()
}
