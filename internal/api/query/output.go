package query

import (
	"context"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

const longestWatch = 30 * time.Second

// Watch says how a target stands, and may add its output since the cursor. It first waits, for as long as the request
// allows, until the target has finished or has new output.
func (s *Service) Watch(ctx context.Context, request *pb.WatchRequest) (*pb.WatchResponse, error) {
	s.awaitChange(ctx, request)
	response := &pb.WatchResponse{Cursor: request.Cursor}
	var watched core.Target
	var start, end int64
	var gaps output.Gaps
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		watched = target
		response.Job = target.Job()
		response.Target = target.String()
		response.State = target.State()
		response.Warnings, response.Stranded = c.Outlook(target)
		response.Attempts = target.Attempts()
		if request.Estimate {
			response.Estimate = c.Forecast().Jobs[response.Job.Id]
		}
		start, end = target.Output()
		gaps = c.Freed()
	})
	if err != nil || !request.Output {
		return response, err
	}

	log := output.NewReader(s.OutputDir, end)
	defer log.Close()
	log.Gaps = gaps
	blocks, next, err := log.Scan(max(start, request.Cursor), func(b output.Block) bool {
		_, isIncluded := watched.Own(b)
		return isIncluded && mayWant(request, b)
	})
	if err != nil {
		return nil, dataLoss(err)
	}
	blocks = ownBlocks(watched, blocks)
	hasEarlier := len(blocks) > 0 && blocks[0].Position < request.EarlierEnd
	mayHaveFinal := len(blocks) > 0 && request.Final
	if hasEarlier || mayHaveFinal {
		err := s.readTarget(ctx, response.Target, func(_ *core.Core, target core.Target) {
			blocks, response.Spans = selectBlocks(request, target, blocks)
		})
		if err != nil {
			return nil, err
		}
	}
	for _, b := range blocks {
		response.Blocks = append(response.Blocks, encodeBlock(watched, b))
	}
	response.Cursor = next
	response.More = next < end
	return response, nil
}

func (s *Service) awaitChange(ctx context.Context, request *pb.WatchRequest) {
	ctx, cancel := context.WithTimeout(ctx, min(time.Duration(request.Wait), longestWatch))
	defer cancel()
	s.Source.Await(ctx, func(c *core.Core) bool {
		target, err := c.Find(request.Target)
		if err != nil {
			return true
		}
		_, end := target.Output()
		hasNewOutput := request.Output && end > request.Cursor
		return hasNewOutput || target.IsFinished()
	})
}

// isForFile reports whether a block goes to a --stdout or --stderr file.
func isForFile(b output.Block) bool {
	return b.Stream == pb.Stream_STREAM_STDOUT_FILE || b.Stream == pb.Stream_STREAM_STDERR_FILE
}

// mayWant rules out the blocks that a request does not want, as far as that can be told without the core.
func mayWant(request *pb.WatchRequest, b output.Block) bool {
	switch b.Stream {
	case pb.Stream_STREAM_STDOUT:
		return !request.Final
	case pb.Stream_STREAM_END:
		return true
	}
	return !isForFile(b) && b.Position >= request.EarlierEnd
}

// selectBlocks drops the earlier blocks of attempts that others have replaced. For a request of final output, it also
// returns where to read that of each task that has ended.
func selectBlocks(request *pb.WatchRequest, target core.Target, blocks []output.Block) (
	kept []output.Block, ended []*pb.OutputSpan,
) {
	for _, b := range blocks {
		mayEndTask := request.Final && b.Stream == pb.Stream_STREAM_END
		if mayEndTask && target.IsFinal(b) {
			ended = append(ended, &pb.OutputSpan{Through: b.Position})
		}
		if b.Position >= request.EarlierEnd || target.Counts(b) {
			kept = append(kept, b)
		}
	}
	return kept, ended
}

// ReadOutput returns one page of some attempts' output, and the spans that are left.
func (s *Service) ReadOutput(ctx context.Context, request *pb.ReadOutputRequest) (*pb.ReadOutputResponse, error) {
	var owner core.Target
	var end int64
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		owner = target
		end = c.OutputEnd()
	})
	if err != nil {
		return nil, err
	}
	log := output.NewReader(s.OutputDir, end)
	defer log.Close()
	blocks, rest, err := log.Read(request.Spans)
	response := &pb.ReadOutputResponse{Rest: rest}
	for _, b := range ownBlocks(owner, blocks) {
		if wantsStream(request, b) {
			response.Blocks = append(response.Blocks, encodeBlock(owner, b))
		}
	}
	return response, dataLoss(err)
}

func wantsStream(request *pb.ReadOutputRequest, b output.Block) bool {
	if request.OnlyStdout {
		return b.Stream == pb.Stream_STREAM_STDOUT || b.Stream == pb.Stream_STREAM_END
	}
	return !isForFile(b)
}

// ownBlocks keeps those of the target's tasks, which may have been written in an earlier job that it is an edit of.
func ownBlocks(target core.Target, blocks []output.Block) []output.Block {
	kept := blocks[:0]
	for _, b := range blocks {
		if own, isIncluded := target.Own(b); isIncluded {
			kept = append(kept, own)
		}
	}
	return kept
}

// encodeBlock names a block's task and member as users know them.
func encodeBlock(target core.Target, b output.Block) *pb.Block {
	layout := target.Layout()
	block := &pb.Block{
		Index: layout.Index(b.Slot), Name: layout.Name(b.Slot), Attempt: b.Attempt, Stream: b.Stream, Data: b.Data,
	}
	if b.Stream != pb.Stream_STREAM_END {
		block.Member = layout.Member(b.Slot, b.Member)
	}
	return block
}

// dataLoss marks a failure to read the output log. It passes nil through.
func dataLoss(err error) error {
	if err == nil {
		return nil
	}
	return connect.NewError(connect.CodeDataLoss, err)
}
