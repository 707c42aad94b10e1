package main

import (
	"fmt"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/node/proc"
)

const fewAgents = 16

// dispatch times a real server, with its journal and TLS, on agents that start no process.
func (b *bench) dispatch() error {
	tasks := b.scaled(5_000_000)
	onAgents := func(agents int) contender {
		return b.onNewServer(fmt.Sprint(agents, " agents"), func(d *deployment) (figures, error) {
			return d.whileProbing(func() (figures, error) { return d.dispatch(agents, tasks) })
		})
	}
	title := fmt.Sprintf("%d tasks on hollow agents of %d CPUs", tasks, hollowCPUs)
	return b.compare(title, []string{rate}, onAgents(b.scaled(10_000)), onAgents(fewAgents))
}

// dispatch adds hollow agents, and runs an array on them.
func (d *deployment) dispatch(agents, tasks int) (figures, error) {
	began := time.Now()
	if err := d.addHollowAgents(agents); err != nil {
		return nil, err
	}
	joinTime := time.Since(began)
	cpuBefore := cpuSeconds(d.serverPID)
	peakBefore, err := peakMB(d.serverPID)
	if err != nil {
		return nil, err
	}
	took, err := d.runArray(tasks)
	if err != nil {
		return nil, err
	}
	peakAfter, err := peakMB(d.serverPID)
	if err != nil {
		return nil, err
	}
	result := figures{
		"all join, ms":      milliseconds(joinTime),
		rate:                perSecond(tasks, took),
		serverCost:          microsecondsEach(tasks, cpuSeconds(d.serverPID)-cpuBefore),
		"server bytes/task": (peakAfter - peakBefore) * 1e6 / float64(tasks),
	}
	return result, d.checkSuccesses(tasks)
}

// array times the whole `muster submit` of an array that then waits.
func (b *bench) array() error {
	tasks := b.scaled(10_000_000)
	submit := b.onNewServer("submit", func(d *deployment) (figures, error) {
		return d.whileProbing(func() (figures, error) { return d.submitArray(tasks) })
	})
	return b.compare(fmt.Sprintf("an array of %d, with no node", tasks), nil, submit)
}

func (d *deployment) submitArray(tasks int) (figures, error) {
	took, err := d.muster("submit", "--array", fmt.Sprint("1-", tasks), program)
	if err != nil {
		return nil, err
	}
	// Meanwhile the probe sees what the waiting array costs.
	time.Sleep(time.Second)
	status, err := d.status()
	if err != nil {
		return nil, err
	}
	if status.Tasks.Waiting != int64(tasks) {
		return nil, fmt.Errorf("%d tasks wait", status.Tasks.Waiting)
	}
	return figures{elapsed: milliseconds(took)}, nil
}

// restart times `muster up` and a first answer, after the server has been killed.
func (b *bench) restart() error {
	tasks := b.scaled(1_000_000)
	restart := b.onNewServer("up and status", func(d *deployment) (figures, error) {
		if _, err := d.dispatch(fewAgents, tasks); err != nil {
			return nil, err
		}
		if err := d.killServer(); err != nil {
			return nil, err
		}
		began := time.Now()
		if err := d.up("--listen", "127.0.0.1"); err != nil {
			return nil, err
		}
		if err := d.checkSuccesses(tasks); err != nil {
			return nil, err
		}
		return figures{elapsed: milliseconds(time.Since(began))}, nil
	})
	return b.compare(fmt.Sprintf("a restart after %d tasks", tasks), nil, restart)
}

// killServer returns when the process has ended.
func (d *deployment) killServer() error {
	server, _ := proc.Find(d.serverPID)
	if err := syscall.Kill(d.serverPID, syscall.SIGKILL); err != nil {
		return err
	}
	for server.Liveness() == proc.Running {
		time.Sleep(time.Millisecond)
	}
	return nil
}
