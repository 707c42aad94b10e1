package session

import (
	"context"
	"os"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// OpenAside starts a temporary server for a shell of a workspace that has none. It has the nodes that a run would, and
// a workspace of its own that goes with it. So the first one is neither written nor kept from a run meanwhile.
func (o Opener) OpenAside(ctx context.Context, of workspace.Dir) (*Session, error) {
	var allocation batch.Allocation
	var settings workspace.NodeSettings
	parent := ""
	if origin.EnclosingJob() == 0 {
		if allocation = systems.Current(); allocation == nil {
			settings = o.machineSettings()
		} else {
			// The other nodes must see it.
			parent = string(of)
		}
	}
	dir, err := os.MkdirTemp(parent, "muster-shell-")
	if err != nil {
		return nil, conn.Invalid(err)
	}
	s := o.connect(workspace.Dir(dir))
	s.isFresh = true
	return s.closeOnError(s.startOn(ctx, allocation, settings))
}
