package core

import (
	"math"
	"time"
)

// times sums up how long some tasks took to succeed. Its methods take nil, which knows nothing.
type times struct {
	count float64
	// mean is in nanoseconds, and squares is the sum of the squared differences from it.
	mean, squares float64
}

// with returns t, or a new one for nil.
func (t *times) with(duration int64) *times {
	if t == nil {
		t = &times{}
	}
	t.count++
	difference := float64(duration) - t.mean
	t.mean += difference / t.count
	t.squares += difference * (float64(duration) - t.mean)
	return t
}

func (t *times) typical() time.Duration {
	if t == nil {
		return 0
	}
	return max(1, time.Duration(t.mean))
}

// longest is a time that few will exceed. It has a margin that shrinks as the evidence grows.
func (t *times) longest() time.Duration {
	if t == nil {
		return 0
	}
	deviation := math.Sqrt(t.squares / t.count)
	return max(1, time.Duration(t.mean+2*deviation+t.mean/(4*t.count)))
}
