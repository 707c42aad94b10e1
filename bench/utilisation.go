package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	nodeCPUs  = 8
	busyShare = "% busy"
)

// sleepers are so many tasks, each of which holds so many CPUs for so many milliseconds.
type sleepers struct{ count, cpus, milliseconds int }

var utilisationLoads = []struct {
	name   string
	groups []sleepers
}{
	{"tasks of 10 ms", []sleepers{{3200, 1, 10}}},
	{"tasks of 100 ms", []sleepers{{400, 1, 100}}},
	{"tasks of 1 to 8 CPUs and 20 to 200 ms", []sleepers{
		{300, 1, 20}, {20, 4, 100}, {60, 2, 50}, {15, 8, 40}, {60, 3, 30}, {30, 1, 200},
	}},
}

// utilisation is the share of a node's CPUs that tasks hold, from the first one's start to the last one's end.
func (b *bench) utilisation() error {
	nap, err := b.compile("nap", "-static")
	if err != nil {
		return err
	}
	log := filepath.Join(b.scratch, "naps")
	peerName := hyperQueueName()
	for _, load := range utilisationLoads {
		var batches []batch
		tasks := 0
		for _, group := range load.groups {
			count := b.scaled(group.count)
			command := []string{nap, strconv.Itoa(group.milliseconds), strconv.Itoa(group.cpus), log}
			batches = append(batches, batch{Count: count, CPUs: group.cpus, Command: command})
			tasks += count
		}
		muster := contender{"muster", func() (figures, error) {
			return b.withServer([]string{"--here", "--cpus", strconv.Itoa(nodeCPUs)}, func(d *deployment) (figures, error) {
				if _, err := d.runFile(jobFileOf(batches)); err != nil {
					return nil, err
				}
				return takeUtilisation(log, tasks)
			})
		}}
		peer := contender{peerName, func() (figures, error) {
			if _, err := b.runOnHyperQueue(nodeCPUs, batches...); err != nil {
				return nil, err
			}
			return takeUtilisation(log, tasks)
		}}
		title := fmt.Sprintf("%d %s, on a node of %d CPUs", tasks, load.name, nodeCPUs)
		if err := b.compare(title, []string{busyShare}, muster, peer); err != nil {
			return err
		}
	}
	return nil
}

func jobFileOf(batches []batch) string {
	var file strings.Builder
	for i, batch := range batches {
		fmt.Fprintf(&file, "[[task]]\nname = 't%d'\narray = '1-%d'\ncpus = %d\ncommand = ['%s']\n",
			i, batch.Count, batch.CPUs, strings.Join(batch.Command, "', '"))
	}
	return file.String()
}

func takeUtilisation(log string, tasks int) (figures, error) {
	naps, err := takeNaps(log, tasks)
	if err != nil {
		return nil, err
	}
	share := naps.cpuSeconds / nodeCPUs / naps.seconds
	if share > 1 {
		return nil, fmt.Errorf("the tasks have run on %.2f of the CPUs", share)
	}
	return figures{busyShare: 100 * share}, nil
}

// naps have held so many CPU seconds, within so many seconds from the first start to the last end.
type naps struct{ cpuSeconds, seconds float64 }

// takeNaps reads the log that c/nap.c writes, and removes it for the next run.
func takeNaps(log string, tasks int) (taken naps, _ error) {
	lines, err := os.ReadFile(log)
	if err != nil {
		return naps{}, err
	}
	firstStart, lastEnd := math.Inf(1), 0.0
	count := 0
	for line := range strings.Lines(string(lines)) {
		var start, end, cpus float64
		if _, err := fmt.Sscan(line, &start, &end, &cpus); err != nil {
			return naps{}, err
		}
		firstStart = min(firstStart, start)
		lastEnd = max(lastEnd, end)
		taken.cpuSeconds += cpus * (end - start)
		count++
	}
	if count != tasks {
		return naps{}, fmt.Errorf("%d of %d tasks have run", count, tasks)
	}
	taken.seconds = lastEnd - firstStart
	return taken, os.Remove(log)
}
