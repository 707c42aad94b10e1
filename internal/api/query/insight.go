package query

import (
	"context"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// These bound what TailOutput returns.
const (
	tailBytes  = 128 << 10
	tailBlocks = 1000
)

func (s *Service) GetHistory(ctx context.Context, _ *pb.Empty) (*pb.History, error) {
	return read(ctx, s, (*core.Core).History)
}

func (s *Service) GetForecast(ctx context.Context, _ *pb.Empty) (*pb.Forecast, error) {
	return read(ctx, s, (*core.Core).Forecast)
}

func (s *Service) ListWorkers(ctx context.Context, request *pb.ListWorkersRequest) (*pb.WorkerList, error) {
	return read(ctx, s, func(c *core.Core) *pb.WorkerList { return &pb.WorkerList{Workers: c.Workers(request)} })
}

func (s *Service) ListClients(ctx context.Context, _ *pb.Empty) (*pb.ClientList, error) {
	return read(ctx, s, func(c *core.Core) *pb.ClientList { return &pb.ClientList{Clients: c.Clients()} })
}

func (s *Service) GetTimeline(ctx context.Context, request *pb.Target) (timeline *pb.Timeline, err error) {
	err = s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) { timeline = c.Timeline(target) })
	return timeline, err
}

// TailOutput returns the end of a target's output, with what went to a --stdout or --stderr file as ordinary output.
func (s *Service) TailOutput(ctx context.Context, request *pb.Target) (*pb.OutputTail, error) {
	var owner core.Target
	var last []int64
	var end int64
	tail := &pb.OutputTail{}
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		owner = target
		end = c.OutputEnd()
		last, tail.Cut = target.LastOutput()
	})
	if err != nil {
		return nil, err
	}
	log := output.NewReader(s.OutputDir, end)
	defer log.Close()
	blocks, cut, err := log.Tail(last, tailBytes, tailBlocks)
	for _, b := range ownBlocks(owner, blocks) {
		tail.Blocks = append(tail.Blocks, encodeAsPrinted(owner, b))
	}
	tail.Cut = tail.Cut || cut
	return tail, dataLoss(err)
}

// encodeAsPrinted makes ordinary output of what went to a --stdout or --stderr file.
func encodeAsPrinted(owner core.Target, b output.Block) *pb.Block {
	switch b.Stream {
	case pb.Stream_STREAM_STDOUT_FILE:
		b.Stream = pb.Stream_STREAM_STDOUT
	case pb.Stream_STREAM_STDERR_FILE:
		b.Stream = pb.Stream_STREAM_STDERR
	}
	return encodeBlock(owner, b)
}
