package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func alwaysRevoke(Claim) error { return nil }
func ignore(*pb.Fact) error    { return nil }

// write opens the next epoch, and stores each number as a batch. It returns the segment's length after each.
func write(t *testing.T, dir string, numbers ...int64) (w *Writer, lengths []int) {
	t.Helper()
	w, err := Open(dir, nil, alwaysRevoke, ignore)
	check(t, err)
	t.Cleanup(func() { _ = w.Close() })
	for _, n := range numbers {
		check(t, w.Append([]*pb.Fact{{Time: n}}))
		lengths = append(lengths, int(w.length))
	}
	return w, lengths
}

func expect(t *testing.T, dir string, want ...int64) {
	t.Helper()
	var got []int64
	check(t, Replay(dir, func(fact *pb.Fact) error {
		got = append(got, fact.Time)
		return nil
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestATailCutAtAnyOffsetOpens(t *testing.T) {
	source := t.TempDir()
	write(t, source, 1)
	_, lengths := write(t, source, 2, 3)
	whole, err := os.ReadFile(epochPath(source, 2, segmentSuffix))
	check(t, err)
	for cut := range len(whole) + 1 {
		// A crash may also leave zeros where the write did not arrive.
		for _, padding := range []int{0, 100} {
			dir := t.TempDir()
			check(t, os.CopyFS(dir, os.DirFS(source)))
			data := append(slices.Clone(whole[:cut]), make([]byte, padding)...)
			check(t, os.WriteFile(epochPath(dir, 2, segmentSuffix), data, 0o600))
			want := []int64{1}
			for i, length := range lengths {
				if bytes.HasPrefix(data, whole[:length]) {
					want = append(want, int64(i+2))
				}
			}
			write(t, dir, 9)
			expect(t, dir, append(want, 9)...)
		}
	}
}

func TestDamageBeforeTheLastBatchIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, first := write(t, dir, 1, 2)
	_, second := write(t, dir, 3, 4)
	for epoch, length := range map[uint64]int{1: first[1], 2: second[0]} {
		path := epochPath(dir, epoch, segmentSuffix)
		whole, err := os.ReadFile(path)
		check(t, err)
		for offset := range length {
			damaged := slices.Clone(whole)
			damaged[offset] ^= 0x10
			check(t, os.WriteFile(path, damaged, 0o600))
			damage, ok := errors.AsType[*DamageError](Replay(dir, ignore))
			isNamed := ok && damage.Path == path && damage.Offset <= int64(offset)
			if !isNamed {
				t.Fatalf("a changed byte at %d of segment %d gave %v", offset, epoch, damage)
			}
		}
		check(t, os.WriteFile(path, whole, 0o600))
	}
	check(t, os.Remove(epochPath(dir, 1, segmentSuffix)))
	if _, err := Open(dir, nil, alwaysRevoke, ignore); err == nil {
		t.Fatal("a journal with a missing segment was opened")
	}
}

func TestAReplacedWriterIsFenced(t *testing.T) {
	dir := t.TempDir()
	old, _ := write(t, dir, 1)
	busy := errors.New("busy")
	if _, err := Open(dir, nil, func(Claim) error { return busy }, ignore); !errors.Is(err, busy) {
		t.Fatalf("a refusal to revoke gave %v", err)
	}
	check(t, old.Append([]*pb.Fact{{Time: 2}}))

	write(t, dir, 3)
	if err := old.Append([]*pb.Fact{{Time: 99}}); !errors.Is(err, ErrRevoked) {
		t.Fatalf("the old writer's append got %v", err)
	}
	if err := old.Touch(); !errors.Is(err, ErrRevoked) {
		t.Fatalf("the old writer's touch got %v", err)
	}
	expect(t, dir, 1, 2, 3)
}

func TestALaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, lengths := write(t, dir, 1, 2)
	path := epochPath(dir, 1, segmentSuffix)
	data, err := os.ReadFile(path)
	check(t, err)
	last := data[lengths[0]:]
	last[4] = FormatVersion + 1
	binary.LittleEndian.PutUint32(last[headerSize-4:], checksum(last, last[headerSize:]))
	check(t, os.WriteFile(path, data, 0o600))
	if err := Replay(dir, ignore); err == nil || !strings.Contains(err.Error(), "upgrade muster") {
		t.Fatalf("got %v", err)
	}
}

func TestSalvageKeepsWhatComesBeforeAnyDamage(t *testing.T) {
	source := t.TempDir()
	_, first := write(t, source, 1, 2)
	_, second := write(t, source, 3, 4)
	write(t, source, 5)
	for epoch, lengths := range map[uint64][]int{1: first, 2: second} {
		for offset := 0; offset < lengths[1]; offset += 3 {
			dir := t.TempDir()
			check(t, os.CopyFS(dir, os.DirFS(source)))
			data, err := os.ReadFile(epochPath(dir, epoch, segmentSuffix))
			check(t, err)
			data[offset] ^= 0x10
			check(t, os.WriteFile(epochPath(dir, epoch, segmentSuffix), data, 0o600))
			w, err := Salvage(dir, nil, alwaysRevoke, ignore, func(uint64) error { return nil })
			check(t, err)
			check(t, w.Append([]*pb.Fact{{Time: 9}}))
			check(t, w.Close())
			kept := 2 * (epoch - 1)
			if offset >= lengths[0] {
				kept++
			}
			expect(t, dir, append([]int64{1, 2, 3}[:kept], 9)...)
		}
	}
}

// oddOnly keeps the facts of odd times, and adds one of time 7. It calls meanwhile when it has read all.
type oddOnly struct{ meanwhile func() }

func (oddOnly) Rewrite(fact *pb.Fact) []*pb.Fact {
	if fact.Time%2 == 0 {
		return nil
	}
	return []*pb.Fact{fact}
}

func (o oddOnly) Rest() []*pb.Fact {
	o.meanwhile()
	return []*pb.Fact{{Time: 7}}
}

func TestARewriteReplacesAllSegmentsUnlessItIsOvertaken(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, 1, 2)
	w, _ := write(t, dir, 3, 4)
	check(t, w.Rewrite(oddOnly{func() { expect(t, dir, 1, 2, 3, 4) }}))
	check(t, w.Append([]*pb.Fact{{Time: 8}}))
	check(t, w.Touch())
	expect(t, dir, 1, 3, 7, 8)
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Fatal(files)
	}
	if err := w.Rewrite(oddOnly{func() { write(t, dir, 10) }}); !errors.Is(err, ErrRevoked) {
		t.Fatal(err)
	}
	expect(t, dir, 1, 3, 7, 8, 10)
}

// No damage keeps the part before it from being read.
func FuzzSegment(f *testing.F) {
	segment, err := os.ReadFile("../../../test/testdata/format-1/workspace/journal/000002.log")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(segment)
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		check(t, os.WriteFile(epochPath(dir, 2, segmentSuffix), data, 0o600))
		if err := Replay(dir, ignore); err == nil || IsDamage(err) {
			check(t, ReplayIntact(dir, ignore))
		}
	})
}

func TestARewriteKeepsEachCommitInOneBatch(t *testing.T) {
	dir := t.TempDir()
	w, _ := write(t, dir)
	check(t, w.Append([]*pb.Fact{{Time: 1, Request: strings.Repeat("x", rewrittenBatchBytes)}, {Time: 3}}))
	check(t, w.Rewrite(oddOnly{func() {}}))
	var sizes []int
	_, err := replay(dir, func(facts []*pb.Fact) error {
		sizes = append(sizes, len(facts))
		return nil
	})
	if err != nil || !slices.Equal(sizes, []int{2, 1, 0}) {
		t.Fatal(sizes, err)
	}
}
