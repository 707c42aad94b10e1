package agent

import (
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/host"
	"github.com/muster-hpc/muster/internal/node/proc"
)

const (
	// gpuLead is how long before a reading of the host the driver is asked. A later answer goes into the next one.
	gpuLead = firstReading
	// busyWindow is how far back a driver looks to say how busy a GPU is. A younger attempt would get another's figure.
	busyWindow = time.Second
	// gpuReadingLife is how long the figures of a driver that has stopped answering still stand.
	gpuReadingLife = 3 * gauge.Interval
)

// A gpuMeter asks the driver about the node's GPUs, beside the loop. While one question is open it asks no other.
type gpuMeter struct {
	// due is zero while no question is planned.
	due                time.Time
	devices, processes gpuQuery
	isReadingFiles     bool
	// readings have one for each GPU, and arrived at readAt.
	readings []host.GPUReading
	readAt   time.Time
}

func (a *agent) readGPUsIfDue(now time.Time) {
	m := &a.gauges.gpus
	if m.due.IsZero() || now.Before(m.due) {
		return
	}
	m.due = time.Time{}
	switch {
	case a.leaving != "":
	case a.share.HasAMDGPUs():
		a.readAMDGPUs(now)
	case a.share.HasNvidiaGPUs():
		a.readNvidiaGPUs(now)
	}
}

func (a *agent) readAMDGPUs(now time.Time) {
	m := &a.gauges.gpus
	if m.isReadingFiles {
		return
	}
	m.isReadingFiles = true
	var readings []host.GPUReading
	a.aside(func() { readings = a.share.AMDReadings() }, func() {
		m.isReadingFiles = false
		a.takeGPUReadings(readings, now)
	})
}

func (a *agent) readNvidiaGPUs(now time.Time) {
	m := &a.gauges.gpus
	if m.devices.running || m.processes.running {
		return
	}
	m.devices.ended = func(proc.Exit) { a.takeGPUReadings(a.share.NvidiaReadings(m.devices.lastOutput), now) }
	m.devices.start(a.supervisor, host.GPUQuery)
	for at := range a.running {
		if at.splitsGPU() {
			m.processes.ended = func(proc.Exit) { a.takeProcessMemory(host.MemoryByProcess(m.processes.lastOutput)) }
			m.processes.start(a.supervisor, host.ProcessQuery)
			return
		}
	}
}

// splitsGPU is true of an attempt that has a fraction of one, so that the device's figures are not its own.
func (at *attempt) splitsGPU() bool { return at.booking.Need.MilliGPUs%units.Milli != 0 }

func (a *agent) takeGPUReadings(readings []host.GPUReading, asked time.Time) {
	a.gauges.gpus.readings = readings
	a.gauges.gpus.readAt = time.Now()
	if !a.share.CanTellGPUsApart() {
		return
	}
	for at := range a.running {
		if at.process == nil || at.splitsGPU() || asked.Sub(at.started) < busyWindow {
			continue
		}
		for _, position := range at.booking.GPUs {
			at.addGPUUse(readings[position].Use())
		}
	}
}

func (a *agent) takeProcessMemory(held map[int]uint32) {
	for at := range a.running {
		if at.process == nil || !at.splitsGPU() {
			continue
		}
		var mib uint32
		for pid, own := range held {
			if a.supervisor.Owns(at.process, pid) {
				mib += own
			}
		}
		// In a container the driver lists the host's ids, so finding none does not show that the attempt holds nothing.
		if mib > 0 {
			at.addGPUUse(&pb.GpuUse{PeakMemoryMib: &mib})
		}
	}
}

// addGPUUse counts a member's readings for its whole part.
func (at *attempt) addGPUUse(use *pb.GpuUse) {
	if at.part != nil {
		at.part.gpuUse = gauge.Merged(at.part.gpuUse, use)
	} else {
		at.gpuUse = gauge.Merged(at.gpuUse, use)
	}
}

// addGPUs adds to a reading of the host the figures of its GPUs, and of the tasks that run on them.
func (a *agent) addGPUs(reading *pb.Gauges, now time.Time) {
	m := &a.gauges.gpus
	if m.readAt.IsZero() {
		return
	}
	if now.Sub(m.readAt) < gpuReadingLife {
		host.AddGPUs(reading, m.readings)
	}
	add := func(job, slot uint32, use *pb.GpuUse) {
		if use != nil {
			reading.Tasks = append(reading.Tasks, &pb.RunningGpuUse{Job: job, Slot: slot, SoFar: use})
		}
	}
	for at := range a.running {
		add(at.job.id, at.task.Slot, at.gpuUse)
	}
	for _, p := range a.parts {
		add(p.job.id, p.task.Slot, p.gpuUse)
	}
}
