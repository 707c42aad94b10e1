package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/muster-hpc/muster/client"
)

const serverTime = "server CPU ms"

// compareWithTenth compares the cost of some work with that of a tenth of it.
func (b *bench) compareWithTenth(title string, size int, work func(d *deployment, size int) (figures, error)) error {
	ofSize := func(size int) contender {
		return b.onNewServer(fmt.Sprint(size), func(d *deployment) (figures, error) { return work(d, size) })
	}
	return b.compare(title, []string{elapsed, serverTime}, ofSize(size), ofSize(max(1, size/10)))
}

// timeWork measures work in which so many tasks must succeed.
func (d *deployment) timeWork(tasks int, work func() error) (figures, error) {
	result, err := d.whileProbing(func() (figures, error) {
		began := time.Now()
		cpuBefore := cpuSeconds(d.serverPID)
		if err := work(); err != nil {
			return nil, err
		}
		return figures{
			elapsed:    milliseconds(time.Since(began)),
			serverTime: (cpuSeconds(d.serverPID) - cpuBefore) * 1000,
		}, nil
	})
	if err != nil {
		return nil, err
	}
	return result, d.checkSuccesses(tasks)
}

// graph times the whole `muster run -f`, with the reading of the file.
func (b *bench) graph() error {
	const width = 1000
	title := fmt.Sprintf("a graph in layers of %d, each task after two of the layer before, on hollow agents", width)
	return b.compareWithTenth(title, b.scaled(1_000_000), func(d *deployment, tasks int) (figures, error) {
		file := layeredGraph(tasks, width)
		if err := d.addHollowAgents(fewAgents); err != nil {
			return nil, err
		}
		return d.timeWork(tasks, func() error {
			_, err := d.runFile(file)
			return err
		})
	})
}

// layeredGraph returns a job file in which each task follows one from each half of the layer before.
func layeredGraph(tasks, width int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var file strings.Builder
	for i := range tasks {
		fmt.Fprintf(&file, "[[task]]\nname = 't%d'\ncommand = ['work', '%[1]d']\n", i)
		if i < width {
			continue
		}
		layerBefore := i/width*width - width
		first := layerBefore + random.IntN(width/2)
		second := layerBefore + width/2 + random.IntN(width/2)
		fmt.Fprintf(&file, "after = ['t%d', 't%d']\n", first, second)
	}
	return file.String()
}

const tasksPerJob = 1000

// needs times jobs that are all queued at once, and of which no two need the same.
func (b *bench) needs() error {
	for _, priorities := range []int{1, 5} {
		title := fmt.Sprintf("so many jobs of %d tasks, each with its own needs, on as many hollow agents; priorities: %d",
			tasksPerJob, priorities)
		run := func(d *deployment, jobs int) (figures, error) { return d.runUnlikeJobs(jobs, priorities) }
		if err := b.compareWithTenth(title, b.scaled(1000), run); err != nil {
			return err
		}
	}
	return nil
}

// runUnlikeJobs keeps the nodes drained until all jobs are queued.
func (d *deployment) runUnlikeJobs(jobs, priorities int) (figures, error) {
	ctx := context.Background()
	c, err := client.Open(d.dir)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := d.addHollowAgents(jobs); err != nil {
		return nil, err
	}
	if _, err := d.muster("drain", "--all"); err != nil {
		return nil, err
	}
	for i := range jobs {
		array := client.TaskSpec{
			Command:  []string{program},
			Priority: i % priorities,
			Array:    fmt.Sprint("1-", tasksPerJob),
			Needs:    client.Resources{CPUs: float64(1 + i%8), MemoryMiB: int64(1000 + i*7919%8000)},
		}
		if _, err := c.Submit(ctx, client.JobSpec{Tasks: []client.TaskSpec{array}}); err != nil {
			return nil, err
		}
	}
	return d.timeWork(jobs*tasksPerJob, func() error {
		if _, err := d.muster("undrain", "--all"); err != nil {
			return err
		}
		for job := jobs; job > 0; job-- {
			if _, err := c.Wait(ctx, fmt.Sprint(job)); err != nil {
				return err
			}
		}
		return nil
	})
}
