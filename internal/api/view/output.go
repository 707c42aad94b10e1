package view

import (
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Output is a piece of what an attempt wrote. It may end in the middle of a line.
type Output struct {
	Index   int64
	Name    string
	Attempt int
	// Member is ROLE:RANK in a gang, or "mpiexec".
	Member string
	Stderr bool
	Data   []byte
	// End marks the attempt's last piece, which has no data.
	End bool
}

// OutputOf decodes what users are shown of some blocks.
func OutputOf(blocks []*pb.Block) []Output {
	output := make([]Output, 0, len(blocks))
	for _, b := range blocks {
		if b.Stream == pb.Stream_STREAM_STDERR_EXCERPT {
			continue
		}
		output = append(output, Output{
			Index: b.Index, Name: b.Name, Attempt: int(b.Attempt), Member: b.Member, Data: b.Data,
			Stderr: b.Stream == pb.Stream_STREAM_STDERR, End: b.Stream == pb.Stream_STREAM_END,
		})
	}
	return output
}
