package monitor

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// sparkReadings is how many readings the small curves in a row have.
	sparkReadings = 36
	// minHeatNodes is how many live nodes it takes for the heat map to appear.
	minHeatNodes = 4
)

// A worker is a node with its readings, or the server's host, which has no Node.
type worker struct {
	*pb.Worker
}

// Last is the newest reading, or nil.
func (w worker) Last() *pb.Gauges {
	if len(w.Readings) == 0 {
		return nil
	}
	return w.Readings[len(w.Readings)-1]
}

func hasGPU(g *pb.Gauges) bool { return g.GpuMemoryMib > 0 }

// measures give a reading as a fraction of what the host has.
var measures = map[string]func(*pb.Gauges) float64{
	"cpu":    func(g *pb.Gauges) float64 { return float64(g.CpuBusy) },
	"memory": func(g *pb.Gauges) float64 { return fraction(float64(g.MemoryUsedMib), float64(g.MemoryMib)) },
	"gpu":    func(g *pb.Gauges) float64 { return float64(g.GpuBusy) },
	"load":   func(g *pb.Gauges) float64 { return fraction(float64(g.Load), float64(g.Cpus)) },
}

// Spark gives the points of a sparkline's polygon, with the newest reading at the right edge. Its box is 100 high, and
// its base lies just below that, out of sight.
func (w worker) Spark(measure string) string {
	readings := w.Readings[max(0, len(w.Readings)-sparkReadings):]
	first := sparkReadings - len(readings)
	points := fmt.Appendf(nil, "%d,101", first)
	for i, g := range readings {
		// This avoids fmt, as a page has thousands of points.
		points = append(points, ' ')
		points = strconv.AppendInt(points, int64(first+i), 10)
		points = append(points, ',')
		points = strconv.AppendInt(points, int64(100-95*measures[measure](g)), 10)
	}
	return fmt.Sprintf("%s %d,101", points, sparkReadings-1)
}

// Condition is the node's state, unless it has lost touch with a server that is up.
func (w worker) Condition(serverUp bool) string {
	shouldBeConnected := serverUp && w.Node.State != "gone"
	if shouldBeConnected && !w.Node.Connected {
		return "silent"
	}
	return w.Node.State
}

// heatCell is a node's number, name, level and condition, as static/heat.js takes them.
func (w worker) heatCell(measure string, serverUp bool) []any {
	return []any{w.Node.Id, w.Node.Offer.Name, w.heatLevel(measure), w.Condition(serverUp)}
}

// heatLevel is a percentage, or -1 if it is not known. With no measure it is that of the CPUs which tasks have booked.
func (w worker) heatLevel(measure string) int {
	read := measures[measure]
	if read == nil {
		booked := float64(w.Node.Used.GetMilliCpus())
		offered := float64(w.Node.Offer.Resources.GetMilliCpus())
		return int(100 * fraction(booked, offered))
	}
	reading := w.Last()
	if reading == nil {
		return -1
	}
	if measure == "gpu" && !hasGPU(reading) {
		return -1
	}
	return int(100 * read(reading))
}

var (
	nodeChoices = []choice{{Label: "Live", value: "live"}, {Label: "Gone too", value: "all"}}
	heatChoices = []choice{
		{Label: "Booked"},
		{Label: "CPU", value: "cpu"},
		{Label: "Memory", value: "memory"},
		{Label: "GPU", value: "gpu"},
		{Label: "Load", value: "load"},
	}
)

type workersPage struct {
	Server                   worker
	Rows                     []worker
	Heat                     [][]any
	NodeChoices, HeatChoices []choice
	// Live is how many of the matching nodes are not gone.
	Live    int
	HasGPUs bool
}

func (m *monitor) workers(p *page) (any, error) {
	filter := p.readFilter("node", `pool == "gpu" && used_cpus < cpus`, "busy", "idle", "draining", "drained")
	byDefault := "live"
	if !p.Running && p.Nodes == 0 {
		// A finished workspace has only nodes that are gone.
		byDefault = "all"
	}
	which := cmp.Or(p.query("nodes"), byDefault)
	list, err := m.feed.Workers(1, which == "all")
	if err != nil {
		return nil, err
	}
	measure := p.query("heat")
	data := workersPage{
		Server:      worker{&pb.Worker{Readings: list.Server}},
		NodeChoices: p.choices("nodes", which, nodeChoices),
		HeatChoices: p.choices("heat", measure, heatChoices),
	}
	matches := matching(p, filter, list.Workers, func(w *pb.Worker) classad.Ad { return filter.Node(w.Node) })
	for _, w := range matches {
		if w.Node.Offer.Resources.GetMilliGpus() > 0 {
			data.HasGPUs = true
		}
		if w.Node.State != "gone" {
			data.Live++
			data.Heat = append(data.Heat, worker{w}.heatCell(measure, p.Running))
		}
	}
	if data.Live < minHeatNodes {
		data.Heat = nil
	}
	data.Rows, err = m.withSparkReadings(paginate(p, matches))
	return data, err
}

// withSparkReadings asks again for just the nodes that have a row, since only they need more than one reading.
func (m *monitor) withSparkReadings(shown []*pb.Worker) (rows []worker, _ error) {
	if len(shown) == 0 {
		return nil, nil
	}
	var numbers []uint32
	for _, w := range shown {
		numbers = append(numbers, w.Node.Id)
	}
	list, err := m.feed.Workers(sparkReadings, false, numbers...)
	if err != nil {
		return nil, err
	}
	for _, w := range list.Workers {
		rows = append(rows, worker{w})
	}
	return rows, nil
}

type workerPage struct {
	worker
	Charts []chart
	Tasks  []view.Task
}

// worker is the page of a node, by its number, or of the "server".
func (m *monitor) worker(p *page) (any, error) {
	name := p.request.PathValue("number")
	// What is not a number reads as 0, which no node has.
	number, _ := strconv.ParseUint(name, 10, 32)
	list, err := m.feed.Workers(gauge.Kept, false, uint32(number))
	if err != nil {
		return nil, err
	}
	var data workerPage
	switch {
	case name == "server":
		data.Worker = &pb.Worker{Readings: list.Server}
		p.Title = strings.TrimSpace("The server's host " + p.Host)
	case len(list.Workers) == 0:
		return nil, errNoPage
	default:
		data.Worker = list.Workers[0]
		p.Title = data.Node.Offer.Name
	}
	for _, task := range data.Worker.Tasks {
		data.Tasks = append(data.Tasks, secret.MaskFields(view.TaskOf(task)))
	}
	data.Charts = gaugeCharts(data.Readings)
	return data, nil
}
