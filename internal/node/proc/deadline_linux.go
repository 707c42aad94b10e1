package proc

import "time"

// Throughout the package, a zero time stands for no deadline.

func isDue(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

func earliest(a, b time.Time) time.Time {
	if a.IsZero() {
		return b
	}
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// pollTimeout returns the milliseconds until a deadline, rounded up, or -1 for no deadline.
func pollTimeout(deadline time.Time) int {
	if deadline.IsZero() {
		return -1
	}
	wait := max(0, min(time.Until(deadline), time.Hour))
	return int((wait + time.Millisecond - 1) / time.Millisecond)
}
