package output

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Three tasks write in turns, through three epochs that each leave blocks that were never committed.
func TestInterleavedOutputAcrossEpochs(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	var want [3][]byte
	var last [3]int64
	end := int64(Start)
	for epoch := range uint64(3) {
		writer, buffer := NewWriter(dir, epoch+1), Buffer{Position: end}
		for range 300 {
			slot := random.Uint32N(3)
			data := bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(1<<random.IntN(18)))
			last[slot] = buffer.Append(Block{Job: 1, Slot: slot, Stream: pb.Stream_STREAM_STDERR, Previous: last[slot], Data: data})
			want[slot] = append(want[slot], data...)
		}
		end = buffer.End()
		buffer.Append(Block{Job: 1, Stream: pb.Stream_STREAM_STDERR, Data: []byte("never committed")})
		check(t, writer.Store(buffer))
		check(t, writer.Close())
	}
	reader := NewReader(dir, end)
	defer reader.Close()
	for slot := range uint32(3) {
		var chained, scanned []byte
		for spans := []*pb.OutputSpan{{Through: last[slot]}}; len(spans) > 0; {
			blocks, rest, err := reader.Read(spans)
			check(t, err)
			for _, block := range blocks {
				chained = append(chained, block.Data...)
			}
			spans = rest
		}
		for from := int64(Start); from < end; {
			blocks, next, err := reader.Scan(from, func(b Block) bool { return b.Slot == slot })
			check(t, err)
			for _, block := range blocks {
				scanned = append(scanned, block.Data...)
			}
			from = next
		}
		tail, err := reader.ErrorTail(last[slot], 0, 5000)
		check(t, err)
		if len(want[slot]) < pageBytes {
			t.Fatal("the test no longer needs several pages")
		}
		if !bytes.Equal(chained, want[slot]) || !bytes.Equal(scanned, want[slot]) || !bytes.Equal(tail, want[slot][len(want[slot])-5000:]) {
			t.Errorf("slot %d: got %d and %d bytes, want %d", slot, len(chained), len(scanned), len(want[slot]))
		}
	}
}

func TestDamagedOutputIsNotReturned(t *testing.T) {
	dir, buffer := t.TempDir(), Buffer{Position: Start}
	position := buffer.Append(Block{Job: 1, Data: []byte("result")})
	check(t, NewWriter(dir, 1).Store(buffer))
	files, _ := filepath.Glob(dir + "/*")
	for offset := range buffer.Data {
		damaged := bytes.Clone(buffer.Data)
		damaged[offset] ^= 1
		check(t, os.WriteFile(files[0], damaged, 0o600))
		reader := NewReader(dir, buffer.End())
		if blocks, _, err := reader.Read([]*pb.OutputSpan{{Through: position}}); err == nil {
			t.Errorf("a changed byte at %d gave %v", offset, blocks)
		}
		reader.Close()
	}
}
