package conn

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// endsWait is how long the server holds back an empty answer. It is well under readTimeout.
const endsWait = 5 * time.Second

// EndOptions choose what Ends yields.
type EndOptions struct {
	// Cursor is that of an End, or one from EndCursor. An empty one stands for the workspace's start.
	Cursor string
	// These choose jobs, as in a JobFilter.
	IDs              []int
	Name, NamePrefix string
}

// EndPage is one answer of the server.
type EndPage struct {
	Ends []view.End
	// Cursor is where the next page starts, and More is set if that can be read at once.
	Cursor string
	More   bool
}

// EndCursor returns the cursor that leaves out all ends so far.
func (c *Client) EndCursor(ctx context.Context) (string, error) {
	list, err := read(ctx, c, reader.ListEnds, &pb.ListEndsRequest{SkipAll: true})
	return list.GetCursor(), err
}

// NextEnds waits so long for a task of any job to end. The page may be empty before then. With no server it answers
// from the journal, and once that has no more, fails with ErrNoServer.
func (c *Client) NextEnds(ctx context.Context, options EndOptions, wait time.Duration) (EndPage, error) {
	filter, err := JobFilter{IDs: options.IDs, Name: options.Name, NamePrefix: options.NamePrefix}.encode()
	if err != nil {
		return EndPage{}, err
	}
	request := &pb.ListEndsRequest{Cursor: text.Valid(options.Cursor), Filter: filter, Wait: int64(min(wait, endsWait))}
	list, absence, err := ask(ctx, c, reader.ListEnds, request)
	if err != nil {
		return EndPage{}, err
	}
	if absence != nil && len(list.Ends) == 0 && !list.More {
		return EndPage{}, absentError{c.noServer(absence), errors.Is(absence, workspace.ErrNoServer)}
	}
	return EndPage{view.All(list.Ends, view.EndOf), list.Cursor, list.More}, nil
}

// absentError tells a server that was stopped on purpose from one that has crashed.
type absentError struct {
	error
	wasStopped bool
}

func (e absentError) Unwrap() error { return e.error }

// Ends yields tasks as they end, until the context does. It waits for a server that has crashed to come back, and fails
// with ErrNoServer, after the last end, if the server was stopped on purpose.
func (c *Client) Ends(ctx context.Context, options EndOptions) iter.Seq2[view.End, error] {
	return func(yield func(view.End, error) bool) {
		for next := options; ; {
			page, err := c.NextEnds(ctx, next, endsWait)
			if absent, ok := errors.AsType[absentError](err); ok && !absent.wasStopped {
				sleep(ctx, retryPause)
				continue
			}
			if err != nil {
				yield(view.End{}, err)
				return
			}
			for _, end := range page.Ends {
				if !yield(end, nil) {
					return
				}
			}
			next.Cursor = page.Cursor
		}
	}
}
