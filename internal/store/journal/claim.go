package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// ErrRevoked means that another server has taken over the workspace.
var ErrRevoked = errors.New("another server has taken over the workspace")

// Claim is the right to write one epoch's segment. It lasts until a later claim removes its file.
type Claim struct {
	dir   string
	Epoch uint64
}

// Read returns what the holder wrote about itself and when it last showed life, or fs.ErrNotExist.
func (c Claim) Read() (holder []byte, touched time.Time, err error) {
	// Opening a file makes NFS ask the server; a stat may be answered from a cache.
	file, err := os.Open(c.path())
	if err != nil {
		return nil, touched, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, touched, err
	}
	holder, err = io.ReadAll(file)
	return holder, info.ModTime(), err
}

func (c Claim) path() string { return epochPath(c.dir, c.Epoch, claimSuffix) }

// touch shows life to hosts that cannot see the holder's process.
func (c Claim) touch() error {
	now := time.Now()
	return revokedIfMissing(os.Chtimes(c.path(), now, now))
}

func (c Claim) check() error {
	file, err := os.Open(c.path())
	if err != nil {
		return revokedIfMissing(err)
	}
	return file.Close()
}

func revokedIfMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrRevoked
	}
	return err
}

// Release gives up the claim, so that the next server need not find out whether its holder lives.
func (c Claim) Release() error {
	if err := os.Remove(c.path()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// takeClaim claims the next epoch, and creates its segment.
func takeClaim(dir string, holder []byte, objection func(Claim) error) (Claim, *os.File, error) {
	for {
		epochs, err := listEpochs(dir, segmentSuffix, claimSuffix)
		if err != nil {
			return Claim{}, nil, err
		}
		claim := Claim{dir, slices.Max(append(epochs, 0)) + 1}
		if err := eachClaimBelow(claim, objection); err != nil {
			return claim, nil, err
		}
		if err := disk.Create(claim.path(), bytes.NewReader(holder)); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return claim, nil, fmt.Errorf("cannot claim the workspace, which needs a file system with hard links and room: %w", err)
		}
		segment, err := openClaimed(claim)
		if err == nil {
			return claim, segment, nil
		}
		if !errors.Is(errors.Join(err, claim.Release()), fs.ErrExist) {
			return claim, nil, err
		}
	}
}

// openClaimed fails with fs.ErrExist if the epoch was overtaken while it was being claimed.
func openClaimed(claim Claim) (*os.File, error) {
	segment, err := os.OpenFile(epochPath(claim.dir, claim.Epoch, segmentSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	epochs, err := listEpochs(claim.dir, segmentSuffix, claimSuffix)
	if err == nil && slices.Max(append(epochs, 0)) > claim.Epoch {
		err = fs.ErrExist
	}
	if err == nil {
		err = eachClaimBelow(claim, Claim.Release)
	}
	if err != nil {
		return nil, errors.Join(err, segment.Close())
	}
	return segment, nil
}

func eachClaimBelow(claim Claim, do func(Claim) error) error {
	epochs, err := listEpochs(claim.dir, claimSuffix)
	for _, epoch := range epochs {
		if err == nil && epoch < claim.Epoch {
			err = do(Claim{claim.dir, epoch})
		}
	}
	return err
}
