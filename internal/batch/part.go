package batch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// partVariable tells an agent its part, so that a thousand nodes do not each ask the batch system.
const partVariable = "MUSTER_PART"

// Around returns a command that runs words with the part as their GivenPart.
func (p Part) Around(words []string) []string {
	var ends int64
	if !p.Ends.IsZero() {
		ends = p.Ends.Unix()
	}
	value := fmt.Sprintf("%s %d %d %d %s", p.Name, ends, p.Grant.MilliCPUs, p.Grant.MemoryMiB, p.Grant.By)
	// env would take a program with = in its path for a variable.
	return slices.Concat([]string{"/usr/bin/env", partVariable + "=" + value, "/bin/sh", "-c", `exec "$@"`, "sh"}, words)
}

// GivenPart returns what Around has passed on.
func GivenPart() (p Part, given bool) {
	fields := strings.SplitN(os.Getenv(partVariable), " ", 5)
	var ends int64
	if _, err := fmt.Sscan(os.Getenv(partVariable), &p.Name, &ends, &p.Grant.MilliCPUs, &p.Grant.MemoryMiB); err != nil || len(fields) < 5 {
		return Part{}, false
	}
	if p.Grant.By = fields[4]; ends != 0 {
		p.Ends = time.Unix(ends, 0)
	}
	return p, true
}

// OwnPart finds this host among the parts.
func OwnPart(parts []Part) (Part, bool) {
	if i := slices.IndexFunc(parts, func(p Part) bool { return IsThisHost(p.Name) }); i >= 0 {
		return parts[i], true
	}
	return Part{}, false
}

// IsThisHost accepts a name with or without its domain.
func IsThisHost(name string) bool {
	own, _ := os.Hostname()
	return name == "localhost" || SameHost(name, own)
}

// SameHost compares names of which one may lack its domain.
func SameHost(a, b string) bool {
	return a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(b, a+".")
}

// Directly runs words on this host.
func Directly(words []string) Launcher {
	return Launcher{Words: words, Env: os.Environ(), Direct: true}
}
