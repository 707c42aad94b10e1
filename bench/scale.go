package main

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/node/proc"
)

const fewAgents = 16

// dispatch times a real server, with its journal and TLS, on agents that start no process.
func (b *bench) dispatch() error {
	tasks := b.sized(5_000_000)
	on := func(agents int) contender {
		return contender{fmt.Sprint(agents, " agents"), func() (figures, error) {
			return b.withServer(nil, func(s *site) (figures, error) {
				return s.probed(func() (figures, error) { return s.dispatch(agents, tasks) })
			})
		}}
	}
	return b.compare(fmt.Sprintf("%d tasks on hollow agents of %d CPUs", tasks, hollowCPUs), []string{rate}, on(b.sized(10_000)), on(fewAgents))
}

func (s *site) dispatch(agents, tasks int) (figures, error) {
	began := time.Now()
	if err := s.addHollow(agents); err != nil {
		return nil, err
	}
	joined, cpu := time.Since(began), cpuSeconds(s.server)
	before, errBefore := peakMB(s.server)
	took, err := s.runArray(tasks)
	after, errAfter := peakMB(s.server)
	return figures{
		"all join, ms": milliseconds(joined), rate: perSecond(tasks, took), serverCost: microsecondsEach(tasks, cpuSeconds(s.server)-cpu),
		"server bytes/task": (after - before) * 1e6 / float64(tasks),
	}, cmp.Or(err, errBefore, errAfter, s.checkSuccesses(tasks))
}

// array times the whole `muster submit` of an array that then waits.
func (b *bench) array() error {
	tasks := b.sized(10_000_000)
	return b.compare(fmt.Sprintf("an array of %d, with no node", tasks), nil, contender{"submit", func() (figures, error) {
		return b.withServer(nil, func(s *site) (figures, error) {
			return s.probed(func() (figures, error) {
				took, err := s.muster("submit", "--array", fmt.Sprint("1-", tasks), program)
				time.Sleep(time.Second)
				status, errStatus := s.status()
				if err = cmp.Or(err, errStatus); err == nil && status.Tasks.Waiting != int64(tasks) {
					err = fmt.Errorf("%d tasks wait", status.Tasks.Waiting)
				}
				return figures{elapsed: milliseconds(took)}, err
			})
		})
	}})
}

// restart times `muster up` and a first answer, after the server has been killed.
func (b *bench) restart() error {
	tasks := b.sized(1_000_000)
	return b.compare(fmt.Sprintf("a restart after %d tasks", tasks), nil, contender{"up and status", func() (figures, error) {
		return b.withServer(nil, func(s *site) (figures, error) {
			_, err := s.dispatch(fewAgents, tasks)
			server, _ := proc.Find(s.server)
			if err = cmp.Or(err, syscall.Kill(s.server, syscall.SIGKILL)); err != nil {
				return nil, err
			}
			for server.Liveness() == proc.Running {
				time.Sleep(time.Millisecond)
			}
			began := time.Now()
			err = cmp.Or(s.up("--listen", "127.0.0.1"), s.checkSuccesses(tasks))
			return figures{elapsed: milliseconds(time.Since(began))}, err
		})
	}})
}
