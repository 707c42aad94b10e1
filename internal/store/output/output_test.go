package output

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestMain makes rapid's checks few and repeatable, unless flags say otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "5")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

const slots = 3

// A storedLog is a log on disk, with what each task has written to it.
type storedLog struct {
	end  int64
	last [slots]int64
	want [slots][]byte
}

// drawLog has tasks write in turns, through three epochs that each leave a block that was never committed.
func drawLog(t *rapid.T, dir string) storedLog {
	log := storedLog{end: Start}
	for epoch := range uint64(3) {
		buffer := Buffer{Position: log.end}
		write := func(slot uint32, size int) {
			data := bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, size)
			block := Block{Job: 1, Slot: slot, Stream: pb.Stream_STREAM_STDERR, Previous: log.last[slot], Data: data}
			log.last[slot] = buffer.Append(block)
			log.want[slot] = append(log.want[slot], data...)
		}
		// Each task gets more than a page in all, so that reading it takes several calls.
		for slot := range uint32(slots) {
			write(slot, pageBytes/2)
		}
		for range rapid.IntRange(20, 300).Draw(t, "blocks") {
			write(rapid.Uint32Range(0, slots-1).Draw(t, "slot"), rapid.IntRange(1, 8*windowBytes).Draw(t, "size"))
		}
		log.end = buffer.End()
		buffer.Append(Block{Job: 1, Stream: pb.Stream_STREAM_STDERR, Data: []byte("never committed")})
		writer := NewWriter(dir, epoch+1)
		check(t, writer.Store(buffer))
		check(t, writer.Close())
	}
	return log
}

func readAll(t rapid.TB, reader *Reader, last int64) (data []byte) {
	spans := []*pb.OutputSpan{{Through: last}}
	for len(spans) > 0 {
		blocks, rest, err := reader.Read(spans)
		check(t, err)
		for _, block := range blocks {
			data = append(data, block.Data...)
		}
		spans = rest
	}
	return data
}

func scanAll(t rapid.TB, reader *Reader, slot uint32) (data []byte) {
	for from := int64(Start); from < reader.end; {
		blocks, next, err := reader.Scan(from, func(b Block) bool { return b.Slot == slot })
		check(t, err)
		for _, block := range blocks {
			data = append(data, block.Data...)
		}
		from = next
	}
	return data
}

func TestInterleavedOutputAcrossEpochs(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		defer func() { _ = os.RemoveAll(dir) }()
		log := drawLog(t, dir)
		reader := NewReader(dir, log.end)
		defer reader.Close()
		for slot := range uint32(slots) {
			want := log.want[slot]
			if got := readAll(t, reader, log.last[slot]); !bytes.Equal(got, want) {
				t.Errorf("slot %d: Read gave %d bytes that differ from the %d written", slot, len(got), len(want))
			}
			if got := scanAll(t, reader, slot); !bytes.Equal(got, want) {
				t.Errorf("slot %d: Scan gave %d bytes that differ from the %d written", slot, len(got), len(want))
			}
			tail, err := reader.ErrorTail(log.last[slot], 0, 5000)
			check(t, err)
			if !bytes.Equal(tail, want[len(want)-5000:]) {
				t.Errorf("slot %d: ErrorTail gave %d bytes that are not the last 5000", slot, len(tail))
			}
		}
	})
}

func TestDamagedOutputIsNotReturned(t *testing.T) {
	dir := t.TempDir()
	buffer := Buffer{Position: Start}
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
