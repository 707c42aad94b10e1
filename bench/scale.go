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

// mostAgents is dispatch on 20,000 agents, or on as many as the limit on open files allows.
func (b *bench) mostAgents() error {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	// A server keeps up to a fifth of them for other uses.
	agents := min(b.scaled(20_000), int(files.Max/5*4))
	tasks := b.scaled(5_000_000)
	run := b.onNewServer(fmt.Sprint(agents, " agents"), func(d *deployment) (figures, error) {
		return d.whileProbing(func() (figures, error) { return d.dispatch(agents, tasks) })
	})
	return b.compare(fmt.Sprintf("%d tasks on hollow agents of %d CPUs", tasks, hollowCPUs), nil, run)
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
	after := func(name string, tasks int, work func(*deployment) error) contender {
		return b.onNewServer(name, func(d *deployment) (figures, error) {
			if err := d.addHollowAgents(fewAgents); err != nil {
				return nil, err
			}
			if err := work(d); err != nil {
				return nil, err
			}
			return d.timeRestart(tasks)
		})
	}
	tasks, jobs := b.scaled(10_000_000), b.scaled(200_000)
	runArray := func(d *deployment) error {
		_, err := d.runArray(tasks)
		return err
	}
	runJobs := func(d *deployment) error { return d.runJobs(submitTogether, oneTaskJobs(jobs)) }
	return b.compare("a restart after kill -9", nil,
		after(fmt.Sprint(tasks, " tasks"), tasks, runArray), after(fmt.Sprint(jobs, " jobs"), jobs, runJobs))
}

func (d *deployment) timeRestart(tasks int) (figures, error) {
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
