package query

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// ListEnds first waits, for as long as the request allows, until any task has ended since the cursor.
func (s *Service) ListEnds(ctx context.Context, request *pb.ListEndsRequest) (*pb.EndList, error) {
	if request.SkipAll {
		return read(ctx, s, func(c *core.Core) *pb.EndList { return &pb.EndList{Cursor: c.LatestEnd().String()} })
	}
	cursor, err := core.ParseEndCursor(request.Cursor)
	if err != nil {
		return nil, Refusal(err)
	}
	waiting, cancel := context.WithTimeout(ctx, min(time.Duration(request.Wait), longestWatch))
	defer cancel()
	s.Source.Await(waiting, func(c *core.Core) bool { return c.HasEndsAfter(cursor) })
	return read(ctx, s, func(c *core.Core) *pb.EndList { return c.Ends(cursor, request.Filter) })
}
