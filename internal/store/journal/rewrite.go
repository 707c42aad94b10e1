package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"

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
	if err := draft.fill(w.dir, rewriter); err != nil {
		return errors.Join(err, file.Close())
	}
	if err := w.publish(next, file.Name()); err != nil {
		return errors.Join(err, file.Close())
	}
	oldClaim := w.Claim
	oldFile := w.file
	w.mutex.Lock()
	w.Claim = next
	w.segmentWriter = *draft
	w.mutex.Unlock()
	// Any later server starts from the new segment only if that was in place before it took over.
	if err := errors.Join(disk.Sync(w.dir), w.check()); err != nil {
		return fmt.Errorf("%w: %w", ErrRevoked, err)
	}
	return errors.Join(oldFile.Close(), oldClaim.Release(), removeBelow(next))
}

// fill writes the rewritten facts of the whole journal to a new segment.
func (s *segmentWriter) fill(dir string, rewriter Rewriter) error {
	if err := s.writeAcceptance(acceptance{}); err != nil {
		return err
	}
	var facts []*pb.Fact
	size := 0
	_, err := replay(dir, func(commit []*pb.Fact) error {
		for _, fact := range commit {
			for _, kept := range rewriter.Rewrite(fact) {
				facts = append(facts, kept)
				size += proto.Size(kept)
			}
		}
		// A batch ends only where a commit does, since a repair cuts between batches and must not keep half a commit.
		if size < rewrittenBatchBytes {
			return nil
		}
		full := facts
		facts, size = nil, 0
		return s.append(full)
	})
	if err != nil {
		return err
	}
	if err := s.append(append(facts, rewriter.Rest()...)); err != nil {
		return err
	}
	// With an empty batch at the end, damage to the last full one is not taken for a torn tail.
	return s.append(nil)
}

// publish claims the next epoch, and makes the draft its segment.
func (w *Writer) publish(next Claim, draft string) error {
	holder, _, err := w.Read()
	if err != nil {
		return revokedIfMissing(err)
	}
	if err := disk.Create(next.path(), bytes.NewReader(holder)); err != nil {
		return err
	}
	// A server that took over before the next claim was made has not revoked that one.
	if err := w.check(); err != nil {
		return errors.Join(err, next.Release())
	}
	if err := disk.Link(draft, epochPath(w.dir, next.Epoch, segmentSuffix)); err != nil {
		return errors.Join(err, next.Release())
	}
	return nil
}

// removeBelow removes the segments and drafts of earlier epochs, as many as it can.
func removeBelow(claim Claim) error {
	var errs []error
	for _, suffix := range []string{segmentSuffix, draftSuffix} {
		epochs, err := listEpochs(claim.dir, suffix)
		errs = append(errs, err)
		for _, epoch := range epochs {
			if epoch < claim.Epoch {
				errs = append(errs, os.Remove(epochPath(claim.dir, epoch, suffix)))
			}
		}
	}
	return errors.Join(errs...)
}
