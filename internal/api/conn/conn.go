// Package conn connects to a workspace as its owner. It asks whichever server the workspace has at the time, reads
// the stored journal when there is none, and repeats a request whose answer was lost.
//
// A target names a job by its number, its name or "last", or some of its tasks as JOB.RANGES or JOB.NAME.
package conn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	readTimeout   = 20 * time.Second
	changeTimeout = 2 * time.Minute
	// restartTimeout is how long a change whose answer was lost is repeated.
	restartTimeout = 30 * time.Second
	retryPause     = 200 * time.Millisecond
)

// Client is safe for concurrent use.
type Client struct {
	Dir    workspace.Dir
	Server *Server
	// Stored answers from the workspace's files.
	Stored interface {
		pbconnect.ReaderClient
		pbconnect.InsightClient
	}
}

// New connects when it is first used.
func New(dir workspace.Dir) *Client {
	return &Client{Dir: dir, Server: NewServer(dir), Stored: query.Stored(dir)}
}

// Open is New for a path. An empty one means $MUSTER_WORKSPACE, or else ~/.muster/default.
func Open(path string) (*Client, error) {
	dir, _, err := workspace.Choose(path)
	if err != nil {
		return nil, Invalid(err)
	}
	return New(dir), nil
}

// Close closes the client's connections.
func (c *Client) Close() { c.Server.Close() }

type reader = pbconnect.ReaderClient

type readCall[Request, Response any] func(reader, context.Context, *Request) (*Response, error)

// ask puts a question to the server or, failing that, to the journal. absence is why the server did not answer.
func ask[Request, Response any](ctx context.Context, c *Client, call readCall[Request, Response], request *Request) (
	response *Response, absence, err error,
) {
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	response, err = call(c.Server, limited, request)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	if !Unanswered(err) {
		return response, nil, translate(err)
	}
	absence = err
	if !c.Dir.Exists() {
		return nil, absence, Invalidf("there is no workspace at %s: `muster run` or `muster up` makes one", c.Dir)
	}
	response, err = call(c.Stored, ctx, request)
	return response, absence, translate(err)
}

func read[Request, Response any](
	ctx context.Context, c *Client, call readCall[Request, Response], request *Request,
) (*Response, error) {
	response, _, err := ask(ctx, c, call, request)
	return response, err
}

// change repeats a request whose answer was lost. Its id keeps it from taking effect twice.
func change[Request, Response any](
	ctx context.Context, c *Client, call func(context.Context, *Request) (*Response, error), request *Request,
) (*Response, error) {
	var firstLoss time.Time
	for {
		limited, cancel := context.WithTimeout(ctx, changeTimeout)
		response, err := call(limited, request)
		cancel()
		isFirstTry := firstLoss.IsZero()
		// A full disk says nothing about whether an earlier try took effect.
		isInDoubt := Unanswered(err) || !isFirstTry && connect.CodeOf(err) == connect.CodeFailedPrecondition
		_, notSent := errors.AsType[*NotSentError](err)
		switch {
		case !isInDoubt:
			return response, translate(err)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case isFirstTry && connect.CodeOf(err) == connect.CodeInternal:
			return nil, Invalid(Cause(err)) // It could not be encoded.
		case isFirstTry && notSent:
			return nil, c.noServer(err)
		case isFirstTry:
			firstLoss = time.Now()
		case time.Since(firstLoss) > restartTimeout:
			const doubt = "the request was sent but not confirmed, and may still take effect, so look before you repeat it"
			return nil, kindError{fmt.Errorf("%s: %w", doubt, Cause(err)), ErrNoServer}
		}
		sleep(ctx, retryPause)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
