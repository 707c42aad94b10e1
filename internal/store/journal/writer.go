package journal

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Writer appends to the segment of the epoch that it has claimed. Only Touch may be called beside other methods.
type Writer struct {
	// mutex guards a change of the claim.
	mutex sync.Mutex
	Claim
	segmentWriter
}

type segmentWriter struct {
	file            *os.File
	epoch, sequence uint64
	length          int64
}

// Open becomes the journal's one writer, and gives every stored fact to apply. Before it revokes an earlier claim
// it asks mayRevoke, which returns an error if that claim's holder is still at work.
func Open(dir string, holder []byte, mayRevoke func(Claim) error, apply func(*pb.Fact) error) (*Writer, error) {
	return open(dir, holder, mayRevoke, func(uint64) (acceptance, error) { return replay(dir, factByFact(apply)) })
}

// open calls read after the earlier claims are revoked, so that read sees every batch that their holders acted on.
func open(
	dir string, holder []byte, mayRevoke func(Claim) error, read func(epoch uint64) (acceptance, error),
) (*Writer, error) {
	claim, file, err := takeClaim(dir, holder, mayRevoke)
	if err != nil {
		return nil, err
	}
	w := &Writer{Claim: claim, segmentWriter: segmentWriter{file: file, epoch: claim.Epoch}}
	if err := refreshNewest(claim); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	accepted, err := read(claim.Epoch)
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	if err := w.accept(accepted); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// refreshNewest makes this host drop what it has cached of the segment that was written last. With a stale size, that
// segment would be accepted without its last batches.
func refreshNewest(claim Claim) error {
	epochs, err := listEpochs(claim.dir, segmentSuffix)
	if err != nil {
		return err
	}
	for _, epoch := range slices.Backward(epochs) {
		if epoch >= claim.Epoch {
			continue
		}
		if err := disk.Touch(epochPath(claim.dir, epoch, segmentSuffix)); err != nil {
			return err
		}
		// A server that died as it started has left a segment that does not count.
		if _, err := readAcceptance(claim.dir, acceptance{epoch, wholeFile}); err == nil {
			break
		}
	}
	return nil
}

func (w *Writer) accept(accepted acceptance) error {
	// A killed server may have left its last batch in the page cache only.
	if accepted.epoch != 0 {
		if err := disk.Sync(epochPath(w.dir, accepted.epoch, segmentSuffix)); err != nil {
			return err
		}
	}
	if err := w.writeAcceptance(accepted); err != nil {
		return err
	}
	if err := w.check(); err != nil {
		return err
	}
	return disk.Sync(w.dir)
}

// Append returns once the facts are durable and sure to be read by any later server. After a failure other than
// ErrRevoked it may be called again with the same facts.
func (w *Writer) Append(facts []*pb.Fact) error {
	before := w.segmentWriter
	if err := w.append(facts); err != nil {
		return err
	}
	if err := w.check(); err != nil {
		w.segmentWriter = before
		return err
	}
	return nil
}

func (s *segmentWriter) writeAcceptance(accepted acceptance) error {
	return s.write(accepted.appendTo(make([]byte, headerSize)))
}

func (s *segmentWriter) append(facts []*pb.Fact) error {
	options := proto.MarshalOptions{Deterministic: true}
	frame, err := options.MarshalAppend(make([]byte, headerSize), &pb.Batch{Facts: facts})
	if err != nil {
		return err
	}
	if len(frame) > math.MaxInt32 {
		return fmt.Errorf("a batch of %d bytes is too large for the journal", len(frame))
	}
	return s.write(frame)
}

// write takes a frame with room for its header. It moves on only if the frame is stored.
func (s *segmentWriter) write(frame []byte) error {
	seal(frame, s.epoch, s.sequence)
	if err := disk.WriteSynced(s.file, frame, s.length); err != nil {
		return err
	}
	s.sequence++
	s.length += int64(len(frame))
	return nil
}

// DropUnstored removes what a failed Append has left, unless a later server may have accepted that.
func (w *Writer) DropUnstored() error {
	if err := w.check(); err != nil {
		return err
	}
	return errors.Join(w.file.Truncate(w.length), w.file.Sync())
}

// Reopen replaces a handle that the file system may no longer know.
func (w *Writer) Reopen() error {
	// A later server may have removed the segment.
	if err := w.check(); err != nil {
		return err
	}
	return disk.Reopen(&w.file, epochPath(w.dir, w.Epoch, segmentSuffix))
}

// Touch tells other hosts that the writer lives. It returns ErrRevoked if the claim is gone.
func (w *Writer) Touch() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.check()
}

// Close releases the claim.
func (w *Writer) Close() error { return errors.Join(w.file.Close(), w.Release()) }
