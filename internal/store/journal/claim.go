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

// listingPause lies between tries to claim an epoch, which fail for as long as a stale listing hides the latest.
const listingPause = 10 * time.Millisecond

// Claim is the right to write one epoch's segment. It lasts until a later claim removes its file.
type Claim struct {
	dir   string
	Epoch uint64
}

// Read returns what the holder wrote about itself and when it last touched the claim, or fs.ErrNotExist.
func (c Claim) Read() (holder []byte, touched time.Time, err error) {
	err = disk.Retry(disk.Briefly, func() error {
		holder, touched, err = c.read()
		return err
	})
	return holder, touched, err
}

func (c Claim) read() (holder []byte, touched time.Time, err error) {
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

// check returns ErrRevoked if the claim is gone, and else shows other hosts that its holder lives.
// A call that only looks would not do, as a cache may answer it.
func (c Claim) check() error { return revokedIfMissing(disk.Touch(c.path())) }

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

// takeClaim claims the next epoch, and creates its segment. It starts over if another server gets ahead of it.
func takeClaim(dir string, holder []byte, mayRevoke func(Claim) error) (Claim, *os.File, error) {
	for {
		latest, err := latestEpoch(dir)
		if err != nil {
			return Claim{}, nil, err
		}
		claim := Claim{dir, latest + 1}
		if err := eachClaimBelow(claim, mayRevoke); err != nil {
			return claim, nil, err
		}
		err = disk.Create(claim.path(), bytes.NewReader(holder))
		if errors.Is(err, fs.ErrExist) {
			time.Sleep(listingPause)
			continue
		}
		if err != nil {
			err = fmt.Errorf("cannot claim the workspace, which needs a file system with hard links and room: %w", err)
			return claim, nil, err
		}
		segment, err := openClaimed(claim)
		if err == nil {
			return claim, segment, nil
		}
		_ = claim.Release() // A claim that stays is revoked by the next.
		if !errors.Is(err, fs.ErrExist) {
			return claim, nil, err
		}
	}
}

// latestEpoch returns the highest epoch that has a segment or a claim, or 0.
func latestEpoch(dir string) (uint64, error) {
	epochs, err := listEpochs(dir, segmentSuffix, claimSuffix)
	return slices.Max(append(epochs, 0)), err
}

// openClaimed creates a claim's segment, and revokes the earlier claims. It fails with fs.ErrExist if the epoch was
// overtaken while it was being claimed.
func openClaimed(claim Claim) (*os.File, error) {
	path := epochPath(claim.dir, claim.Epoch, segmentSuffix)
	segment, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := revokeEarlier(claim); err != nil {
		return nil, errors.Join(err, segment.Close())
	}
	return segment, nil
}

func revokeEarlier(claim Claim) error {
	latest, err := latestEpoch(claim.dir)
	if err != nil {
		return err
	}
	if latest > claim.Epoch {
		return fs.ErrExist
	}
	return eachClaimBelow(claim, Claim.Release)
}

func eachClaimBelow(claim Claim, do func(Claim) error) error {
	epochs, err := listEpochs(claim.dir, claimSuffix)
	if err != nil {
		return err
	}
	for _, epoch := range epochs {
		if epoch >= claim.Epoch {
			break
		}
		if err := do(Claim{claim.dir, epoch}); err != nil {
			return err
		}
	}
	return nil
}
