package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A submitter hands in jobs through one client.
type submitter func(*client.Client, []client.JobSpec) error

func submitTogether(c *client.Client, jobs []client.JobSpec) error {
	_, err := c.SubmitMany(context.Background(), jobs)
	return err
}

func submitInTurn(c *client.Client, jobs []client.JobSpec) error {
	for _, job := range jobs {
		if _, err := c.Submit(context.Background(), job); err != nil {
			return err
		}
	}
	return nil
}

func oneTaskJobs(count int) []client.JobSpec {
	jobs := make([]client.JobSpec, count)
	for i := range jobs {
		jobs[i].Tasks = []client.TaskSpec{{Command: []string{program}}}
	}
	return jobs
}

// runJobs returns when all have ended.
func (d *deployment) runJobs(submit submitter, jobs []client.JobSpec) error {
	c, err := client.Open(d.dir)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := submit(c, jobs); err != nil {
		return err
	}
	_, err = c.WaitAll(context.Background())
	return err
}

// singleJobs compares a job for each task with one array, on a real node.
func (b *bench) singleJobs() error {
	tasks := b.scaled(10_000)
	onNode := func(name string, submit submitter, jobs []client.JobSpec) contender {
		run := func(d *deployment) (figures, error) { return d.timeJobs(tasks, submit, jobs) }
		return contender{name, func() (figures, error) { return b.withServer([]string{"--here"}, run) }}
	}
	array := oneTaskJobs(1)
	array[0].Tasks[0].Array = fmt.Sprint("1-", tasks)
	hyperQueue := contender{hyperQueueName(), func() (figures, error) {
		jobs := batch{Count: b.scaled(2_000), CPUs: 1, Command: []string{program}, Apart: true}
		timing, err := b.runOnHyperQueue(runtime.NumCPU(), jobs)
		return timing.figures(jobs.Count), err
	}}
	return b.compare(fmt.Sprintf("%d runs of %s from one client, until all have ended", tasks, program), []string{rate},
		onNode("SubmitMany", submitTogether, oneTaskJobs(tasks)),
		onNode("one array", submitInTurn, array),
		onNode("Submit for each", submitInTurn, oneTaskJobs(tasks)),
		hyperQueue)
}

func (d *deployment) timeJobs(tasks int, submit submitter, jobs []client.JobSpec) (figures, error) {
	if err := d.awaitNodes(1); err != nil {
		return nil, err
	}
	began := time.Now()
	cpuBefore := cpuSeconds(d.serverPID)
	if err := d.runJobs(submit, jobs); err != nil {
		return nil, err
	}
	result := figures{
		rate:       perSecond(tasks, time.Since(began)),
		serverCost: microsecondsEach(tasks, cpuSeconds(d.serverPID)-cpuBefore),
	}
	size, err := d.journalBytes()
	if err != nil {
		return nil, err
	}
	result["journal bytes/task"] = float64(size) / float64(tasks)
	return result, d.checkSuccesses(tasks)
}

func (d *deployment) journalBytes() (total int64, _ error) {
	segments, err := filepath.Glob(filepath.Join(workspace.Dir(d.dir).Journal(), "*.log"))
	for _, segment := range segments {
		info, err := os.Stat(segment)
		if err != nil {
			return 0, err
		}
		total += info.Size()
	}
	return total, err
}

// unlikeJobs times one-task jobs of which no two ask for the same memory, from their submission on.
func (b *bench) unlikeJobs() error {
	const title = "so many one-task jobs that differ only in --mem, on hollow agents"
	return b.compareWithTenth(title, b.scaled(100_000), func(d *deployment, count int) (figures, error) {
		if err := d.addHollowAgents(fewAgents); err != nil {
			return nil, err
		}
		jobs := oneTaskJobs(count)
		for i := range jobs {
			jobs[i].Tasks[0].Needs.MemoryMiB = int64(1 + i*7919%hollowMemoryMiB)
		}
		return d.timeWork(count, func() error { return d.runJobs(submitTogether, jobs) })
	})
}
