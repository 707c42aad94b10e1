package bridge

import (
	"context"
	"crypto/rand"
	"os"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/units"
)

// These operations serve executors and actors, beside the jobs of their interpreters.

// blobFolder returns where the script and its interpreters keep large values. It is bytes, as a path need not be UTF-8.
func (r *request) blobFolder(context.Context) (any, error) {
	b := r.bridge
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.blobFolder == "" {
		b.blobFolder = r.session.Dir.Blobs(rand.Text())
		// Without the folder, as on a full disk, values stay in the script's memory.
		_ = os.Mkdir(b.blobFolder, 0o700)
	}
	return []byte(b.blobFolder), nil
}

// keepBlobs leaves the folder to the script, which still has futures whose values are in it.
func (r *request) keepBlobs(context.Context) (any, error) {
	r.bridge.mutex.Lock()
	defer r.bridge.mutex.Unlock()
	r.bridge.blobFolder = ""
	return nil, nil
}

// seconds reads a call's time limit.
func (r *request) seconds(context.Context) (any, error) {
	limit, err := units.ParseTime(r.Name)
	if err != nil {
		return nil, conn.Invalidf("time: %v", err)
	}
	return limit.Seconds(), nil
}

// capacity is how many CPUs the nodes have, with all that the pools may bring.
func (r *request) capacity(ctx context.Context) (any, error) {
	nodes, pools, err := r.session.Machines(ctx)
	var milliCPUs int64
	for _, n := range nodes {
		if n.Pool == "" && n.State != "gone" {
			milliCPUs += n.Offer.GetResources().GetMilliCpus()
		}
	}
	for _, pool := range pools {
		milliCPUs += max(units.Milli, pool.Offer.GetMilliCpus()) * int64(pool.Spec.Nodes) * int64(pool.Spec.MaxPilots)
	}
	return float64(milliCPUs) / units.Milli, err
}
