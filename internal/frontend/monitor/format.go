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
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

var formats = template.FuncMap{
	"number": func(n any) string { return amount(asFloat(n)) },
	"count":  func(n any, noun string) string { return text.Count(int64(asFloat(n)), noun) },
	"milli":  func(n int64) string { return amount(units.FromMilli(n)) },
	"size":   func(mib any) string { return size(asFloat(mib)) },
	// share is a percentage that a width can take.
	"share":   func(part, whole any) float64 { return math.Round(1000*fraction(asFloat(part), asFloat(whole))) / 10 },
	"percent": func(part, whole any) string { return percent(fraction(asFloat(part), asFloat(whole))) },
	"seconds": func(s float64) string { return span(time.Duration(s * float64(time.Second))) },
	"span":    span, "rate": text.Rate, "capital": capital, "plain": plain, "openAddress": openAddress, "musterCommand": musterCommand,
	"instant":  func(nanoseconds int64) *time.Time { return new(time.Unix(0, nanoseconds)) },
	"age":      func(t time.Time) string { return span(time.Since(t).Round(time.Second)) },
	"command":  func(words []string) string { return text.Shorten(text.Valid(text.ShellJoin(words...)), 2000) },
	"shorten":  func(s string, limit int) string { return text.Shorten(text.Valid(s), limit) },
	"up":       func(dir string) string { return musterCommand(dir, "up") },
	"list":     func(items ...any) []any { return items },
	"next":     func(i int) int { return i + 1 },
	"lastLine": func(output string) string { return feed.Plain(strings.Join(text.LastLines(output, 1), "")) },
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
	case float32:
		return float64(n)
	case *float64:
		return *n
	}
	return number.(float64)
}

func amount(x float64) string {
	if x >= 100 || x == math.Trunc(x) {
		return text.Number(int64(math.Round(x)))
	}
	return fmt.Sprint(rounded(x))
}

// rounded keeps what a chart can show.
func rounded(x float64) float64 {
	if x >= 1 {
		return math.Round(x*100) / 100
	}
	return math.Round(x*1e4) / 1e4
}

func size(mib float64) string {
	if mib < 1024 {
		return amount(math.Ceil(mib)) + " MiB"
	}
	return amount(math.Round(mib/102.4)/10) + " GiB"
}

func fraction(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(part/whole, 0), 1)
}

// percent rounds down, so that 100% means all.
func percent(fraction float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*fraction+1e-9)) }

var timeUnit = lazy.Regexp(`([dhm])(\d)`)

// span has the two largest units.
func span(d time.Duration) string {
	switch {
	case d >= 24*time.Hour:
		d = d.Round(time.Hour)
	case d >= time.Hour:
		d = d.Round(time.Minute)
	}
	return timeUnit().ReplaceAllString(units.FormatTime(d), "$1 $2")
}

func capital(s string) string {
	if s == "" {
		return s
	}
	return strings.ToUpper(s[:1]) + s[1:]
}

// plain is the last lines of some output, as a terminal would leave them.
func plain(output string) string {
	lines := text.LastLines(output, 12)
	for i, line := range lines {
		lines[i] = feed.Plain(line)
	}
	return strings.Join(lines, "\n")
}

// openAddress is true of a cluster's pages that a browser can open by itself. Those with TLS ask for a certificate.
func openAddress(s string) bool { return strings.HasPrefix(s, "http://") }

func musterCommand(dir, words string) string {
	return strings.Trim(workspace.Dir(dir).Command(words), "`")
}

// Took is the time between two instants, where the second may not have come.
func (p *page) Took(from, to *time.Time) string {
	switch {
	case from == nil:
		return "–"
	case to == nil:
		return span(p.Now.Sub(*from).Truncate(time.Second))
	}
	return span(to.Sub(*from))
}

// Until is the time left to an instant.
func (p *page) Until(t *time.Time) string { return span(t.Sub(p.Now).Truncate(time.Second)) }

// Left is how long a job's other tasks would take at its mean rate so far, or at the present one if it runs alone. It may be "".
func (p *page) Left(job view.Job) string {
	done, left := job.Succeeded+job.Failed, job.Waiting+job.Running
	if !p.Running || done == 0 || job.State != view.Running || job.Started == nil {
		return ""
	}
	if rate, _ := p.Outlook(); rate > 0 && job.Running == p.Tasks.Running {
		return span(time.Duration(min(float64(left)/rate+1, 1e9)) * time.Second)
	}
	return span(time.Duration(min(p.Now.Sub(*job.Started).Seconds()*float64(left)/float64(done)+1, 1e9)) * time.Second)
}
