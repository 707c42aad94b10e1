package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/history/simulate"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	overBound      = "makespan over bound"
	simulatedNodes = 16
)

// schedule simulates each load, with another seed in each round.
func (b *bench) schedule() error {
	for _, g := range generators {
		var seed uint64
		simulated := contender{"muster", func() (figures, error) {
			seed++
			return g.draw(rand.New(rand.NewPCG(seed, 0)), b.scaled(simulatedNodes)).simulate()
		}}
		if err := b.compare(g.name+", simulated", nil, simulated); err != nil {
			return err
		}
	}
	return nil
}

func (l load) simulate() (figures, error) {
	var jobs []simulate.Submission
	for _, job := range l.jobs {
		var entries []any
		var durations []time.Duration
		for position, s := range job.steps {
			entries = append(entries, s.entry(position))
			durations = append(durations, s.durations...)
		}
		input := jobinput.Input{File: "job", Table: map[string]any{"command": []any{program}, "task": entries}}
		spec, err := input.Job()
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, simulate.Submission{At: job.at, Spec: spec, Durations: durations})
	}
	starts, err := simulate.Starts(l.nodes, jobs)
	if err != nil {
		return nil, err
	}
	runs, longestWait := l.runsOf(starts)
	var makespan, lastStart time.Duration
	for _, r := range runs {
		makespan = max(makespan, r.end)
		lastStart = max(lastStart, r.start)
	}
	var cpuSecondsWhileWaiting float64
	for _, r := range runs {
		cpuSecondsWhileWaiting += float64(r.cpus) * (min(r.end, lastStart) - r.start).Seconds()
	}
	cpus, gpus := l.capacity()
	result := figures{
		overBound:                makespan.Seconds() / l.lowerBound(),
		"makespan, h":            makespan.Hours(),
		"longest wait, min":      longestWait.Minutes(),
		"% busy while any waits": 100 * cpuSecondsWhileWaiting / cpus / lastStart.Seconds(),
	}
	if gpus > 0 {
		_, gpuSeconds := workOf(l.jobs)
		result["idle GPU-hours"] = gpus*makespan.Hours() - gpuSeconds/3600
		result["GPU-hours"] = gpus * makespan.Hours()
	}
	return result, nil
}

// A run is one task's.
type run struct {
	start, end time.Duration
	cpus       int
}

// runsOf also returns the longest that a step has waited for its first task to start, once it could.
func (l load) runsOf(starts [][]time.Duration) (runs []run, longestWait time.Duration) {
	for i, job := range l.jobs {
		left := starts[i]
		ends := make([]time.Duration, len(job.steps))
		for position, s := range job.steps {
			own := left[:len(s.durations)]
			left = left[len(own):]
			ready := job.at
			for _, earlier := range s.after {
				ready = max(ready, ends[earlier])
			}
			longestWait = max(longestWait, slices.Min(own)-ready)
			for task, start := range own {
				runs = append(runs, run{start, start + s.durations[task], s.cpus * max(1, s.ranks)})
				ends[position] = max(ends[position], start+s.durations[task])
			}
		}
	}
	return runs, longestWait
}

func (l load) capacity() (cpus, gpus float64) {
	var total resource.Amount
	for _, node := range l.nodes {
		total = total.Plus(1, node)
	}
	return float64(total.MilliCPUs) / 1000, float64(total.MilliGPUs) / 1000
}

func workOf(jobs []loadJob) (cpuSeconds, gpuSeconds float64) {
	for _, job := range jobs {
		for _, s := range job.steps {
			for _, duration := range s.durations {
				seconds := duration.Seconds() * float64(max(1, s.ranks))
				cpuSeconds += seconds * float64(s.cpus)
				gpuSeconds += seconds * float64(s.gpus)
			}
		}
	}
	return cpuSeconds, gpuSeconds
}

// lowerBound, in seconds, is what no scheduler can beat: the work over the capacity, and each job's longest chain.
func (l load) lowerBound() float64 {
	cpus, gpus := l.capacity()
	cpuSeconds, gpuSeconds := workOf(l.jobs)
	bound := max(cpuSeconds/cpus, gpuSeconds/max(1, gpus))
	for _, job := range l.jobs {
		ends := make([]time.Duration, len(job.steps))
		for i, s := range job.steps {
			for _, earlier := range s.after {
				ends[i] = max(ends[i], ends[earlier])
			}
			ends[i] += slices.Max(s.durations)
		}
		bound = max(bound, (job.at + slices.Max(ends)).Seconds())
	}
	return bound
}

// scheduleForReal runs loads on one node, with tasks that sleep. Time is shrunk until the lower bound is 20 seconds.
func (b *bench) scheduleForReal() error {
	nap, err := b.compile("nap", "-static")
	if err != nil {
		return err
	}
	log := filepath.Join(b.scratch, "naps")
	for _, g := range generators {
		if !g.isRunForReal {
			continue
		}
		l := g.draw(rand.New(rand.NewPCG(1, 0)), 1)
		bound := 20 * b.scale
		jobs, tasks := l.asNaps(bound/l.lowerBound(), nap, log)
		measured := func(err error) (figures, error) {
			if err != nil {
				return nil, err
			}
			naps, err := takeNaps(log, tasks)
			return figures{overBound: naps.seconds / bound}, err
		}
		muster := func(name string, jobs ...[]batch) contender {
			run := func(d *deployment) (figures, error) { return measured(d.runBatches(jobs)) }
			flags := []string{"--here", "--cpus", strconv.Itoa(cpusPerNode)}
			return contender{name, func() (figures, error) { return b.withServer(flags, run) }}
		}
		peer := contender{hyperQueueName(), func() (figures, error) {
			_, err := b.runOnHyperQueue(cpusPerNode, slices.Concat(jobs...)...)
			return measured(err)
		}}
		title := fmt.Sprintf("%s, for real: %d tasks on a node of %d CPUs", g.name, tasks, cpusPerNode)
		// HyperQueue's package gets all tasks as one job, and so does muster. Several jobs also pay for their fair shares.
		contenders := []contender{muster("muster", slices.Concat(jobs...)), peer}
		if len(jobs) > 1 {
			contenders = append(contenders, muster("muster, as jobs", jobs...))
		}
		if err := b.compare(title, []string{overBound}, contenders...); err != nil {
			return err
		}
	}
	return nil
}

// asNaps returns each job's batches, and the number of tasks.
func (l load) asNaps(shrink float64, nap, log string) (jobs [][]batch, tasks int) {
	for _, job := range l.jobs {
		var batches []batch
		for _, s := range job.steps {
			naps := batch{Count: len(s.durations), CPUs: s.cpus, Command: []string{nap, "{}", strconv.Itoa(s.cpus), log}}
			for _, duration := range s.durations {
				naps.Values = append(naps.Values, fmt.Sprintf("%.0f", milliseconds(duration)*shrink))
			}
			batches = append(batches, naps)
			tasks += naps.Count
		}
		jobs = append(jobs, batches)
	}
	return jobs, tasks
}

// runBatches submits a job for each list, and waits for all.
func (d *deployment) runBatches(jobs [][]batch) error {
	ctx := context.Background()
	c, err := client.Open(d.dir)
	if err != nil {
		return err
	}
	defer c.Close()
	for _, batches := range jobs {
		var job client.JobSpec
		for i, b := range batches {
			job.Tasks = append(job.Tasks, client.TaskSpec{
				Name:    fmt.Sprint("t", i),
				Command: b.Command,
				Each:    &client.Items{Values: b.Values},
				Needs:   client.Resources{CPUs: float64(b.CPUs)},
			})
		}
		if _, err := c.Submit(ctx, job); err != nil {
			return err
		}
	}
	for i := range jobs {
		if _, err := c.Wait(ctx, fmt.Sprint(i+1)); err != nil {
			return err
		}
	}
	return nil
}
