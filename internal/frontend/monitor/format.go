package monitor

import (
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/terminal"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

var templateFunctions = template.FuncMap{
	// Numbers. share is a percentage that a width can take.
	"number":  func(n any) string { return formatNumber(asFloat(n)) },
	"count":   func(n any, noun string) string { return text.Count(int64(asFloat(n)), noun) },
	"milli":   func(n int64) string { return formatNumber(units.FromMilli(n)) },
	"size":    func(mib any) string { return formatSize(asFloat(mib)) },
	"share":   func(part, whole any) float64 { return math.Round(1000*fraction(asFloat(part), asFloat(whole))) / 10 },
	"percent": func(part, whole any) string { return text.PercentOfWhole(asFloat(part), asFloat(whole)) },
	"rate":    text.Rate,

	// wholePercent is for a share that the commands give in hundredths.
	"wholePercent": func(share any) string { return text.Percent(gauge.Rounded(float32(asFloat(share)))) },

	// Times.
	"duration": formatDuration,
	"seconds":  func(s float64) string { return formatDuration(time.Duration(s * float64(time.Second))) },
	"age":      func(t time.Time) string { return formatDuration(time.Since(t).Round(time.Second)) },
	"instant":  func(nanoseconds int64) *time.Time { return new(time.Unix(0, nanoseconds)) },

	// Text.
	"capital":        capital,
	"shorten":        func(s string, limit int) string { return text.Shorten(text.Valid(s), limit) },
	"command":        func(words []string) string { return text.Shorten(text.Valid(text.ShellJoin(words...)), 2000) },
	"excerpt":        func(output string) string { return lastLines(output, 12) },
	"lastLine":       func(output string) string { return lastLines(output, 1) },
	"caveat":         view.Caveat,
	"musterCommand":  musterCommand,
	"browserCanOpen": browserCanOpen,

	// list passes several values to a template, and json passes a value to a script.
	"list": func(items ...any) []any { return items },
	"json": func(value any) (string, error) {
		data, err := json.Marshal(value)
		return string(data), err
	},
}

func asFloat(number any) float64 {
	switch n := number.(type) {
	case int:
		return float64(n)
	case int64:
		return float64(n)
	case uint32:
		return float64(n)
	case *int64:
		return float64(*n)
	case float32:
		return float64(n)
	case *float64:
		return *n
	}
	return number.(float64)
}

func formatNumber(x float64) string {
	if x >= 100 || x == math.Trunc(x) {
		return text.Number(int64(math.Round(x)))
	}
	return fmt.Sprint(rounded(x))
}

// rounded keeps only the digits that a chart can show.
func rounded(x float64) float64 {
	if x >= 1 {
		return math.Round(x*100) / 100
	}
	return math.Round(x*1e4) / 1e4
}

func formatSize(mib float64) string {
	if mib < 1024 {
		return formatNumber(math.Ceil(mib)) + " MiB"
	}
	return formatNumber(math.Round(mib/102.4)/10) + " GiB"
}

// fraction is from 0 to 1.
func fraction(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(part/whole, 0), 1)
}

var timeUnit = lazy.Regexp(`([dhm])(\d)`)

// formatDuration has the two largest units, with a space between.
func formatDuration(d time.Duration) string {
	return timeUnit().ReplaceAllString(units.FormatTime(units.RoundTime(d)), "$1 $2")
}

func capital(s string) string {
	if s == "" {
		return s
	}
	return strings.ToUpper(s[:1]) + s[1:]
}

// lastLines returns the end of some output, as a terminal would leave it.
func lastLines(output string, count int) string {
	return text.Shorten(strings.Join(terminal.LastLines(output, count), "\n"), 4000)
}

// browserCanOpen is false of a cluster's pages that have TLS, since those ask for a certificate.
func browserCanOpen(address string) bool { return strings.HasPrefix(address, "http://") }

// musterCommand is what to type to run those words on a workspace.
func musterCommand(dir, words string) string {
	return strings.Trim(workspace.Dir(dir).Command(words), "`")
}
