package feed

import (
	"cmp"
	"slices"
	"sort"

	"github.com/muster-hpc/muster/internal/base/terminal"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	mostLines   = 500
	longestLine = 4000
)

// Line is a line of a task's output, as a terminal would leave it.
type Line struct {
	// Index is the task's, and Member is set in a gang.
	Index  int64
	Member string
	Stderr bool
	Text   string
	// block is the position of the one in which it began.
	block int
}

// A stream is the blocks of one source, which has a terminal to itself.
type stream struct {
	source Line
	data   []byte
	// For each of its blocks, these have the position among all, and where in data it ends.
	blocks, ends []int
}

// Lines returns the last lines of a tail, each in the place where it began. cut is set if there are earlier ones.
func Lines(tail *pb.OutputTail) (lines []Line, cut bool) {
	for _, s := range streamsOf(tail.GetBlocks()) {
		for _, shown := range terminal.Render(s.data) {
			line := s.source
			line.Text = text.Shorten(shown.Text, longestLine)
			line.block = s.blocks[sort.SearchInts(s.ends, shown.Offset+1)]
			lines = append(lines, line)
		}
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Compare(a.block, b.block) })
	return lines[max(0, len(lines)-mostLines):], tail.GetCut() || len(lines) > mostLines
}

type streamKey struct {
	source  Line
	attempt uint32
}

func streamsOf(blocks []*pb.Block) map[streamKey]*stream {
	streams := map[streamKey]*stream{}
	for position, b := range blocks {
		from := streamKey{Line{Index: b.Index, Member: b.Member, Stderr: b.Stream != pb.Stream_STREAM_STDOUT}, b.Attempt}
		if streams[from] == nil {
			streams[from] = &stream{source: from.source}
		}
		s := streams[from]
		s.data = append(s.data, b.Data...)
		s.blocks, s.ends = append(s.blocks, position), append(s.ends, len(s.data))
	}
	return streams
}
