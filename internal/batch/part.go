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

// Wrap returns a command that runs words with the part as their GivenPart.
func (p Part) Wrap(words []string) []string {
	var ends int64
	if !p.Ends.IsZero() {
		ends = p.Ends.Unix()
	}
	grant := p.Grant
	value := fmt.Sprintf("%s %d %d %d %d %s", p.Name, ends, grant.MilliCPUs, grant.MemoryMiB, grant.GPUs, grant.By)
	// env would take a program with = in its path for a variable.
	return slices.Concat([]string{"/usr/bin/env", partVariable + "=" + value, "/bin/sh", "-c", `exec "$@"`, "sh"}, words)
}

// GivenPart returns what Wrap has passed on.
func GivenPart() (p Part, given bool) {
	value := os.Getenv(partVariable)
	var ends int64
	if _, err := fmt.Sscan(value, &p.Name, &ends, &p.Grant.MilliCPUs, &p.Grant.MemoryMiB, &p.Grant.GPUs); err != nil {
		return Part{}, false
	}
	// The last field may hold spaces.
	fields := strings.SplitN(value, " ", 6)
	if len(fields) < 6 {
		return Part{}, false
	}
	p.Grant.By = fields[5]
	if ends != 0 {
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
