package journal

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// IsDamage reports whether Salvage can get past an error.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[*DamageError](err)
	return damaged || errors.Is(err, fs.ErrNotExist)
}

// Describe words such an error without advice.
func Describe(err error) string {
	if damage, ok := errors.AsType[*DamageError](err); ok {
		return damage.describe()
	}
	return err.Error()
}

// ReplayIntact is Replay up to the first damage.
func ReplayIntact(dir string, apply func(*pb.Fact) error) error {
	_, err := replayIntact(dir, apply)
	return err
}

// Salvage is Open for a damaged journal. It accepts what comes before the first damage, and changes no earlier segment.
// It calls prepare between reading and writing.
func Salvage(
	dir string, holder []byte, mayRevoke func(Claim) error, apply func(*pb.Fact) error, prepare func(epoch uint64) error,
) (*Writer, error) {
	return open(dir, holder, mayRevoke, func(epoch uint64) (acceptance, error) {
		accepted, err := replayIntact(dir, apply)
		if err != nil {
			return accepted, err
		}
		return accepted, prepare(epoch)
	})
}

// replayIntact also returns how much of which segment it read last.
func replayIntact(dir string, apply func(*pb.Fact) error) (last acceptance, _ error) {
	chain, err := intactChain(dir)
	if err != nil {
		return last, err
	}
	for _, segment := range slices.Backward(chain) {
		last, err = replaySegment(dir, segment, factByFact(apply))
		if damage, ok := errors.AsType[*DamageError](err); ok {
			return acceptance{segment.epoch, damage.Offset}, nil
		}
		if err != nil {
			return last, err
		}
	}
	return last, nil
}

// intactChain is acceptedChain for a damaged journal. A segment that is missing, or has lost its first frame, cuts off
// all that follow it.
func intactChain(dir string) ([]acceptance, error) {
	epochs, err := listEpochs(dir, segmentSuffix)
	if err != nil {
		return nil, err
	}
	for end := len(epochs); end > 0; end-- {
		if chain, err := chainOf(dir, epochs[:end]); !IsDamage(err) {
			return chain, err
		}
	}
	return nil, nil
}
