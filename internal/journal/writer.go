package journal

import (
	"errors"
	"fmt"
	"math"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/pb"
)

// Writer appends to the segment of the epoch that it has claimed.
type Writer struct {
	Claim
	file     *os.File
	sequence uint64
	length   int64
}

// Open becomes the journal's one writer, and gives every stored fact to apply. Before it revokes an earlier claim
// it asks objection, which returns an error if that claim's holder is still at work.
func Open(dir string, holder []byte, objection func(Claim) error, apply func(*pb.Fact) error) (*Writer, error) {
	claim, file, err := takeClaim(dir, holder, objection)
	if err != nil {
		return nil, err
	}
	w := &Writer{Claim: claim, file: file}
	if err := w.accept(apply); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// accept runs after the earlier claims are revoked, so it sees every batch that their holders acted on.
func (w *Writer) accept(apply func(*pb.Fact) error) error {
	accepted, err := replay(w.dir, apply)
	if err != nil {
		return err
	}
	// A killed server may have left its last batch in the page cache only.
	if accepted.epoch != 0 {
		if err := disk.Sync(epochPath(w.dir, accepted.epoch, segmentSuffix)); err != nil {
			return err
		}
	}
	if err := w.write(accepted.appendTo(make([]byte, headerSize))); err != nil {
		return err
	}
	return disk.Sync(w.dir)
}

// Append returns once the facts are durable and sure to be read by any later server. After a failure other than
// ErrRevoked it may be called again with the same facts.
func (w *Writer) Append(facts []*pb.Fact) error {
	frame, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(make([]byte, headerSize), &pb.Batch{Facts: facts})
	if err != nil {
		return err
	}
	if len(frame) > math.MaxInt32 {
		return fmt.Errorf("a batch of %d bytes is too large for the journal", len(frame))
	}
	return w.write(frame)
}

func (w *Writer) write(frame []byte) error {
	seal(frame, w.Epoch, w.sequence)
	if err := disk.WriteSynced(w.file, frame, w.length); err != nil {
		return err
	}
	if err := w.check(); err != nil {
		return err
	}
	w.sequence++
	w.length += int64(len(frame))
	return nil
}

// Close releases the claim.
func (w *Writer) Close() error { return errors.Join(w.file.Close(), w.Release()) }
