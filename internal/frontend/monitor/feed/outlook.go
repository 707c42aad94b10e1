package feed

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// summedTasksPerBeat is low, as advice takes much work for each task, and changes little.
const summedTasksPerBeat = 20_000

// Forecast has the rates and the times left. It is nil if no server says, as they are then not known.
func (f *Feed) Forecast() *pb.Forecast {
	forecast, _ := Cached(f, "forecast", func(ctx context.Context) (*pb.Forecast, error) {
		return f.Client.Server.GetForecast(ctx, &pb.Empty{})
	})
	return forecast
}

// Usage is what a job has cost. started is as for Why.
func (f *Feed) Usage(job view.Job, started int64) (view.Usage, error) {
	// An answer from before the job's end is not kept after it.
	key := fmt.Sprint("usage", job.ID, job.Finished)
	return cachedLonger(f, key, func(ctx context.Context) (view.Usage, int, error) {
		usage, err := f.Client.Usage(ctx, fmt.Sprint(job.ID))
		return secret.MaskFields(usage), int(started / summedTasksPerBeat), err
	})
}
