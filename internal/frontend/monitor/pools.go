package monitor

import (
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
)

type poolsPage struct {
	Pools  []view.Pool
	Pilots []view.Pilot
}

// mostFailureLines is more than the server keeps of a pilot's log.
const mostFailureLines = 40

// A failure is why a pilot or a node has ended, and the lines that it wrote before.
type failure struct{ Cause, Lines string }

// Failure takes a reason apart.
func (*page) Failure(reason string) failure {
	cause, lines, _ := strings.Cut(reason, "\n")
	return failure{cause, lastLines(lines, mostFailureLines)}
}

func (m *monitor) pools(p *page) (any, error) {
	pools, err := m.feed.Pools()
	if err != nil {
		return nil, err
	}
	pilots, err := m.feed.Pilots()
	if err != nil {
		return nil, err
	}
	filter := p.readFilter("pilot", `pool == "gpu" && connected < nodes`, "running", "queued", "failed", "ended")
	return poolsPage{Pools: pools, Pilots: newestFirst(p, filter, pilots)}, nil
}
