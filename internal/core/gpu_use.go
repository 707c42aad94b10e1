package core

import (
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func (n *node) noteGPUUse(tasks []*pb.RunningGpuUse) {
	n.gpuUse = nil
	for _, use := range tasks {
		task := taskKey{use.Job, use.Slot}
		// A reading may arrive after the task's result.
		if n.held.groupOf(task) == nil && n.parts[task] == nil {
			continue
		}
		if n.gpuUse == nil {
			n.gpuUse = map[taskKey]*pb.GpuUse{}
		}
		n.gpuUse[task] = use.SoFar
	}
}

// noteGPUUse adds to the task's current attempt. It takes nil.
func (l *ledger) noteGPUUse(slot uint32, use *pb.GpuUse) {
	if use == nil {
		return
	}
	if l.gpuUse == nil {
		l.gpuUse = map[attemptKey]*pb.GpuUse{}
	}
	l.gpuUse[attemptKey{slot, l.peek(slot).attempts}] = use
}

// gpuUseOf returns nil for an attempt whose GPUs have not been read.
func (c *Core) gpuUseOf(j *job, slot uint32, r record) *pb.GpuUse {
	if r.hasResult() {
		return j.ledger.gpuUse[attemptKey{slot, r.attempts}]
	}
	task := taskKey{j.id, slot}
	use := c.nodes[r.node-1].gpuUse[task]
	for _, further := range j.ledger.furtherNodes(slot, &r) {
		use = gauge.Merged(use, c.nodes[further-1].gpuUse[task])
	}
	return use
}

// gpuReading returns nil unless the node's newest reading covers a GPU.
func (n *node) gpuReading() *pb.Gauges {
	if n.offer.MilliGPUs == 0 {
		return nil
	}
	if last := n.gauges.Last(1); len(last) > 0 && last[0].GpuMemoryMib > 0 {
		return last[0]
	}
	return nil
}
