package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const usualLead = time.Minute

// DefaultLead is how long before the end of a node with so long a life its tasks get SIGTERM.
func DefaultLead(life time.Duration) time.Duration { return min(usualLead, life/2) }

// warningSignals have Linux's numbers, whatever system the client is on.
var warningSignals = map[string]int32{
	"HUP": 1, "INT": 2, "QUIT": 3, "USR1": 10, "USR2": 12, "ALRM": 14, "TERM": 15, "CONT": 18, "URG": 23, "XCPU": 24,
}

// SignalName is the name by which ParseWarning knows a signal.
func SignalName(signal int32) string {
	for name, number := range warningSignals {
		if number == signal {
			return name
		}
	}
	return ""
}

// ParseWarning reads SIGNAL or SIGNAL@TIME.
func ParseWarning(s string) (*pb.Warning, error) {
	name, before, timed := strings.Cut(s, "@")
	signal, ok := warningSignals[strings.TrimPrefix(strings.ToUpper(name), "SIG")]
	if !ok {
		known := slices.Sorted(maps.Keys(warningSignals))
		return nil, fmt.Errorf("%q must be written like USR1@5m, with one of %s", s, strings.Join(known, " "))
	}
	if !timed {
		return &pb.Warning{Signal: signal, Lead: int64(usualLead)}, nil
	}
	lead, err := units.ParseTime(before)
	if err != nil {
		return nil, err
	}
	if lead == 0 {
		return nil, fmt.Errorf("%q leaves the task no time", s)
	}
	return &pb.Warning{Signal: signal, Lead: int64(lead)}, nil
}
