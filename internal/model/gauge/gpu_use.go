package gauge

import (
	"math"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Merged returns what two sets of readings show together. Either may be nil, and neither is changed.
func Merged(a, b *pb.GpuUse) *pb.GpuUse {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	both := &pb.GpuUse{BusyReadings: a.BusyReadings + b.BusyReadings, BusyPercentSum: a.BusyPercentSum + b.BusyPercentSum}
	if a.PeakMemoryMib != nil || b.PeakMemoryMib != nil {
		both.PeakMemoryMib = new(max(a.GetPeakMemoryMib(), b.GetPeakMemoryMib()))
	}
	return both
}

// Rounded gives a share in whole hundredths, which is how drivers tell it.
func Rounded(share float32) float64 { return math.Round(100*float64(share)) / 100 }
