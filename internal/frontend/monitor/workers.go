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

// A row's small curves have sparkReadings each. The heat map appears with leastHeatNodes.
const sparkReadings, leastHeatNodes = 36, 4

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

// measures give a reading as a fraction of what the host has.
var measures = map[string]func(*pb.Gauges) float64{
	"cpu":    func(g *pb.Gauges) float64 { return float64(g.CpuBusy) },
	"memory": func(g *pb.Gauges) float64 { return fraction(float64(g.MemoryUsedMib), float64(g.MemoryMib)) },
	"gpu":    func(g *pb.Gauges) float64 { return float64(g.GpuBusy) },
	"load":   func(g *pb.Gauges) float64 { return fraction(float64(g.Load), float64(g.Cpus)) },
}

// Spark gives the points of a small curve, with the newest at the right edge.
func (w worker) Spark(measure string) string {
	readings := w.Readings[max(0, len(w.Readings)-sparkReadings):]
	first := sparkReadings - len(readings)
	points := fmt.Appendf(nil, "%d,101", first)
	for i, g := range readings {
		points = append(strconv.AppendInt(append(points, ' '), int64(first+i), 10), ',')
		points = strconv.AppendInt(points, int64(100-95*measures[measure](g)), 10)
	}
	return fmt.Sprintf("%s %d,101", points, sparkReadings-1)
}

// Condition is the node's state, unless it has lost touch.
func (w worker) Condition() string {
	if w.Node.State != "gone" && !w.Node.Connected {
		return "silent"
	}
	return w.Node.State
}

// heatCell is a node's number, name, percentage (or -1), and condition.
func (w worker) heatCell(measure string, serverUp bool) []any {
	level, condition := -1.0, w.Node.State
	if read := measures[measure]; read == nil {
		level = 100 * fraction(float64(w.Node.Used.GetMilliCpus()), float64(w.Node.Offer.Resources.GetMilliCpus()))
	} else if g := w.Last(); g != nil && (measure != "gpu" || g.GpuMemoryMib > 0) {
		level = 100 * read(g)
	}
	if serverUp {
		condition = w.Condition()
	}
	return []any{w.Node.Id, w.Node.Offer.Name, int(level), condition}
}

type workersPage struct {
	Server          worker
	Rows            []worker
	Heat            [][]any
	Measures, Which []choice
	// Live is how many of the matching nodes are not gone.
	Live    int
	HasGPUs bool
}

func (m *monitor) workers(p *page) (any, error) {
	filter := p.readFilter("node", `pool == "gpu" && used_cpus < cpus`, "busy", "idle", "draining", "drained")
	// A finished workspace has no others.
	which := cmp.Or(p.Query("nodes"), map[bool]string{true: "all", false: "live"}[!p.Running && p.Nodes == 0])
	list, err := m.feed.Workers(1, which == "all")
	if err != nil {
		return nil, err
	}
	measure := p.Query("heat")
	w := workersPage{
		Server: worker{&pb.Worker{Readings: list.Server}}, Which: p.choices("nodes", which, "Live", "live", "Gone too", "all"),
		Measures: p.choices("heat", measure, "Booked", "", "CPU", "cpu", "Memory", "memory", "GPU", "gpu", "Load", "load"),
	}
	all := matching(p, filter, list.Workers, func(w *pb.Worker) classad.Ad { return filter.Node(w.Node) })
	for _, each := range all {
		if w.HasGPUs = w.HasGPUs || each.Node.Offer.Resources.GetMilliGpus() > 0; each.Node.State != "gone" {
			w.Live, w.Heat = w.Live+1, append(w.Heat, worker{each}.heatCell(measure, p.Running))
		}
	}
	if w.Live < leastHeatNodes {
		w.Heat = nil
	}
	var numbers []uint32
	for _, each := range rows(p, all) {
		numbers = append(numbers, each.Node.Id)
	}
	if numbers != nil {
		list, err = m.feed.Workers(sparkReadings, false, numbers...)
		for _, each := range list.GetWorkers() {
			w.Rows = append(w.Rows, worker{each})
		}
	}
	return w, err
}

type workerPage struct {
	worker
	Charts []chart
	Tasks  []view.Task
}

func (m *monitor) worker(p *page) (any, error) {
	name := p.request.PathValue("number")
	number, _ := strconv.ParseUint(name, 10, 32)
	list, err := m.feed.Workers(gauge.Kept, false, uint32(number))
	var w workerPage
	switch {
	case err != nil:
		return nil, err
	case name == "server":
		w.Worker, p.Title = &pb.Worker{Readings: list.Server}, strings.TrimSpace("The server's host "+p.Host)
	case len(list.Workers) == 0:
		return nil, errNoPage
	default:
		w.Worker, p.Title = list.Workers[0], list.Workers[0].Node.Offer.Name
	}
	for _, task := range w.Worker.Tasks {
		w.Tasks = append(w.Tasks, secret.MaskFields(view.TaskOf(task)))
	}
	if last := w.Last(); last != nil {
		w.Charts = gaugeCharts(w.Readings, last)
	}
	return w, nil
}

func gaugeCharts(readings []*pb.Gauges, last *pb.Gauges) []chart {
	of := func(title, unit string, top float64, read func(*pb.Gauges) float64) chart {
		c := chart{Title: title, Unit: unit, Top: top, End: milliseconds(last.Time), Lines: []line{{Name: title, Colour: "running"}}}
		for _, g := range readings {
			c.Times, c.Lines[0].Values = append(c.Times, milliseconds(g.Time)), append(c.Lines[0].Values, rounded(read(g)))
		}
		c.Start = min(c.Times[0], c.End-time.Minute.Milliseconds())
		return c
	}
	gib := func(mib uint32) float64 { return float64(mib) / 1024 }
	charts := []chart{
		of("CPU", "%", 100, func(g *pb.Gauges) float64 { return 100 * float64(g.CpuBusy) }),
		of("Memory", " GiB", gib(last.MemoryMib), func(g *pb.Gauges) float64 { return gib(g.MemoryUsedMib) }),
		of("Load", "", float64(last.Cpus), func(g *pb.Gauges) float64 { return float64(g.Load) }),
		of("GPU", "%", 100, func(g *pb.Gauges) float64 { return 100 * float64(g.GpuBusy) }),
		of("GPU memory", " GiB", gib(last.GpuMemoryMib), func(g *pb.Gauges) float64 { return gib(g.GpuMemoryUsedMib) }),
	}
	if !slices.ContainsFunc(readings, func(g *pb.Gauges) bool { return g.GpuMemoryMib > 0 }) {
		return charts[:3]
	}
	return charts
}
