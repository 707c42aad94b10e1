package journal

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Replay gives every stored fact to apply, in order. It changes nothing, and is safe while a server writes.
func Replay(dir string, apply func(*pb.Fact) error) error {
	_, err := replay(dir, factByFact(apply))
	return err
}

// A batchReader takes the facts of one commit.
type batchReader func([]*pb.Fact) error

func factByFact(apply func(*pb.Fact) error) batchReader {
	return func(facts []*pb.Fact) error {
		for _, fact := range facts {
			if err := apply(fact); err != nil {
				return err
			}
		}
		return nil
	}
}

// Fingerprint changes whenever the journal does.
func Fingerprint(dir string) string {
	epochs, _ := listEpochs(dir, segmentSuffix)
	if len(epochs) == 0 {
		return ""
	}
	// Opening a file makes NFS ask the server; a stat may be answered from a cache.
	newest, err := openSegment(dir, epochs[len(epochs)-1], wholeFile)
	if err != nil {
		return ""
	}
	defer newest.close()
	return fmt.Sprint(newest.epoch, newest.limit)
}

// replay also returns how much of the newest segment it read.
func replay(dir string, apply batchReader) (last acceptance, err error) {
	chain, err := acceptedChain(dir)
	if err != nil {
		return last, err
	}
	for _, segment := range slices.Backward(chain) {
		if last, err = replaySegment(dir, segment, apply); err != nil {
			return last, err
		}
	}
	return last, nil
}

// acceptedChain lists the segments that count, newest first.
func acceptedChain(dir string) ([]acceptance, error) {
	epochs, err := listEpochs(dir, segmentSuffix)
	if err != nil {
		return nil, err
	}
	return chainOf(dir, epochs)
}

// chainOf starts at the newest of the epochs whose server has stored anything.
func chainOf(dir string, epochs []uint64) ([]acceptance, error) {
	for _, epoch := range slices.Backward(epochs) {
		chain, err := chainFrom(dir, epoch)
		if err != nil || len(chain) > 0 {
			return chain, err
		}
	}
	return nil, nil
}

// chainFrom follows each segment to the one that it accepts. It returns none if the first has no frame.
func chainFrom(dir string, newest uint64) ([]acceptance, error) {
	var chain []acceptance
	segment := acceptance{newest, wholeFile}
	for segment.epoch != 0 {
		previous, err := readAcceptance(dir, segment)
		if errors.Is(err, io.EOF) && len(chain) == 0 {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		chain = append(chain, segment)
		segment = previous
	}
	return chain, nil
}

func readAcceptance(dir string, segment acceptance) (acceptance, error) {
	reader, err := openSegment(dir, segment.epoch, segment.length)
	if err != nil {
		return acceptance{}, err
	}
	defer reader.close()
	payload, err := reader.read()
	if err != nil {
		return acceptance{}, err
	}
	previous, ok := parseAcceptance(payload)
	if !ok || previous.epoch >= segment.epoch {
		return previous, reader.damage("it does not name an earlier segment")
	}
	return previous, nil
}

// A decodedBatch is a frame's facts, or why the reading has stopped there.
type decodedBatch struct {
	facts []*pb.Fact
	start int64
	err   error
}

// replaySegment decodes on another core, as that takes about as long as to apply.
func replaySegment(dir string, segment acceptance, apply batchReader) (acceptance, error) {
	reader, err := openSegment(dir, segment.epoch, segment.length)
	if err != nil {
		return segment, err
	}
	defer reader.close()
	const batchesAhead = 4
	batches := make(chan decodedBatch, batchesAhead)
	stop := make(chan struct{})
	var decoder sync.WaitGroup
	defer decoder.Wait()
	defer close(stop)
	decoder.Go(func() { reader.decodeAll(batches, stop) })
	for {
		batch := <-batches
		if errors.Is(batch.err, io.EOF) {
			return acceptance{segment.epoch, batch.start}, nil
		}
		if batch.err != nil {
			return segment, batch.err
		}
		if err := apply(batch.facts); err != nil {
			return segment, reader.faultAt(batch.start, err)
		}
	}
}

// decodeAll sends batches up to the first that has an error, which is io.EOF at the end.
func (r *segmentReader) decodeAll(batches chan<- decodedBatch, stop <-chan struct{}) {
	for {
		batch := r.decodeNext()
		select {
		case batches <- batch:
		case <-stop:
			return
		}
		if batch.err != nil {
			return
		}
	}
}

func (r *segmentReader) decodeNext() decodedBatch {
	start := r.offset
	payload, err := r.read()
	switch {
	case err != nil:
		return decodedBatch{start: start, err: err}
	case start == 0:
		// The first frame is the acceptance.
		return r.decodeNext()
	}
	var batch pb.Batch
	if err := proto.Unmarshal(payload, &batch); err != nil {
		return decodedBatch{err: r.faultAt(start, err)}
	}
	return decodedBatch{facts: batch.Facts, start: start}
}

func (r *segmentReader) faultAt(offset int64, err error) error {
	return fmt.Errorf("the journal %s, at byte %d: %w", r.file.Name(), offset, err)
}
