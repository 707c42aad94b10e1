package monitor

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const mebibyte = 1 << 20

func metricsHandler(f *feed.Feed) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{f})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct{ feed *feed.Feed }

// Describe sends nothing, since which metrics there are depends on the workspace.
func (collector) Describe(chan<- *prometheus.Desc) {}

// A gaugeSink takes metrics. All are gauges: a retry lowers even the count of failed tasks.
type gaugeSink chan<- prometheus.Metric

// family declares a metric with those labels, and returns the function that adds a value to it.
func (s gaugeSink) family(name, help string, labels ...string) func(value float64, labelValues ...string) {
	description := prometheus.NewDesc("muster_"+name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		s <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labelValues...)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	if err := c.collect(out); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
}

func (c collector) collect(sink gaugeSink) error {
	state, err := c.feed.State()
	if err != nil {
		return err
	}
	list, err := c.feed.Workers(1, false)
	if err != nil {
		return err
	}
	pools, err := c.feed.Pools()
	if err != nil {
		return err
	}
	sink.addState(state)
	sink.addNodes(list.Workers)
	failing := sink.family("pool_failing", "1 if the pool's latest pilot has failed.", "pool")
	for _, pool := range pools {
		failing(oneIf(pool.Error != ""), pool.Name)
	}
	return nil
}

func (s gaugeSink) addState(state feed.State) {
	add := func(name, help string, value float64) { s.family(name, help)(value) }
	add("up", "1 if the server answers. Otherwise the rest is as it last stood.", oneIf(state.Running))
	add("jobs", "Jobs in the workspace.", float64(state.Jobs))
	add("cpus", "CPUs that the nodes offer.", state.CPUs)
	add("cpus_used", "CPUs that running tasks have booked.", state.CPUsUsed)
	add("gpus", "GPUs that the nodes offer.", state.GPUs)
	add("gpus_used", "GPUs that running tasks have booked.", state.GPUsUsed)

	tasks := s.family("tasks", "Tasks in each state.", "state")
	tasks(float64(state.Tasks.Waiting), "waiting")
	tasks(float64(state.Tasks.Running), "running")
	tasks(float64(state.Tasks.Succeeded), "succeeded")
	tasks(float64(state.Tasks.Failed), "failed")
	tasks(float64(state.Tasks.Cancelled), "cancelled")

	pilots := s.family("pilots", "Pilots in each state.", "state")
	pilots(float64(state.PilotsQueued), "queued")
	pilots(float64(state.PilotsRunning), "running")
}

func (s gaugeSink) addNodes(workers []*pb.Worker) {
	perNode := func(name, help string) func(float64, ...string) { return s.family(name, help, "node", "pool") }
	var (
		cpus          = perNode("node_cpus", "CPUs that the node offers.")
		cpusUsed      = perNode("node_cpus_used", "CPUs that its running tasks have booked.")
		ends          = perNode("node_end_timestamp_seconds", "When its pilot ends.")
		cpuBusy       = perNode("node_cpu_busy_ratio", "How busy its host's CPUs are.")
		load          = perNode("node_load1", "Its host's load over a minute.")
		memory        = perNode("node_memory_bytes", "Its host's memory.")
		memoryUsed    = perNode("node_memory_used_bytes", "Its host's memory in use.")
		gpuBusy       = perNode("node_gpu_busy_ratio", "How busy its GPUs are.")
		gpuMemoryUsed = perNode("node_gpu_memory_used_bytes", "Its GPUs' memory in use.")
	)
	states := map[string]float64{"idle": 0, "busy": 0, "ending": 0, "draining": 0, "drained": 0}
	for _, w := range workers {
		labels := []string{w.Node.Offer.Name, w.Node.Pool}
		states[w.Node.State]++
		cpus(units.FromMilli(w.Node.Offer.Resources.GetMilliCpus()), labels...)
		cpusUsed(units.FromMilli(w.Node.Used.GetMilliCpus()), labels...)
		if w.Node.Ends != 0 {
			ends(float64(w.Node.Ends/1e9), labels...)
		}
		reading := worker{w}.Last()
		if reading == nil {
			continue
		}
		cpuBusy(rounded(float64(reading.CpuBusy)), labels...)
		load(rounded(float64(reading.Load)), labels...)
		memory(float64(reading.MemoryMib)*mebibyte, labels...)
		memoryUsed(float64(reading.MemoryUsedMib)*mebibyte, labels...)
		if hasGPU(reading) {
			gpuBusy(rounded(float64(reading.GpuBusy)), labels...)
			gpuMemoryUsed(float64(reading.GpuMemoryUsedMib)*mebibyte, labels...)
		}
	}
	nodes := s.family("nodes", "Nodes in each state.", "state")
	for state, count := range states {
		nodes(count, state)
	}
}
