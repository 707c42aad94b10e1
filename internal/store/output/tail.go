package output

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// maxErrorTailBlocks bounds the search for standard error in an attempt that has written little of it.
const maxErrorTailBlocks = 100_000

// Tail returns the newest blocks of the attempts whose last blocks are given, in the order of their arrival, until it
// has so many bytes or blocks. cut is set if there are older ones.
func (r *Reader) Tail(last []int64, maxBytes, maxBlocks int) (blocks []Block, cut bool, err error) {
	// heads has each attempt's newest block that has not been taken, in ascending order.
	heads := slices.Sorted(slices.Values(last))
	room := maxBytes
	for len(heads) > 0 {
		if room <= 0 || len(blocks) >= maxBlocks {
			cut = true
			break
		}
		block, err := r.block(heads[len(heads)-1])
		if err != nil {
			return nil, false, err
		}
		heads = heads[:len(heads)-1]
		if block.Previous > 0 {
			at, _ := slices.BinarySearch(heads, block.Previous)
			heads = slices.Insert(heads, at, block.Previous)
		}
		if extra := len(block.Data) - room; extra > 0 {
			block.Data = block.Data[extra:]
			cut = true
		}
		blocks = append(blocks, block)
		room -= len(block.Data)
	}
	slices.Reverse(blocks)
	return blocks, cut, nil
}

// ErrorTail returns the last limit bytes of the standard error of the attempt whose last block is given: that of
// one member, or all of it if member is 0.
func (r *Reader) ErrorTail(last int64, member uint32, limit int) ([]byte, error) {
	isWanted := func(b Block) bool { return (member == 0 || b.Member == member) && isStderr(b.Stream) }
	return r.tailWhere(last, 0, limit, isWanted)
}

// AttemptTail returns the last limit bytes that an attempt itself has written to one stream. If a member has failed it,
// they are that member's.
func (r *Reader) AttemptTail(attempt *pb.Attempt, stderr bool, limit int) ([]byte, error) {
	return r.tailWhere(attempt.Output, attempt.Number, limit, func(b Block) bool {
		isOfMember := attempt.Member == 0 || b.Member == attempt.Member
		return isOfMember && isStderr(b.Stream) == stderr
	})
}

// tailWhere goes back no further than to the attempt of that number.
func (r *Reader) tailWhere(last int64, first uint32, limit int, isWanted func(Block) bool) ([]byte, error) {
	var tail []byte
	position := last
	for range maxErrorTailBlocks {
		if position <= 0 || len(tail) >= limit {
			break
		}
		block, length, err := r.header(position)
		if err != nil {
			return nil, err
		}
		if block.Attempt < first {
			break
		}
		if isWanted(block) {
			data, err := r.data(position, length)
			if err != nil {
				return nil, err
			}
			tail = append(data, tail...)
		}
		position = block.Previous
	}
	return tail[max(0, len(tail)-limit):], nil
}

func isStderr(stream pb.Stream) bool {
	switch stream {
	case pb.Stream_STREAM_STDERR, pb.Stream_STREAM_STDERR_EXCERPT, pb.Stream_STREAM_STDERR_FILE:
		return true
	}
	return false
}
