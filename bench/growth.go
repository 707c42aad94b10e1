package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/muster-hpc/muster/client"
)

const serverTime = "server CPU ms"

// growth compares the cost of some work with that of a tenth of it.
func (b *bench) growth(title string, size int, work func(s *site, size int) (figures, error)) error {
	at := func(size int) contender {
		return contender{fmt.Sprint(size), func() (figures, error) {
			return b.withServer(nil, func(s *site) (figures, error) { return work(s, size) })
		}}
	}
	return b.compare(title, []string{elapsed, serverTime}, at(size), at(max(1, size/10)))
}

func (s *site) cost(tasks int, work func() error) (figures, error) {
	result, err := s.probed(func() (figures, error) {
		began, cpu := time.Now(), cpuSeconds(s.server)
		err := work()
		return figures{elapsed: milliseconds(time.Since(began)), serverTime: (cpuSeconds(s.server) - cpu) * 1000}, err
	})
	return result, cmp.Or(err, s.checkSuccesses(tasks))
}

// graph times the whole `muster run -f`, with the reading of the file.
func (b *bench) graph() error {
	const width = 1000
	title := fmt.Sprintf("a graph in layers of %d, each task after two of the layer before, on hollow agents", width)
	return b.growth(title, b.sized(1_000_000), func(s *site, tasks int) (figures, error) {
		random := rand.New(rand.NewPCG(1, 2))
		var file strings.Builder
		for i := range tasks {
			if fmt.Fprintf(&file, "[[task]]\nname = 't%d'\ncommand = ['work', '%[1]d']\n", i); i >= width {
				layer := i/width*width - width
				fmt.Fprintf(&file, "after = ['t%d', 't%d']\n", layer+random.IntN(width/2), layer+width/2+random.IntN(width/2))
			}
		}
		if err := s.addHollow(fewAgents); err != nil {
			return nil, err
		}
		return s.cost(tasks, func() error {
			_, err := s.runFile(file.String())
			return err
		})
	})
}

// needs times jobs that are all in line at once, and of which no two need the same.
func (b *bench) needs() error {
	const each = 1000
	title := fmt.Sprintf("so many jobs of %d tasks, each with its own needs, on as many hollow agents", each)
	return b.growth(title, b.sized(1000), func(s *site, jobs int) (figures, error) {
		ctx := context.Background()
		c, err := client.Open(s.dir)
		if err != nil {
			return nil, err
		}
		defer c.Close()
		err = s.addHollow(jobs)
		if _, errDrain := s.muster("drain", "--all"); cmp.Or(err, errDrain) != nil {
			return nil, cmp.Or(err, errDrain)
		}
		for i := 0; i < jobs && err == nil; i++ {
			needs := client.Resources{CPUs: float64(1 + i%8), MemoryMiB: int64(1000 + i*7919%8000)}
			_, err = c.Submit(ctx, client.JobSpec{Tasks: []client.TaskSpec{{Command: []string{program}, Array: fmt.Sprint("1-", each), Needs: needs}}})
		}
		if err != nil {
			return nil, err
		}
		return s.cost(jobs*each, func() error {
			_, err := s.muster("undrain", "--all")
			for job := jobs; job > 0 && err == nil; job-- {
				_, err = c.Wait(ctx, fmt.Sprint(job))
			}
			return err
		})
	})
}
