package monitor

import (
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
)

// mostJobLinks bounds the jobs that a client's row names.
const mostJobLinks = 6

// clientRow's JSON names are what its filter sees.
type clientRow struct {
	Script    string     `json:"script"`
	Host      string     `json:"host"`
	PID       int        `json:"pid"`
	Connected bool       `json:"connected"`
	Since     *time.Time `json:"since"`
	Jobs      int        `json:"jobs"`
	view.Counts
	Newest []int `json:"newest_jobs"`
	// Actors counts them by class.
	Actors map[string]int `json:"-"`
}

func (m *monitor) clients(p *page) (any, error) {
	clients, err := m.feed.Clients()
	var list []clientRow
	for _, c := range clients {
		n := c.Tasks
		row := clientRow{
			Script: c.Origin.GetScript(), Host: c.Origin.GetHost(), PID: int(c.Origin.GetPid()), Connected: c.Connected,
			Since: new(time.Unix(0, c.Since)), Jobs: len(c.Jobs), Counts: view.Counts{
				Waiting: n.GetWaiting(), Running: n.GetRunning(), Succeeded: n.GetSucceeded(), Failed: n.GetFailed(), Cancelled: n.GetCancelled(),
			},
		}
		row.Tasks = row.Waiting + row.Running + row.Succeeded + row.Failed + row.Cancelled
		row.Actors = map[string]int{}
		for _, class := range c.Actors {
			row.Actors[class]++
		}
		for _, job := range c.Jobs[max(0, len(c.Jobs)-mostJobLinks):] {
			row.Newest = append(row.Newest, int(job))
		}
		list = append(list, row)
	}
	return rows(p, matching(p, p.readFilter("client", `connected && running > 0`), list, listedAd[clientRow])), err
}

type poolsPage struct {
	Pools  []view.Pool
	Pilots []view.Pilot
}

func (m *monitor) pools(p *page) (any, error) {
	pools, errPools := m.feed.Pools()
	pilots, errPilots := m.feed.Pilots()
	filter := p.readFilter("pilot", `pool == "gpu" && connected < nodes`, "running", "queued", "failed", "ended")
	return poolsPage{pools, newestFirst(p, filter, pilots)}, errors.Join(errPools, errPilots)
}

func (m *monitor) clusters(p *page) (any, error) {
	clusters, err := m.feed.Clusters()
	return newestFirst(p, p.readFilter("cluster", `workers < wanted`, "ready", "failed"), clusters), err
}
