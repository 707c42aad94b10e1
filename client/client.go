// Package client drives a muster workspace from Go. The muster command is built on it.
//
// A target names a job by its number, its name or "last", or some of its tasks as JOB.INDEX or JOB.NAME.
// Methods that only read also work when the workspace's server is down.
package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/query"
	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Errors that callers can tell apart with errors.Is.
var (
	// ErrInvalid means that the request was wrong, and that nothing was changed.
	ErrInvalid = errors.New("invalid request")
	// ErrNoServer means that the workspace has no server that answers.
	ErrNoServer = errors.New("no server is up")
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
	dir    workspace.Dir
	server *remote.Server
	stored remote.Stored
}

// Open returns a client for the workspace at path. An empty path means $MUSTER_WORKSPACE, or else
// ~/.muster/default. It connects when first used.
func Open(path string) (*Client, error) {
	dir, _, err := workspace.Choose(path)
	if err != nil {
		return nil, invalid(err)
	}
	return &Client{dir: dir, server: remote.New(dir), stored: query.Stored(dir)}, nil
}

// Workspace returns the workspace's absolute path.
func (c *Client) Workspace() string { return string(c.dir) }

func init() {
	remote.InternalsOf = func(c any) remote.Internals { return c.(*Client).internals() }
	cluster.ExtrasOf = func(s any) *cluster.Extras { return &s.(*ClusterSpec).extras }
}

func (c *Client) internals() remote.Internals {
	return remote.Internals{
		Server: c.server, Stored: c.stored, Task: func(t *pb.Task) any { return decodeTask(t) },
		Encode: func(job any) (*pb.JobSpec, error) { return job.(JobSpec).encode() },
		SamePool: func(a, b any) (bool, error) {
			first, _, errFirst := a.(PoolSpec).encode()
			second, _, errSecond := b.(PoolSpec).encode()
			return proto.Equal(first, second), errors.Join(errFirst, errSecond)
		},
		Submit: c.submit, ReadyCluster: c.readyCluster,
	}
}

func (c *Client) submit(ctx context.Context, request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	request.Own = c.server.Own
	return change(ctx, c, c.server.Submit, request)
}

// Close closes the client's connections.
func (c *Client) Close() { c.server.Close() }

// kindError gives an error one of the kinds above, and leaves its message alone.
type kindError struct{ cause, kind error }

func (e kindError) Error() string   { return e.cause.Error() }
func (e kindError) Unwrap() []error { return []error{e.cause, e.kind} }

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return kindError{err, ErrInvalid}
}

func translate(err error) error {
	if connect.CodeOf(err) == connect.CodeInvalidArgument {
		return invalid(remote.Cause(err))
	}
	return remote.Cause(err)
}

func (c *Client) noServer(cause error) error {
	detail := ""
	if !errors.Is(cause, workspace.ErrNoServer) {
		detail = ": " + remote.Cause(cause).Error()
	}
	return kindError{fmt.Errorf("no server is up for the workspace %s%s; start one with %s", c.dir, detail, c.dir.Command("up")), ErrNoServer}
}

type readCall[Request, Response any] func(pbconnect.ReaderClient, context.Context, *Request) (*Response, error)

// ask puts a question to the server or, failing that, to the journal. absence is why the server did not answer.
func ask[Request, Response any](ctx context.Context, c *Client, call readCall[Request, Response], request *Request) (
	response *Response, absence, err error,
) {
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	response, err = call(c.server, limited, request)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	if remote.Unanswered(err) {
		if absence = err; !c.dir.Exists() {
			return nil, absence, invalid(fmt.Errorf("there is no workspace at %s: `muster run` or `muster up` makes one", c.dir))
		}
		response, err = call(c.stored, ctx, request)
	}
	return response, absence, translate(err)
}

func read[Request, Response any](ctx context.Context, c *Client, call readCall[Request, Response], request *Request) (*Response, error) {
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
		_, notSent := errors.AsType[*remote.NotSentError](err)
		switch {
		case !remote.Unanswered(err) && (firstLoss.IsZero() || connect.CodeOf(err) != connect.CodeFailedPrecondition):
			return response, translate(err)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case connect.CodeOf(err) == connect.CodeInternal && firstLoss.IsZero():
			return nil, invalid(remote.Cause(err)) // It could not be encoded.
		case firstLoss.IsZero() && notSent:
			return nil, c.noServer(err)
		case firstLoss.IsZero():
			firstLoss = time.Now()
		case time.Since(firstLoss) > restartTimeout:
			const doubt = "the request was sent but not confirmed, and may still take effect, so look before you repeat it"
			return nil, kindError{fmt.Errorf("%s: %w", doubt, remote.Cause(err)), ErrNoServer}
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

func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}

func instant(nanoseconds int64) *time.Time {
	if nanoseconds == 0 {
		return nil
	}
	return new(time.Unix(0, nanoseconds).UTC().Truncate(time.Microsecond))
}
