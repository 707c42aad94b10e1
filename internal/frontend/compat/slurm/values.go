package slurm

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/batchscript"
)

// This file has Slurm's ways to write times, sizes and signals.

const day = 24 * time.Hour

var limitPattern = lazy.Regexp(`^(?:(\d{1,5})-)?(\d{1,7})(?::(\d{1,7}))?(?::(\d{1,8}))?$`)

// parseLimit returns 0 for none. It reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
func parseLimit(option, s string) (time.Duration, error) {
	if s == "" || s == "-1" || strings.EqualFold(s, "infinite") || strings.EqualFold(s, "unlimited") {
		return 0, nil
	}
	parts := limitPattern().FindStringSubmatch(strings.TrimSpace(s))
	if parts == nil {
		return 0, fmt.Errorf("--%s=%s must be minutes, or written like 1:30:00 or 2-00:00:00", option, s)
	}
	units := []time.Duration{day, time.Hour, time.Minute, time.Second}
	if parts[1] == "" && parts[4] == "" {
		units = []time.Duration{0, time.Minute, time.Second, 0}
	}
	var seconds int64
	for i, unit := range units {
		count, _ := strconv.ParseInt(parts[i+1], 10, 64)
		seconds += count * int64(unit/time.Second)
	}
	const longest = 100 * 365 * day
	return time.Duration(min(seconds, int64(longest/time.Second))) * time.Second, nil
}

// clock writes [D-]HH:MM:SS.
func clock(d time.Duration) string {
	seconds := int64(d / time.Second)
	written := fmt.Sprintf("%02d:%02d:%02d", seconds/3600%24, seconds/60%60, seconds%60)
	if d >= day {
		return fmt.Sprint(int64(d/day), "-", written)
	}
	return written
}

// shortClock is squeue's, which leaves out zeros in front.
func shortClock(d time.Duration) string {
	if d >= day {
		return clock(d)
	}
	return strings.TrimPrefix(strings.TrimPrefix(clock(d), "00:"), "0")
}

func formatLimit(limit time.Duration, format func(time.Duration) string) string {
	if limit == 0 {
		return "UNLIMITED"
	}
	return format(limit)
}

// instant writes unknown in the place of 0.
func instant(nanoseconds int64, unknown string) string {
	if nanoseconds == 0 {
		return unknown
	}
	return time.Unix(0, nanoseconds).Format(batchscript.TimeLayout)
}

var (
	relativePattern = lazy.Regexp(`^now(?:([+-]\d{1,9})([a-z]*))?$`)
	relativeUnits   = map[string]time.Duration{
		"": time.Second, "second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day,
	}
	instantLayouts = []string{
		"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02T15", "2006-01-02-15:04", "2006-01-02 15:04:05", "2006-01-02",
		"01/02/06-15:04:05", "01/02/06-15:04", "01/02/06", "01.02.06", "010206",
	}
)

func midnight(now time.Time) time.Time {
	return time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
}

func parseInstant(option, s string, now time.Time) (time.Time, error) {
	if s == "today" || s == "midnight" {
		return midnight(now), nil
	}
	if parts := relativePattern().FindStringSubmatch(strings.ToLower(s)); parts != nil {
		count, _ := strconv.Atoi(parts[1])
		if unit, isKnown := relativeUnits[strings.TrimSuffix(parts[2], "s")]; isKnown {
			return now.Add(time.Duration(count) * unit), nil
		}
	}
	// A time with no date is today's, and a date with no year is this year's.
	for _, written := range []string{s, now.Format("2006-01-02T") + s, s + now.Format("/06"), s + now.Format("06")} {
		for _, layout := range instantLayouts {
			if parsed, err := time.ParseInLocation(layout, written, now.Location()); err == nil {
				return parsed, nil
			}
		}
	}
	return now, fmt.Errorf("--%s=%s must be written like 2026-01-31T14:00, 14:00 or now-2hours", option, s)
}

var sizePattern = lazy.Regexp(`(?i)^(\d{1,12})(?:([KMGT])(?:i?B)?)?$`)

// parseMiB rounds up.
func parseMiB(option, s string) (int64, error) {
	parts := sizePattern().FindStringSubmatch(strings.TrimSpace(s))
	if parts == nil {
		return 0, fmt.Errorf("--%s=%s must be a whole number of megabytes, or end in K, M, G or T", option, s)
	}
	count, _ := strconv.ParseInt(parts[1], 10, 64)
	switch strings.ToUpper(parts[2]) {
	case "K":
		return (count + 1023) >> 10, nil
	case "G":
		return count << 10, nil
	case "T":
		return count << 20, nil
	}
	return count, nil
}

func formatMiB(mib int64) string {
	if mib > 0 && mib%1024 == 0 {
		return fmt.Sprint(mib/1024, "G")
	}
	return fmt.Sprint(mib, "M")
}

// parseSignal takes a name or Linux's number. Go keeps SIGURG to itself, so srun could not pass that on.
func parseSignal(s string) (int32, error) {
	name := strings.TrimPrefix(strings.ToUpper(s), "SIG")
	if number, err := strconv.ParseUint(s, 10, 8); err == nil {
		name = spec.SignalName(int32(number))
	}
	warning, err := spec.ParseWarning(name)
	if err != nil || name == "URG" || strings.Contains(name, "@") {
		return 0, fmt.Errorf("--signal=%s: choose from HUP, INT, QUIT, USR1, USR2, ALRM, TERM, CONT and XCPU", s)
	}
	return warning.Signal, nil
}
