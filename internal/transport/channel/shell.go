package channel

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A shell's channel has no Stream. It is meant to end with its connection, so that nothing outlives its client, and its
// output may be endless, so that a slow reader has to hold it back.

const (
	// ShellFrameBytes bounds the data of one frame.
	ShellFrameBytes = 32 << 10
	// ShellInputFrames is how many frames of input may be on their way. A node has room for them all, so it goes on
	// reading, and sees its client die, while its process takes no input.
	ShellInputFrames = 64
	shellTimeout     = time.Minute
)

// ShellLink is one end of a connection that carries ShellFrames. Only Receive is not safe for concurrent use.
type ShellLink struct {
	conn    net.Conn
	sending sync.Mutex
	closed  context.Context
	close   context.CancelFunc
}

// NewShellLink sends heartbeats until it is closed.
func NewShellLink(conn net.Conn) *ShellLink {
	l := &ShellLink{conn: conn}
	l.closed, l.close = context.WithCancel(context.Background())
	go func() {
		ticker := time.NewTicker(heartbeat)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_ = l.Send(&pb.ShellFrame{})
			case <-l.closed.Done():
				return
			}
		}
	}()
	return l
}

// Send blocks while the other end does not read.
func (l *ShellLink) Send(frame *pb.ShellFrame) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	return wire.Send(l.conn, frame)
}

// Receive returns heartbeats too. It fails if the other end has fallen silent.
func (l *ShellLink) Receive() (*pb.ShellFrame, error) {
	frame := &pb.ShellFrame{}
	return frame, wire.Receive(l.conn, frame, shellTimeout)
}

// Close may lose what has been sent. So after a ShellEnd, the client is the first to close.
func (l *ShellLink) Close() {
	l.close()
	_ = l.conn.Close()
}

// An InputWindow counts the frames of input that are on their way.
type InputWindow chan struct{}

// NewInputWindow has room for ShellInputFrames.
func NewInputWindow() InputWindow { return make(InputWindow, ShellInputFrames) }

// Take waits for room for one more. It reports false if the context ends first.
func (w InputWindow) Take(ctx context.Context) bool {
	select {
	case w <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// Free never blocks.
func (w InputWindow) Free(frames uint32) {
	for range min(frames, ShellInputFrames) {
		select {
		case <-w:
		default:
		}
	}
}
