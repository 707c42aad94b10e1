package view

import (
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// gpuUseOf takes nil.
func gpuUseOf(use *pb.GpuUse) (busy *float64, peakMiB *int64) {
	if use == nil {
		return nil, nil
	}
	if use.BusyReadings > 0 {
		busy = new(gauge.Rounded(float32(use.BusyPercentSum) / float32(100*use.BusyReadings)))
	}
	if use.PeakMemoryMib != nil {
		peakMiB = new(int64(*use.PeakMemoryMib))
	}
	return busy, peakMiB
}
