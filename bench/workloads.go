package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// A load is some nodes and the jobs that they get, in the order of their submission.
type load struct {
	nodes []resource.Amount
	jobs  []loadJob
}

type loadJob struct {
	at    time.Duration
	steps []step
}

// A step is an entry of a job file. The scheduler is not told its tasks' durations.
type step struct {
	// cpus and gpus are each task's, or in a gang each member's.
	cpus, gpus, ranks int
	durations         []time.Duration
	// limit is its --time, or 0.
	limit time.Duration
	// after has the positions of earlier steps.
	after []int
}

const cpusPerNode = 32

func nodesOf(count, gpus int) []resource.Amount {
	node := resource.Amount{MilliCPUs: cpusPerNode * 1000, MilliGPUs: int64(gpus) * 1000, MemoryMiB: 128 << 10}
	return slices.Repeat([]resource.Amount{node}, count)
}

// A generator draws a load for about so many nodes.
type generator struct {
	name string
	draw func(random *rand.Rand, nodes int) load
	// isRunForReal is set for those that also run beside HyperQueue, on one node.
	isRunForReal bool
}

var generators = []generator{
	{name: "mixed sizes", draw: mixedSizes, isRunForReal: true},
	{name: "GPUs with CPU work", draw: gpusWithCPUWork},
	{name: "gangs among short tasks", draw: gangsAmongShortTasks},
	{name: "long tails", draw: longTails, isRunForReal: true},
	{name: "a graph", draw: layersOfUnlikeTasks},
	{name: "Lublin and Feitelson's model, as a job file", draw: asOneJob(lublinFeitelson)},
	{name: "Lublin and Feitelson's model, as a job for each task", draw: lublinFeitelson},
}

// logNormal draws durations whose logarithms have a deviation of sigma.
func logNormal(random *rand.Rand, count int, median time.Duration, sigma float64) []time.Duration {
	durations := make([]time.Duration, max(1, count))
	for i := range durations {
		durations[i] = time.Duration(float64(median) * math.Exp(sigma*random.NormFloat64()))
	}
	return durations
}

func jobOf(only step) loadJob { return loadJob{steps: []step{only}} }

// mixedSizes has an array of each size, with the same work in each.
func mixedSizes(random *rand.Rand, nodes int) load {
	l := load{nodes: nodesOf(nodes, 0)}
	for _, cpus := range []int{1, 2, 3, 4, 6, 8, 12, 16, 32} {
		durations := logNormal(random, 6*nodes*cpusPerNode/cpus, 5*time.Minute, 0.4)
		l.jobs = append(l.jobs, jobOf(step{cpus: cpus, durations: durations}))
	}
	random.Shuffle(len(l.jobs), func(i, j int) { l.jobs[i], l.jobs[j] = l.jobs[j], l.jobs[i] })
	return l
}

// gpusWithCPUWork submits the CPU work first. It needs the GPU nodes' spare CPUs to end with the GPU work.
func gpusWithCPUWork(random *rand.Rand, nodes int) load {
	const gpusPerNode = 4
	gpuNodes := max(1, nodes/4)
	return load{
		nodes: append(nodesOf(gpuNodes, gpusPerNode), nodesOf(nodes-gpuNodes, 0)...),
		jobs: []loadJob{
			jobOf(step{cpus: 1, durations: logNormal(random, 120*nodes*cpusPerNode, 2*time.Minute, 0.4)}),
			jobOf(step{cpus: 4, durations: logNormal(random, 8*nodes*cpusPerNode, 5*time.Minute, 0.4)}),
			jobOf(step{cpus: 4, gpus: 1, durations: logNormal(random, 32*gpuNodes*gpusPerNode, 10*time.Minute, 0.2)}),
			jobOf(step{cpus: 8, gpus: 2, durations: logNormal(random, 8*gpuNodes*gpusPerNode, 10*time.Minute, 0.2)}),
		},
	}
}

// gangsAmongShortTasks has a sweep, and every ten minutes a gang for up to half of the nodes.
func gangsAmongShortTasks(random *rand.Rand, nodes int) load {
	sweep := step{cpus: 1, durations: logNormal(random, 300*nodes*cpusPerNode, 30*time.Second, 0.4)}
	l := load{nodes: nodesOf(nodes, 0), jobs: []loadJob{jobOf(sweep)}}
	for i := range 16 {
		ranks := cpusPerNode * (1 + random.IntN(max(1, nodes/2)))
		gang := step{cpus: 1, ranks: ranks, durations: logNormal(random, 1, 10*time.Minute, 0.4)}
		l.jobs = append(l.jobs, loadJob{at: time.Duration(i+1) * 10 * time.Minute, steps: []step{gang}})
	}
	return l
}

// longTails is one job file whose arrays take longer from first to last. In each, one task in a hundred takes over five
// times the median.
func longTails(random *rand.Rand, nodes int) load {
	var job loadJob
	cpus := nodes * cpusPerNode
	for _, array := range []struct {
		count  int
		median time.Duration
	}{{60 * cpus, 20 * time.Second}, {20 * cpus, 2 * time.Minute}, {4 * cpus, 10 * time.Minute}} {
		job.steps = append(job.steps, step{cpus: 1, durations: logNormal(random, array.count, array.median, 0.7)})
	}
	return load{nodes: nodesOf(nodes, 0), jobs: []loadJob{job}}
}

// layersOfUnlikeTasks is a graph in which each task follows up to three of the layer before. Its --time is up to twice
// what it takes, in whole minutes.
func layersOfUnlikeTasks(random *rand.Rand, nodes int) load {
	const layers = 20
	width := nodes * cpusPerNode
	var job loadJob
	for i := range layers * width {
		task := step{cpus: 1 << random.IntN(3), durations: logNormal(random, 1, 3*time.Minute, 0.6)}
		task.limit = generousLimit(random, task.durations[0])
		for parents := 1 + random.IntN(3); i >= width && parents > 0; parents-- {
			if earlier := (i/width-1)*width + random.IntN(width); !slices.Contains(task.after, earlier) {
				task.after = append(task.after, earlier)
			}
		}
		job.steps = append(job.steps, task)
	}
	return load{nodes: nodesOf(nodes, 0), jobs: []loadJob{job}}
}

func generousLimit(random *rand.Rand, duration time.Duration) time.Duration {
	return time.Duration(float64(duration)*(1+random.Float64())).Truncate(time.Minute) + time.Minute
}

// lublinFeitelson draws sizes and durations from the model that Lublin and Feitelson fitted to three supercomputers'
// logs ("The workload on parallel supercomputers", 2003), for all types of job and 128 CPUs. The jobs are all there at
// once.
func lublinFeitelson(random *rand.Rand, nodes int) load {
	l := load{nodes: nodesOf(128/cpusPerNode, 0)}
	for range 125 * nodes {
		size := lublinSize(random)
		duration := lublinDuration(random, size)
		task := step{cpus: size, durations: []time.Duration{duration}, limit: generousLimit(random, duration)}
		if size > cpusPerNode {
			task.cpus, task.ranks = 1, size
		}
		l.jobs = append(l.jobs, jobOf(task))
	}
	return l
}

func asOneJob(draw func(*rand.Rand, int) load) func(*rand.Rand, int) load {
	return func(random *rand.Rand, nodes int) load {
		l := draw(random, nodes)
		var all loadJob
		for _, job := range l.jobs {
			all.steps = append(all.steps, job.steps...)
		}
		return load{l.nodes, []loadJob{all}}
	}
}

func lublinSize(random *rand.Rand) int {
	const (
		serialChance, powerOfTwoChance = 0.244, 0.576
		// The size's logarithm is even between low and middle, or else between middle and high.
		low, middle, high, lowerChance = 0.8, 4.5, 7.0, 0.86
	)
	kind := random.Float64()
	if kind < serialChance {
		return 1
	}
	exponent := middle + random.Float64()*(high-middle)
	if random.Float64() < lowerChance {
		exponent = low + random.Float64()*(middle-low)
	}
	if kind < serialChance+powerOfTwoChance {
		exponent = math.Round(exponent)
	}
	return int(math.Round(math.Exp2(exponent)))
}

// lublinDuration has a logarithm from one of two gamma distributions. Large jobs are likelier to be of the long kind.
func lublinDuration(random *rand.Rand, size int) time.Duration {
	const longest = 12
	for {
		logarithm := gamma(random, 312, 0.03)
		if random.Float64() < 0.78-0.0054*float64(size) {
			logarithm = gamma(random, 4.2, 0.94)
		}
		if logarithm <= longest {
			return time.Duration(math.Exp(logarithm) * float64(time.Second))
		}
	}
}

// gamma is Marsaglia and Tsang's method, for a shape of at least 1.
func gamma(random *rand.Rand, shape, scale float64) float64 {
	d := shape - 1.0/3
	for {
		x := random.NormFloat64()
		v := math.Pow(1+x/math.Sqrt(9*d), 3)
		if v > 0 && math.Log(random.Float64()) < x*x/2+d-d*v+d*math.Log(v) {
			return d * v * scale
		}
	}
}

// entry is the step in a job file.
func (s step) entry(position int) map[string]any {
	entry := map[string]any{"name": fmt.Sprint("s", position), "cpus": s.cpus, "gpus": s.gpus}
	if len(s.durations) > 1 {
		entry["array"] = fmt.Sprint("1-", len(s.durations))
	}
	if s.ranks > 0 {
		entry["ranks"] = s.ranks
	}
	if s.limit > 0 {
		entry["time"] = fmt.Sprint(int(s.limit.Seconds()), "s")
	}
	var after []any
	for _, earlier := range s.after {
		after = append(after, fmt.Sprint("s", earlier))
	}
	if after != nil {
		entry["after"] = after
	}
	return entry
}
