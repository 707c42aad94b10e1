package pilot

import (
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Preview returns, as shell text, how a pool would submit a pilot, with *** for passwords.
func Preview(dir workspace.Dir, pool *pb.PoolSpec) (string, error) {
	pool = proto.CloneOf(pool)
	system, _, err := systems.CheckPool(pool)
	if err != nil {
		return "", err
	}
	pool.NativeArguments = text.Bytes(secret.MaskWords(text.Strings(pool.NativeArguments)))
	files := Files(dir, 1, dir.Pilots()+"/muster-BUILD")
	return system.Preview(batch.Launch{Pool: pool, Tag: "muster-TAG-1", Files: files}), nil
}
