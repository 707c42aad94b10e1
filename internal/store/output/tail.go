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
	return r.NearErrorTail(last, member, limit, maxErrorTailBlocks)
}

// NearErrorTail is ErrorTail among only so many of the last blocks.
func (r *Reader) NearErrorTail(last int64, member uint32, limit, searched int) ([]byte, error) {
	isWanted := func(b Block) bool { return (member == 0 || b.Member == member) && isStderr(b.Stream) }
	return joined(r.search(last, 0, limit, searched, isWanted))
}

// AttemptTail returns the last limit bytes that an attempt itself has written to one stream. If a member has failed it,
// they are that member's.
func (r *Reader) AttemptTail(attempt *pb.Attempt, stderr bool, limit int) ([]byte, error) {
	return joined(r.TailWhere(attempt.Output, attempt.Number, limit, func(b Block) bool {
		isOfMember := attempt.Member == 0 || b.Member == attempt.Member
		return isOfMember && isStderr(b.Stream) == stderr
	}))
}

// TailWhere returns the last limit bytes of the wanted blocks that lead up to one, oldest first. It goes back no
// further than to the attempt of that number. cut is set if there may be more.
func (r *Reader) TailWhere(last int64, first uint32, limit int, isWanted func(Block) bool) (
	blocks []Block, cut bool, _ error,
) {
	return r.search(last, first, limit, maxErrorTailBlocks, isWanted)
}

func (r *Reader) search(last int64, first uint32, room, searched int, isWanted func(Block) bool) (
	blocks []Block, cut bool, _ error,
) {
	position := last
	for ; position > 0 && room > 0 && searched > 0; searched-- {
		block, length, err := r.header(position)
		if err != nil {
			return nil, false, err
		}
		if block.Attempt < first {
			position = 0
			break
		}
		if isWanted(block) {
			data, err := r.data(position, length)
			if err != nil {
				return nil, false, err
			}
			block.Data = data[max(0, len(data)-room):]
			blocks = append(blocks, block)
			room -= len(data)
		}
		position = block.Previous
	}
	slices.Reverse(blocks)
	return blocks, position > 0 || room < 0, nil
}

func joined(blocks []Block, _ bool, err error) (data []byte, _ error) {
	for _, block := range blocks {
		data = append(data, block.Data...)
	}
	return data, err
}

func isStderr(stream pb.Stream) bool {
	switch stream {
	case pb.Stream_STREAM_STDERR, pb.Stream_STREAM_STDERR_EXCERPT, pb.Stream_STREAM_STDERR_FILE:
		return true
	}
	return false
}
