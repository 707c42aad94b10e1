package monitor

import (
	"github.com/muster-hpc/muster/internal/api/view"
)

type poolsPage struct {
	Pools  []view.Pool
	Pilots []view.Pilot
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
