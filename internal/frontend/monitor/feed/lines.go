package feed

import (
	"bytes"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/secret"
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
}

var escapeSequence = lazy.Regexp(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[@-~])`)

// Lines returns the last lines of a tail, each in the place where it began. cut is set if there are earlier ones.
func Lines(tail *pb.OutputTail) (lines []Line, cut bool) {
	type source struct {
		Line
		attempt uint32
	}
	// Blocks of several sources alternate, and may end within a line. This has the place of each such line.
	unended := map[source]int{}
	for _, b := range tail.GetBlocks() {
		from := source{Line{Index: b.Index, Member: b.Member, Stderr: b.Stream != pb.Stream_STREAM_STDOUT}, b.Attempt}
		for piece := range bytes.Lines(b.Data) {
			at, open := unended[from]
			if !open {
				at = len(lines)
				lines = append(lines, from.Line)
			}
			lines[at].Text += string(piece)
			if piece[len(piece)-1] == '\n' {
				delete(unended, from)
			} else {
				unended[from] = at
			}
		}
	}
	cut = tail.GetCut() || len(lines) > mostLines
	lines = lines[max(0, len(lines)-mostLines):]
	for i := range lines {
		lines[i].Text = Plain(lines[i].Text)
	}
	return lines, cut
}

// Plain takes colours and passwords out of a line, and keeps only the last state of a progress bar.
func Plain(line string) string {
	line = strings.TrimRight(escapeSequence().ReplaceAllString(line, ""), "\r\n")
	lastState := line[strings.LastIndexByte(line, '\r')+1:]
	return text.Shorten(secret.Mask(text.Valid(lastState)), longestLine)
}
