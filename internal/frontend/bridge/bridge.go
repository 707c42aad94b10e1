// Package bridge does a script's bidding. The Python package starts it, and the two exchange frames on a socket. Both come
// in one wheel, so the frames are no public interface.
package bridge

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Protocol changes with the frames.
const Protocol = "2"

// A frame has a kind (1 byte), a number (4) and a length (4), and then so many bytes.
const (
	// A request and its answer are JSON, and have one number.
	requestFrame byte = iota
	// These have the number of a link. An event is JSON.
	dataFrame
	eventFrame
	endFrame

	headerSize = 9
)

// Options are what only the commands know.
type Options struct {
	// Opener is used when the script first needs a server.
	Opener session.Opener
	// ReadPool takes the flags of `pool add`.
	ReadPool func(name string, flags [][2]string) (view.PoolSpec, error)
	// ReadCluster takes those of `cluster start`.
	ReadCluster func(framework string, flags [][2]string) (*pb.JobSpec, error)
}

type bridge struct {
	Options
	socket  net.Conn
	writing sync.Mutex

	opening sync.Mutex
	site    *session.Session
	pools   []string

	links links
}

// Serve returns when the script has closed its end, and what it held has been released.
func Serve(background context.Context, socket net.Conn, options Options) {
	b := &bridge{Options: options, socket: socket}
	b.links = links{bridge: b, name: rand.Text(), byTask: map[taskKey]*link{}, byNumber: map[uint32]*link{}, jobs: map[uint32]bool{}}
	ctx, cancel := context.WithCancel(background)
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	var requests sync.WaitGroup
	in, header := bufio.NewReaderSize(socket, 64<<10), make([]byte, headerSize)
	for {
		_, err := io.ReadFull(in, header)
		number, payload := binary.BigEndian.Uint32(header[1:]), []byte(nil)
		if err == nil {
			payload = make([]byte, binary.BigEndian.Uint32(header[5:]))
			_, err = io.ReadFull(in, payload)
		}
		if err != nil {
			break
		}
		if header[0] == requestFrame {
			requests.Go(func() { b.sendJSON(requestFrame, number, b.answer(ctx, payload)) })
		} else {
			b.links.pass(number, payload, header[0] == endFrame)
		}
	}
	b.links.release(context.WithoutCancel(ctx))
	cancel()
	requests.Wait()
	// What was being submitted meanwhile.
	b.links.release(context.WithoutCancel(ctx))
	if b.site != nil {
		b.closeSession(context.WithoutCancel(ctx))
	}
}

func (b *bridge) closeSession(ctx context.Context) {
	defer b.site.Close()
	for _, pool := range b.pools {
		_ = b.site.RemovePool(ctx, pool)
	}
	status, err := b.site.Status(ctx)
	if unfinished := status.Tasks.Waiting + status.Tasks.Running; err == nil && b.site.IsTemporary() && unfinished > 0 {
		b.Opener.Say("warning: the script has left %s unfinished; %s continues",
			text.Count(unfinished, "task"), b.site.Dir.Command("up --here"))
	}
}

func (b *bridge) send(kind byte, number uint32, payload []byte) {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{kind}, number), uint32(len(payload)))
	b.writing.Lock()
	defer b.writing.Unlock()
	_, _ = (&net.Buffers{header, payload}).WriteTo(b.socket)
}

func (b *bridge) sendJSON(kind byte, number uint32, value any) {
	payload, err := json.Marshal(value)
	if err != nil {
		payload, _ = json.Marshal(answer{Error: err.Error()})
	}
	b.send(kind, number, payload)
}

type answer struct {
	Value any    `json:"value"`
	Error string `json:"error,omitempty"`
	// Kind is "invalid" if the request was wrong. It may be repeated when there is a server if "absent", and room if "stalled".
	Kind string `json:"kind,omitempty"`
}

type invalid struct{ error }

func (invalid) Is(target error) bool { return target == conn.ErrInvalid }

func (b *bridge) answer(ctx context.Context, payload []byte) answer {
	r := &request{bridge: b}
	err := json.Unmarshal(payload, r)
	operation, known := operations[r.Do]
	if err != nil || !known {
		return answer{Error: fmt.Sprint(cmp.Or(err, fmt.Errorf("there is no operation %q", r.Do))), Kind: "invalid"}
	}
	var value any
	if r.site, err = b.open(ctx, r.Do == "add_pool"); err == nil {
		value, err = operation(r, ctx)
	}
	switch _, stalled := errors.AsType[conn.StalledError](err); {
	case err == nil:
		return answer{Value: value}
	case stalled:
		return answer{Error: err.Error(), Kind: "stalled"}
	case errors.Is(err, conn.ErrInvalid):
		return answer{Error: err.Error(), Kind: "invalid"}
	case errors.Is(err, conn.ErrNoServer) && r.site != nil && !r.site.IsTemporary():
		return answer{Error: err.Error(), Kind: "absent"}
	}
	return answer{Error: err.Error()}
}

func (b *bridge) open(ctx context.Context, forPools bool) (site *session.Session, err error) {
	b.opening.Lock()
	defer b.opening.Unlock()
	switch {
	case b.site != nil:
	case forPools:
		b.site, err = b.Opener.OpenForPools(ctx)
	default:
		b.site, err = b.Opener.Open(ctx, session.Needs{})
	}
	return b.site, err
}

type absent struct{ error }

func (absent) Is(target error) bool { return target == conn.ErrNoServer }

// direct words the error of a call that has not gone through the client's methods.
func direct(err error) error {
	if conn.Unanswered(err) {
		return absent{conn.Cause(err)}
	}
	return conn.Cause(err)
}
