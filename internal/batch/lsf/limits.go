package lsf

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
)

const (
	// requestVariable has the job's request, merged with its queue's.
	requestVariable = "LSB_EFFECTIVE_RSRCREQ"
	askTimeout      = 30 * time.Second
)

var (
	// timeLeft is hours and minutes. L marks a limit, and E a mere estimate.
	timeLeft = lazy.Regexp(`^(\d+):(\d+) L`)
	// runLimit is minutes, and may be followed by the host whose speed they are scaled to.
	runLimit = lazy.Regexp(`^([\d.]+)(?:/|$)`)
	runTime  = lazy.Regexp(`^(\d+) second`)
)

// ends is zero if the job has no limit, or if LSF does not say.
func (a allocation) ends(ctx context.Context) time.Time {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	asked := time.Now()
	rows, _ := describe(ctx, []string{"runtimelimit", "run_time", "time_left"}, a.id)
	if len(rows) != 1 {
		return time.Time{}
	}
	exact, hasExact := exactlyLeft(rows[0][0], rows[0][1])
	rough, hasRough := roughlyLeft(rows[0][2])
	// A site may scale limits by the speed of a host, which only the rough time shows.
	isScaled := hasRough && (exact-rough).Abs() > time.Minute
	switch {
	case hasExact && !isScaled:
		return asked.Add(exact)
	case hasRough:
		return asked.Add(rough)
	}
	return time.Time{}
}

func exactlyLeft(limitField, usedField string) (_ time.Duration, isKnown bool) {
	minutes := runLimit().FindStringSubmatch(limitField)
	seconds := runTime().FindStringSubmatch(usedField)
	if minutes == nil || seconds == nil {
		return 0, false
	}
	limit := duration(minutes[1] + "m")
	return limit - duration(seconds[1]+"s"), limit > 0
}

func roughlyLeft(field string) (_ time.Duration, isKnown bool) {
	clock := timeLeft().FindStringSubmatch(field)
	if clock == nil {
		return 0, false
	}
	return duration(clock[1] + "h" + clock[2] + "m"), true
}

// duration is 0 for one that is too long.
func duration(written string) time.Duration {
	parsed, _ := time.ParseDuration(written)
	return parsed
}

// A reservation is an amount of memory for each task, for each host, or for the job. It is zero if there is none.
type reservation struct {
	mib int64
	per string
}

func (r reservation) on(host string, hosts hostList) int64 {
	switch r.per {
	case "task":
		return r.mib * hosts.slots[host]
	case "job":
		return r.mib / int64(len(hosts.names))
	}
	return r.mib
}

var (
	memoryRequest = lazy.Regexp(`rusage\[(?:[^]]*?[:, ])?mem=([\d.]+)(?:([KMGT])B?)?(?:/(task|host|job))?`)
	unitSetting   = lazy.Regexp(`(?m)^\s*LSF_UNIT_FOR_LIMITS\s*=\s*"?([KMGT])`)
	perTask       = lazy.Regexp(`(?m)^\s*RESOURCE_RESERVE_PER_(TASK|SLOT)\s*=\s*[Yy]`)
)

// reservedMemory reads the job's rusage[mem=...]. What that leaves out, the site's settings decide.
func reservedMemory(ctx context.Context) reservation {
	match := memoryRequest().FindStringSubmatch(os.Getenv(requestVariable))
	if match == nil {
		return reservation{}
	}
	amount, unit, per := match[1], match[2], match[3]
	mib, _ := units.ParseSize(amount + cmp.Or(unit, siteUnit()))
	if per == "" && reservesPerTask(ctx) {
		per = "task"
	}
	return reservation{mib, per}
}

func siteUnit() string {
	settings, _ := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("LSF_ENVDIR"), "/etc"), "lsf.conf"))
	unit := "M"
	for _, match := range unitSetting().FindAllSubmatch(settings, -1) {
		unit = string(match[1])
	}
	return unit
}

func reservesPerTask(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	settings, _ := batch.Run(ctx, os.Environ(), "", program("bparams"), "-a")
	return perTask().MatchString(settings)
}
