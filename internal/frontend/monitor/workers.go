package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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

// Last is the newest reading. It is nil if there is none, or if the node has fallen silent since.
func (w worker) Last() *pb.Gauges {
	if len(w.Readings) == 0 || w.Node.GetSilence() > 0 {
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
	if shouldBeConnected && (!w.Node.Connected || w.Node.Silence > 0) {
		return "silent"
	}
	return w.Node.State
}

// Silence is how long the node has not been heard, or 0 if that is as usual.
func (w worker) Silence() time.Duration { return time.Duration(w.Node.Silence) }

// Alone is for the node's own buttons.
func (w worker) Alone() nodeSet { return nodeSet{w.Node} }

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
	nodeStates  = []string{"busy", "idle", "ending", "draining", "drained"}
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
	Rows, GoneRows           []worker
	Heat                     [][]any
	NodeChoices, HeatChoices []choice
	// Live are the matching nodes that are not gone, and Gone counts the others.
	Live    nodeSet
	Gone    int
	HasGPUs bool
}

func (m *monitor) workers(p *page) (any, error) {
	filter := p.readFilter("node", `pool == "gpu" && used_cpus < cpus`, nodeStates...)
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
	var live, gone []*pb.Worker
	for _, w := range matches {
		if w.Node.State == "gone" {
			gone = append(gone, w)
			continue
		}
		if w.Node.Offer.Resources.GetMilliGpus() > 0 {
			data.HasGPUs = true
		}
		live = append(live, w)
		data.Live = append(data.Live, w.Node)
		data.Heat = append(data.Heat, worker{w}.heatCell(measure, p.Running))
	}
	if len(live) < minHeatNodes {
		data.Heat = nil
	}
	// Gone nodes follow the live ones, newest first.
	data.Gone = len(gone)
	slices.Reverse(gone)
	from, to := p.rowsAmong(len(matches))
	for _, w := range gone[max(0, from-len(live)):max(0, to-len(live))] {
		data.GoneRows = append(data.GoneRows, worker{w})
	}
	data.Rows, err = m.withSparkReadings(live[min(from, len(live)):min(to, len(live))])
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
	if name == "server" {
		// No node has the number 0.
		list, err := m.feed.Workers(gauge.Kept, false, 0)
		p.Title = strings.TrimSpace("The server's host " + p.Host)
		readings := list.GetServer()
		return workerPage{worker: worker{&pb.Worker{Readings: readings}}, Charts: gaugeCharts(readings)}, err
	}
	// What is not a number reads as 0.
	number, _ := strconv.ParseUint(name, 10, 32)
	found, err := m.feed.Worker(uint32(number))
	if found == nil {
		return nil, cmp.Or(err, errNoPage)
	}
	data := workerPage{worker: worker{found}}
	p.Title = data.Node.Offer.Name
	for _, task := range data.Worker.Tasks {
		data.Tasks = append(data.Tasks, secret.MaskFields(view.TaskOf(task)))
	}
	data.Charts = gaugeCharts(data.Readings)
	return data, nil
}
