// Package journal stores batches of facts in one append-only segment for each server that has run on a workspace.
// docs/workspace.md describes the format and the hand-over between servers.
package journal

import (
	"encoding/binary"
	"hash/crc32"
)

// FormatVersion covers the journal and the output log.
const FormatVersion = 2

const (
	magic      = "MUST"
	headerSize = 32
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A frame is a header and a payload. Frame 0 of a segment holds an acceptance; the others hold a pb.Batch.
type header struct {
	version         uint32
	epoch, sequence uint64
	length          uint32
	checksum        uint32
}

// seal fills in the header of a frame whose payload is in place.
func seal(frame []byte, epoch, sequence uint64) {
	copy(frame, magic)
	binary.LittleEndian.PutUint32(frame[4:], FormatVersion)
	binary.LittleEndian.PutUint64(frame[8:], epoch)
	binary.LittleEndian.PutUint64(frame[16:], sequence)
	binary.LittleEndian.PutUint32(frame[24:], uint32(len(frame)-headerSize))
	binary.LittleEndian.PutUint32(frame[28:], checksum(frame, frame[headerSize:]))
}

func checksum(head, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(head[:headerSize-4], castagnoli), castagnoli, payload)
}

func parseHeader(head []byte) (_ header, hasMagic bool) {
	return header{
		version:  binary.LittleEndian.Uint32(head[4:]),
		epoch:    binary.LittleEndian.Uint64(head[8:]),
		sequence: binary.LittleEndian.Uint64(head[16:]),
		length:   binary.LittleEndian.Uint32(head[24:]),
		checksum: binary.LittleEndian.Uint32(head[28:]),
	}, string(head[:4]) == magic
}

// An acceptance says how much of the previous segment counts. What its writer adds later does not.
type acceptance struct {
	epoch  uint64
	length int64
}

func (a acceptance) appendTo(frame []byte) []byte {
	frame = binary.LittleEndian.AppendUint64(frame, a.epoch)
	return binary.LittleEndian.AppendUint64(frame, uint64(a.length))
}

func parseAcceptance(payload []byte) (acceptance, bool) {
	if len(payload) != 16 {
		return acceptance{}, false
	}
	return acceptance{binary.LittleEndian.Uint64(payload), int64(binary.LittleEndian.Uint64(payload[8:]))}, true
}
