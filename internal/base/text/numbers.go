package text

import (
	"fmt"
	"math"
	"strconv"
)

// Number writes n with commas.
func Number[N ~int | ~int64 | ~uint32](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Figure writes a measure with three digits, or all before the point.
func Figure(x float64) string {
	if x >= 99.95 {
		return Number(int64(x + 0.5))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Percent writes a share of 1.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// PercentOfWhole writes a part of a whole. It rounds down, so that 100% means all.
func PercentOfWhole(part, whole float64) string {
	if whole <= 0 {
		return Percent(0)
	}
	return fmt.Sprintf("%.0f%%", math.Floor(100*min(max(part/whole, 0), 1)+1e-9))
}

// Hours writes core-hours and the like. It keeps a little from looking like none.
func Hours(hours float64) string {
	switch {
	case hours == 0:
		return "0"
	case hours < 0.0001:
		return "<0.0001"
	case hours < 1:
		return fmt.Sprintf("%.2g", hours)
	}
	return fmt.Sprintf("%.1f", hours)
}

// Count writes "1 task" or "2 tasks".
func Count[N ~int | ~int64 | ~uint32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Rate writes a rate for a second, a minute or an hour, whichever reads best.
func Rate(perSecond float64) string {
	switch {
	case perSecond >= 10:
		return Number(int64(perSecond)) + "/s"
	case perSecond >= 1:
		return fmt.Sprintf("%.1f/s", perSecond)
	case perSecond >= 1.0/60:
		return fmt.Sprintf("%.1f/min", perSecond*60)
	}
	return fmt.Sprintf("%.1f/h", perSecond*3600)
}
