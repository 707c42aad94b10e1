// Package output keeps all tasks' output in one log of checksummed blocks, with a file for each epoch.
//
// A position is an offset in the whole log. Each block points to the previous one of its attempt, and the journal
// holds each attempt's last position and the log's length. So the journal is the index, and blocks that were
// written but never committed are out of reach.
package output

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Start is the position of the first block. Position 0 means "none".
const Start = 1

const headerSize = 36

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Block is a piece of one stream of one attempt.
type Block struct {
	Job, Slot, Attempt uint32
	// Member is 1 plus its number in a gang, and otherwise 0.
	Member   uint32
	Stream   pb.Stream
	Previous int64
	Data     []byte
	// Position is set in a block that has been read.
	Position int64
}

func (b Block) appendTo(log []byte) []byte {
	start := len(log)
	// The first field is the checksum, which is filled in last.
	for _, field := range [...]uint32{0, uint32(len(b.Data)), b.Job, b.Slot, b.Attempt, b.Member, uint32(b.Stream)} {
		log = binary.LittleEndian.AppendUint32(log, field)
	}
	log = binary.LittleEndian.AppendUint64(log, uint64(b.Previous))
	log = append(log, b.Data...)
	binary.LittleEndian.PutUint32(log[start:], crc32.Checksum(log[start+4:], castagnoli))
	return log
}

// parseHeader returns a block without its data, and the data's length.
func parseHeader(raw []byte) (Block, int64) {
	field := func(i int) uint32 { return binary.LittleEndian.Uint32(raw[4*i:]) }
	return Block{
		Job: field(2), Slot: field(3), Attempt: field(4), Member: field(5), Stream: pb.Stream(field(6)),
		Previous: int64(binary.LittleEndian.Uint64(raw[28:])),
	}, int64(field(1))
}

func intact(raw []byte) bool {
	return binary.LittleEndian.Uint32(raw) == crc32.Checksum(raw[4:], castagnoli)
}

// Buffer gathers the blocks of one commit.
type Buffer struct {
	// Position is where Data goes in the log.
	Position int64
	Data     []byte
	volume   Volume
}

// Volume counts the bytes that tasks have written, by where they are meant to go.
type Volume struct{ ForPrinting, ForFiles int64 }

// Append adds a block, and returns its position.
func (b *Buffer) Append(block Block) int64 {
	switch block.Stream {
	case pb.Stream_STREAM_STDOUT_FILE, pb.Stream_STREAM_STDERR_FILE:
		b.volume.ForFiles += int64(len(block.Data))
	case pb.Stream_STREAM_STDERR_EXCERPT:
		// It is a copy from a file.
	default:
		b.volume.ForPrinting += int64(len(block.Data))
	}
	position := b.End()
	b.Data = block.appendTo(b.Data)
	return position
}

// End is the log's length once the buffer is stored.
func (b *Buffer) End() int64 { return b.Position + int64(len(b.Data)) }
