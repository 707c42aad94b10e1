// Package units reads and writes times, sizes and fractions as users type them.
package units

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

const (
	day         = 24 * time.Hour
	longestTime = 10 * 365 * day
)

var (
	// clockTime has an empty group for the days, so that clockSeconds reads it like dayTime.
	clockTime   = lazy.Regexp(`^()(\d+):([0-5]?\d):([0-5]?\d)$`)
	dayTime     = lazy.Regexp(`^(\d+)-(\d+)(?::([0-5]?\d)(?::([0-5]?\d))?)?$`)
	twoPartTime = lazy.Regexp(`^(\d+):(\d+)$`)
	bareNumber  = lazy.Regexp(`^\d+(\.\d+)?$`)
	unitTime    = lazy.Regexp(`^(?:(\d+(?:\.\d+)?)d)?((?:\d+(?:\.\d+)?(?:h|ms|m|s))*)$`)
)

// ParseTime reads 90m, 1h30m, 2d, 36:00:00, 1-00:00:00 or 2-12. Batch systems disagree about what a bare number
// and 10:30 mean, so those are refused.
func ParseTime(s string) (time.Duration, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	var seconds float64
	switch {
	case s == "0":
	case bareNumber().MatchString(s):
		return 0, fmt.Errorf("the time %q is ambiguous: write %ss, %sm or %sh", s, s, s, s)
	case twoPartTime().MatchString(s):
		parts := twoPartTime().FindStringSubmatch(s)
		return 0, fmt.Errorf("the time %q is ambiguous: write %sh%sm or %sm%ss", s, parts[1], parts[2], parts[1], parts[2])
	case clockTime().MatchString(s):
		seconds = clockSeconds(clockTime().FindStringSubmatch(s))
	case dayTime().MatchString(s):
		seconds = clockSeconds(dayTime().FindStringSubmatch(s))
	case s != "" && unitTime().MatchString(s):
		parts := unitTime().FindStringSubmatch(s)
		rest, err := time.ParseDuration("0s" + parts[2])
		if err != nil {
			rest = longestTime + day // The pattern has matched, so it is an overflow.
		}
		seconds = number(parts[1])*day.Seconds() + rest.Seconds()
	default:
		return 0, fmt.Errorf("%q is not a time: write it like 90m, 1h30m, 36:00:00 or 1-00:00:00", s)
	}
	if seconds > longestTime.Seconds() {
		return 0, fmt.Errorf("the time %q is more than ten years", s)
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond), nil
}

func clockSeconds(match []string) float64 {
	days, hours, minutes, seconds := number(match[1]), number(match[2]), number(match[3]), number(match[4])
	return ((days*24+hours)*60+minutes)*60 + seconds
}

// number reads digits that a pattern has matched; a missing part is 0 and an overflow is infinite.
func number(digits string) float64 {
	value, _ := strconv.ParseFloat(digits, 64)
	return value
}

// FormatTime writes d for people, in a form that ParseTime reads.
func FormatTime(d time.Duration) string {
	switch {
	case d <= 0:
		return "0s"
	case d < time.Second:
		return max(d.Round(time.Millisecond), time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	d = d.Round(time.Second)
	var out strings.Builder
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if d >= unit {
			fmt.Fprintf(&out, "%d%c", d/unit, "dhms"[i])
			d %= unit
		}
	}
	return out.String()
}

// RoundTime keeps the two largest units of a time.
func RoundTime(d time.Duration) time.Duration {
	switch {
	case d >= day:
		return d.Round(time.Hour)
	case d >= time.Hour:
		return d.Round(time.Minute)
	}
	return d
}
