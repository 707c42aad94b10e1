package monitor

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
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

func newClientRow(c *pb.Client) clientRow {
	row := clientRow{
		Script:    c.Origin.GetScript(),
		Host:      c.Origin.GetHost(),
		PID:       int(c.Origin.GetPid()),
		Connected: c.Connected,
		Since:     new(time.Unix(0, c.Since)),
		Jobs:      len(c.Jobs),
		Counts:    view.CountsOf(cmp.Or(c.Tasks, &pb.TaskCounts{})),
		Actors:    map[string]int{},
	}
	for _, class := range c.Actors {
		row.Actors[class]++
	}
	for _, job := range c.Jobs[max(0, len(c.Jobs)-mostJobLinks):] {
		row.Newest = append(row.Newest, int(job))
	}
	return row
}

func (m *monitor) clients(p *page) (any, error) {
	clients, err := m.feed.Clients()
	if err != nil {
		return nil, err
	}
	var rows []clientRow
	for _, c := range clients {
		rows = append(rows, newClientRow(c))
	}
	filter := p.readFilter("client", `connected && running > 0`)
	return paginate(p, matching(p, filter, rows, listedAd[clientRow])), nil
}
