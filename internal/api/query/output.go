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

func finished(state pb.TaskState) bool {
	return state != pb.TaskState_TASK_STATE_WAITING && state != pb.TaskState_TASK_STATE_RUNNING
}

func (s *Service) Watch(ctx context.Context, request *pb.WatchRequest) (*pb.WatchResponse, error) {
	waiting, cancel := context.WithTimeout(ctx, min(time.Duration(request.Wait), longestWatch))
	defer cancel()
	s.Source.Await(waiting, func(c *core.Core) bool {
		target, err := c.Find(request.Target)
		if err != nil {
			return true
		}
		_, end := target.Output()
		return finished(target.State()) || request.Output && end > request.Cursor
	})
	response := &pb.WatchResponse{Cursor: request.Cursor}
	var watched core.Target
	var start, end int64
	var gaps output.Gaps
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		response.Job, response.Target, response.State, watched = target.Job(), target.String(), target.State(), target
		response.Warnings, response.Stranded = c.Outlook(target)
		response.Attempts = target.Attempts()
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
		return watched.Includes(b.Job, b.Slot) && mayWant(request, b)
	})
	if err != nil {
		return nil, dataLoss(err)
	}
	if len(blocks) > 0 && (request.Final || blocks[0].Position < request.EarlierEnd) {
		err = s.readTarget(ctx, response.Target, func(_ *core.Core, target core.Target) { blocks, response.Spans = sift(request, target, blocks) })
	}
	for _, b := range blocks {
		response.Blocks = append(response.Blocks, describe(watched, b))
	}
	response.Cursor, response.More = next, next < end
	return response, err
}

func isForFile(b output.Block) bool {
	return b.Stream == pb.Stream_STREAM_STDOUT_FILE || b.Stream == pb.Stream_STREAM_STDERR_FILE
}

// mayWant is what can be told from a block alone.
func mayWant(request *pb.WatchRequest, b output.Block) bool {
	switch b.Stream {
	case pb.Stream_STREAM_STDOUT:
		return !request.Final
	case pb.Stream_STREAM_END:
		return true
	}
	return !isForFile(b) && b.Position >= request.EarlierEnd
}

// sift drops the earlier blocks that no longer count, and finds the tasks that have ended.
func sift(request *pb.WatchRequest, target core.Target, blocks []output.Block) (kept []output.Block, ended []*pb.OutputSpan) {
	for _, b := range blocks {
		if request.Final && b.Stream == pb.Stream_STREAM_END && target.IsFinal(b) {
			ended = append(ended, &pb.OutputSpan{Through: b.Position})
		}
		if b.Position >= request.EarlierEnd || target.Counts(b) {
			kept = append(kept, b)
		}
	}
	return kept, ended
}

func (s *Service) ReadOutput(ctx context.Context, request *pb.ReadOutputRequest) (*pb.ReadOutputResponse, error) {
	var owner core.Target
	var end int64
	if err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) { owner, end = target, c.OutputEnd() }); err != nil {
		return nil, err
	}
	log := output.NewReader(s.OutputDir, end)
	defer log.Close()
	blocks, rest, err := log.Read(request.Spans)
	response := &pb.ReadOutputResponse{Rest: rest}
	for _, b := range blocks {
		unwanted := isForFile(b) || request.OnlyStdout && b.Stream != pb.Stream_STREAM_STDOUT && b.Stream != pb.Stream_STREAM_END
		if owner.Includes(b.Job, b.Slot) && !unwanted {
			response.Blocks = append(response.Blocks, describe(owner, b))
		}
	}
	return response, dataLoss(err)
}

func describe(target core.Target, b output.Block) *pb.Block {
	layout := target.Layout()
	block := &pb.Block{Index: layout.Index(b.Slot), Name: layout.Name(b.Slot), Attempt: b.Attempt, Stream: b.Stream, Data: b.Data}
	if b.Stream != pb.Stream_STREAM_END {
		block.Member = layout.Member(b.Slot, b.Member)
	}
	return block
}

func dataLoss(err error) error {
	if err == nil {
		return nil
	}
	return connect.NewError(connect.CodeDataLoss, err)
}
