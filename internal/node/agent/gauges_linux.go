package agent

import (
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/node/host"
	"github.com/muster-hpc/muster/internal/node/proc"
)

const (
	// firstReading is late enough to cost a short run nothing, and to cover a span of time.
	firstReading = time.Second
	// maxGPUOutput bounds what is kept of nvidia-smi's output.
	maxGPUOutput = 1 << 20
)

// gauges reads how busy the host is, now and then.
type gauges struct {
	meter host.Meter
	// due is zero before the meter has been started.
	due  time.Time
	gpus gpuMeter
}

func (a *agent) readGauges(now time.Time) {
	g := &a.gauges
	a.readGPUsIfDue(now)
	if now.Before(g.due) {
		return
	}
	reading := g.meter.Read()
	if g.due.IsZero() {
		// This reading only starts the meter.
		g.due = now.Add(firstReading)
	} else {
		g.due = now.Add(gauge.Interval)
		a.addGPUs(reading, now)
		a.outbox.setReading(reading)
	}
	if len(a.share.GPUs) > 0 {
		g.gpus.due = g.due.Add(-gpuLead)
	}
}

// A gpuQuery runs nvidia-smi in the background.
type gpuQuery struct {
	running    bool
	output     strings.Builder
	lastOutput string
	// ended, unless it is nil, is called once lastOutput is set.
	ended func(proc.Exit)
}

// start needs the supervisor, since that reaps all children and ends those that it does not know.
func (q *gpuQuery) start(supervisor *proc.Supervisor, command []string) {
	if q.running {
		return
	}
	process := &proc.Spec{Dir: "/", Args: command, Env: os.Environ(), TimeLimit: time.Minute}
	process.Launch = func(spawn func() error) (err error) {
		process.Path, err = exec.LookPath(command[0])
		if err != nil {
			return err
		}
		return spawn()
	}
	_, err := supervisor.Start(process, q)
	q.running = err == nil
}

// Output implements proc.Observer.
func (q *gpuQuery) Output(stream int, data []byte) {
	if stream == 0 && q.output.Len() < maxGPUOutput {
		q.output.Write(data)
	}
}

// Lingering implements proc.Observer.
func (*gpuQuery) Lingering([]string) {}

// Ended implements proc.Observer.
func (q *gpuQuery) Ended(exit proc.Exit) {
	q.running = false
	q.lastOutput = q.output.String()
	q.output.Reset()
	if q.ended != nil {
		q.ended(exit)
	}
}
