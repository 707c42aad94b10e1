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
func Salvage(dir string, holder []byte, objection func(Claim) error, apply func(*pb.Fact) error, prepare func(epoch uint64) error) (*Writer, error) {
	return open(dir, holder, objection, func(epoch uint64) (acceptance, error) {
		accepted, err := replayIntact(dir, apply)
		if err != nil {
			return accepted, err
		}
		return accepted, prepare(epoch)
	})
}

func replayIntact(dir string, apply func(*pb.Fact) error) (last acceptance, _ error) {
	epochs, err := listEpochs(dir, segmentSuffix)
	var chain []acceptance
	// A segment that is missing, or has lost its first frame, cuts off all that follow it.
	for ; len(epochs) > 0; epochs = epochs[:len(epochs)-1] {
		if chain, err = chainOf(dir, epochs); !IsDamage(err) {
			break
		}
		err = nil
	}
	for _, segment := range slices.Backward(chain) {
		if last, err = replaySegment(dir, segment, factByFact(apply)); err != nil {
			break
		}
	}
	if damage, ok := errors.AsType[*DamageError](err); ok {
		return acceptance{last.epoch, damage.Offset}, nil
	}
	return last, err
}
