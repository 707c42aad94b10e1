package slurm

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Scripts and tools name files after a job's id, and submitit takes a file of that name for the job's result. So an id
// must not come again in another workspace, as muster's own numbers do. They come from one counter for each user.

const (
	// firstID is above those of a real Slurm, and lastID the largest that R and NumPy take as a seed.
	firstID = 100_000_000
	lastID  = math.MaxInt32
	// latestStart keeps ids at nine digits for a long time.
	latestStart = 900_000_000
	// mostArrayTasks is Slurm's own limit.
	mostArrayTasks = 4_000_001
)

// reserveIDs returns the first of so many. Where there is no counter, as on a node with no home, they are random.
func reserveIDs(count uint32) uint32 {
	first := firstID + rand.Uint32N(latestStart-firstID)
	path, err := workspace.UnderHome("next-slurm-id")
	if err != nil || os.MkdirAll(filepath.Dir(path), 0o700) != nil {
		return first
	}
	counter, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return first
	}
	defer func() { _ = counter.Close() }()
	// Where there are no locks, the server still refuses an id that it has.
	_ = syscall.Flock(int(counter.Fd()), syscall.LOCK_EX)
	var next uint32
	if _, err := fmt.Fscan(counter, &next); err == nil && next >= firstID && next <= lastID-count {
		first = next
	}
	_, _ = counter.WriteAt(fmt.Appendf(nil, "%10d\n", first+count), 0)
	return first
}

// parseID reads ID, ID_INDEX or ID_[INDICES]. step is what follows a dot.
func parseID(written string) (target *pb.ScriptTarget, step string, _ error) {
	whole, step, _ := strings.Cut(strings.TrimSpace(written), ".")
	// sbatch --parsable may name the cluster too.
	whole, _, _ = strings.Cut(whole, ";")
	digits, indices, hasIndices := strings.Cut(whole, "_")
	id, err := strconv.ParseUint(digits, 10, 32)
	target = &pb.ScriptTarget{Alias: uint32(id)}
	if err == nil && hasIndices && indices != "*" {
		target.Indices, _, err = spec.ParseArray(strings.Trim(indices, "[]"))
	}
	if err != nil {
		return nil, "", fmt.Errorf("%w: %s", errInvalidID, written)
	}
	return target, step, nil
}

// errInvalidID has Slurm's words, which scripts look for.
var errInvalidID = errors.New("Invalid job id specified") //nolint:staticcheck // See above.

func parseIDs(list []string) (targets []*pb.ScriptTarget, _ error) {
	for _, written := range list {
		target, _, err := parseID(written)
		if err != nil {
			return nil, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}
