package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	napCPUs = 8
	busy    = "% busy"
)

// naps are so many tasks, each with so many CPUs for so many milliseconds.
type naps struct{ count, cpus, milliseconds int }

// utilisation is the share of a node's CPUs that tasks hold, from the first one's start to the last one's end.
func (b *bench) utilisation() error {
	nap, err := b.compile("nap", "-static")
	log, peer := filepath.Join(b.scratch, "naps"), hyperQueueName()
	for _, load := range []struct {
		name string
		naps []naps
	}{
		{"tasks of 10 ms", []naps{{3200, 1, 10}}},
		{"tasks of 100 ms", []naps{{400, 1, 100}}},
		{"tasks of 1 to 8 CPUs and 20 to 200 ms", []naps{{300, 1, 20}, {20, 4, 100}, {60, 2, 50}, {15, 8, 40}, {60, 3, 30}, {30, 1, 200}}},
	} {
		var batches []batch
		var file string
		tasks := 0
		for i, n := range load.naps {
			one := batch{b.sized(n.count), n.cpus, []string{nap, strconv.Itoa(n.milliseconds), strconv.Itoa(n.cpus), log}}
			command := strings.Join(one.Command, "', '")
			file += fmt.Sprintf("[[task]]\nname = 't%d'\narray = '1-%d'\ncpus = %d\ncommand = ['%s']\n", i, one.Count, n.cpus, command)
			batches, tasks = append(batches, one), tasks+one.Count
		}
		if err != nil {
			break
		}
		err = b.compare(fmt.Sprintf("%d %s, on a node of %d CPUs", tasks, load.name, napCPUs), []string{busy},
			contender{"muster", func() (figures, error) {
				return b.withServer([]string{"--here", "--cpus", strconv.Itoa(napCPUs)}, func(s *site) (figures, error) {
					if _, err := s.runFile(file); err != nil {
						return nil, err
					}
					return takeNaps(log, tasks)
				})
			}},
			contender{peer, func() (figures, error) {
				if _, err := b.onHyperQueue(napCPUs, batches...); err != nil {
					return nil, err
				}
				return takeNaps(log, tasks)
			}})
	}
	return err
}

// takeNaps reads the tasks' log, and removes it.
func takeNaps(log string, tasks int) (figures, error) {
	lines, err := os.ReadFile(log)
	first, last, held, count := math.Inf(1), 0.0, 0.0, 0
	for line := range strings.Lines(string(lines)) {
		var start, end, cpus float64
		_, errScan := fmt.Sscan(line, &start, &end, &cpus)
		first, last, held, count, err = min(first, start), max(last, end), held+cpus*(end-start), count+1, cmp.Or(err, errScan)
	}
	share := held / napCPUs / (last - first)
	if err == nil && (count != tasks || share > 1) {
		err = fmt.Errorf("%d of %d tasks have run, on %.2f of the CPUs", count, tasks, share)
	}
	return figures{busy: 100 * share}, cmp.Or(err, os.Remove(log))
}
