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

// firstReading is late enough to cost a short run nothing, and to cover a span of time.
const firstReading = time.Second

// gauges reads the host now and then.
type gauges struct {
	meter host.Meter
	gpus  []string
	due   time.Time
	// query is what nvidia-smi has written so far, while asking is set. answer is what it last wrote.
	query  strings.Builder
	asking bool
	answer string
}

func (a *agent) readGauges(now time.Time) {
	g := &a.gauges
	if now.Before(g.due) {
		return
	}
	first, reading := g.due.IsZero(), g.meter.Read()
	if g.due = now.Add(gauge.Interval); first {
		g.due = now.Add(firstReading)
	} else {
		host.AddGPUs(reading, g.answer, g.gpus)
		a.outbox.show(reading)
	}
	if len(g.gpus) == 0 || g.asking || a.leaving != "" {
		return
	}
	// The supervisor must start it, since it reaps all children and ends those that it does not know.
	if path, err := exec.LookPath(host.GPUQuery[0]); err == nil {
		_, err = a.supervisor.Start(&proc.Spec{Path: path, Dir: "/", Args: host.GPUQuery, Env: os.Environ(), TimeLimit: time.Minute}, g)
		g.asking = err == nil
	}
}

func (g *gauges) Output(stream int, data []byte) {
	if stream == 0 && g.query.Len() < 1<<20 {
		g.query.Write(data)
	}
}

func (*gauges) Lingering([]string) {}

func (g *gauges) Ended(proc.Exit) {
	g.answer, g.asking = g.query.String(), false
	g.query.Reset()
}
