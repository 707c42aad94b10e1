package session

import (
	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// EncodePool fills in a pool's defaults and checks it, with no server.
func EncodePool(pool view.PoolSpec) (*pb.PoolSpec, error) {
	encoded, err := view.EncodePool(pool)
	if err != nil {
		return nil, conn.Invalid(err)
	}
	_, _, err = systems.CheckPool(encoded)
	return encoded, conn.Invalid(err)
}
