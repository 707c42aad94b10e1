package monitor

import (
	"errors"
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

// Describe is silent, as the metrics follow the workspace.
func (collector) Describe(chan<- *prometheus.Desc) {}

// A gaugeSink takes metrics. All are gauges: a retry lowers even the count of failed tasks.
type gaugeSink chan<- prometheus.Metric

// family returns what adds a value with those labels.
func (s gaugeSink) family(name, help string, labels ...string) func(value float64, labelValues ...string) {
	description := prometheus.NewDesc("muster_"+name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		s <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labelValues...)
	}
}

func flag(set bool) float64 { return map[bool]float64{true: 1}[set] }

func (c collector) Collect(out chan<- prometheus.Metric) {
	state, errState := c.feed.State()
	list, errWorkers := c.feed.Workers(1, false)
	pools, errPools := c.feed.Pools()
	if err := errors.Join(errState, errWorkers, errPools); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	s, n := gaugeSink(out), state.Tasks
	s.family("up", "1 if the server answers. Otherwise the rest is as it last stood.")(flag(state.Running))
	s.family("jobs", "Jobs in the workspace.")(float64(state.Jobs))
	s.family("cpus", "CPUs that the nodes offer.")(state.CPUs)
	s.family("cpus_used", "CPUs that running tasks have booked.")(state.CPUsUsed)
	tasks := s.family("tasks", "Tasks in each state.", "state")
	for name, count := range map[string]int64{
		"waiting": n.Waiting, "running": n.Running, "succeeded": n.Succeeded, "failed": n.Failed, "cancelled": n.Cancelled,
	} {
		tasks(float64(count), name)
	}
	pilots := s.family("pilots", "Pilots in each state.", "state")
	pilots(float64(state.PilotsQueued), "queued")
	pilots(float64(state.PilotsRunning), "running")
	failing := s.family("pool_failing", "1 if the pool's latest pilot has failed.", "pool")
	for _, pool := range pools {
		failing(flag(pool.Error != ""), pool.Name)
	}
	s.addNodes(list.Workers)
}

func (s gaugeSink) addNodes(workers []*pb.Worker) {
	of := func(name, help string) func(float64, ...string) { return s.family("node_"+name, help, "node", "pool") }
	cpus, used := of("cpus", "CPUs that the node offers."), of("cpus_used", "CPUs that its running tasks have booked.")
	ends := of("end_timestamp_seconds", "When its pilot ends.")
	busy, load := of("cpu_busy_ratio", "How busy its host's CPUs are."), of("load1", "Its host's load over a minute.")
	memory, memoryUsed := of("memory_bytes", "Its host's memory."), of("memory_used_bytes", "Its host's memory in use.")
	gpuBusy, gpuMemoryUsed := of("gpu_busy_ratio", "How busy its GPUs are."), of("gpu_memory_used_bytes", "Its GPUs' memory in use.")
	states := map[string]float64{"idle": 0, "busy": 0, "draining": 0, "drained": 0}
	for _, w := range workers {
		labels := []string{w.Node.Offer.Name, w.Node.Pool}
		states[w.Node.State]++
		cpus(units.FromMilli(w.Node.Offer.Resources.GetMilliCpus()), labels...)
		if used(units.FromMilli(w.Node.Used.GetMilliCpus()), labels...); w.Node.Ends != 0 {
			ends(float64(w.Node.Ends/1e9), labels...)
		}
		for _, g := range w.Readings {
			busy(rounded(float64(g.CpuBusy)), labels...)
			load(rounded(float64(g.Load)), labels...)
			memory(float64(g.MemoryMib)*mebibyte, labels...)
			if memoryUsed(float64(g.MemoryUsedMib)*mebibyte, labels...); g.GpuMemoryMib > 0 {
				gpuBusy(rounded(float64(g.GpuBusy)), labels...)
				gpuMemoryUsed(float64(g.GpuMemoryUsedMib)*mebibyte, labels...)
			}
		}
	}
	nodes := s.family("nodes", "Nodes in each state.", "state")
	for state, count := range states {
		nodes(count, state)
	}
}
