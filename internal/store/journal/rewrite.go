package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const rewrittenBatchBytes = 256 << 10

// A Rewriter says what takes each fact's place, and what follows the last.
type Rewriter interface {
	Rewrite(*pb.Fact) []*pb.Fact
	Rest() []*pb.Fact
}

// Rewrite replaces all segments by one of the next epoch, which accepts no earlier one. It appears whole or not at all.
// After ErrRevoked the writer must not be used; after any other error it can go on.
func (w *Writer) Rewrite(rewriter Rewriter) error {
	next := Claim{w.dir, w.Epoch + 1}
	// The name is of the claimed epoch, so no other server uses it.
	file, err := os.OpenFile(epochPath(w.dir, w.Epoch, draftSuffix), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	draft := &segmentWriter{file: file, epoch: next.Epoch}
	if err = draft.fill(w.dir, rewriter); err == nil {
		err = w.publish(next, file.Name())
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	w.mutex.Lock()
	old, oldFile := w.Claim, w.file
	w.Claim, w.segmentWriter = next, *draft
	w.mutex.Unlock()
	// Any later server starts from the new segment only if that was in place before it took over.
	if err := errors.Join(disk.Sync(w.dir), w.check()); err != nil {
		return fmt.Errorf("%w: %w", ErrRevoked, err)
	}
	return errors.Join(oldFile.Close(), old.Release(), removeBelow(next))
}

func (s *segmentWriter) fill(dir string, rewriter Rewriter) error {
	var facts []*pb.Fact
	size := 0
	if err := s.write(acceptance{}.appendTo(make([]byte, headerSize))); err != nil {
		return err
	}
	_, err := replay(dir, func(commit []*pb.Fact) (err error) {
		for _, fact := range commit {
			for _, kept := range rewriter.Rewrite(fact) {
				facts, size = append(facts, kept), size+proto.Size(kept)
			}
		}
		// A repair cuts between batches, and must not keep half a commit.
		if size >= rewrittenBatchBytes {
			err, facts, size = s.append(facts), nil, 0
		}
		return err
	})
	// With an empty batch at the end, damage to the last full one is not taken for a torn tail.
	return errors.Join(err, s.append(append(facts, rewriter.Rest()...)), s.append(nil))
}

func (w *Writer) publish(next Claim, draft string) error {
	holder, _, err := w.Read()
	if err != nil {
		return revokedIfMissing(err)
	}
	if err := disk.Create(next.path(), bytes.NewReader(holder)); err != nil {
		return err
	}
	// A server that took over before the next claim was made has not revoked that one.
	if err = w.check(); err == nil {
		err = disk.Link(draft, epochPath(w.dir, next.Epoch, segmentSuffix))
	}
	if err != nil {
		return errors.Join(err, next.Release())
	}
	return nil
}

func removeBelow(claim Claim) (err error) {
	for _, suffix := range []string{segmentSuffix, draftSuffix} {
		epochs, errList := listEpochs(claim.dir, suffix)
		for _, epoch := range slices.DeleteFunc(epochs, func(epoch uint64) bool { return epoch >= claim.Epoch }) {
			err = errors.Join(err, os.Remove(epochPath(claim.dir, epoch, suffix)))
		}
		err = errors.Join(err, errList)
	}
	return err
}
