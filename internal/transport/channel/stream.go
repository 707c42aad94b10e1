// Package channel is a stream of bytes between a task and its client that outlives its connections, and so the server.
// Each end keeps what it has written until the other acknowledges it, and sends the rest again on a new connection.
package channel

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	parcelBytes = 256 << 10
	// ackBytes is how much may arrive before the sender is told that it need not keep it.
	ackBytes    = 1 << 20
	heartbeat   = 5 * time.Second
	idleTimeout = 30 * time.Second
	// ListenTime is how long the server keeps a client's spare connection.
	ListenTime = 30 * time.Second
	// ClientTimeout is how long a task waits for its client on a server that is up.
	ClientTimeout = time.Minute
)

// ErrRefused means that there is no point in connecting again.
var ErrRefused = errors.New("the channel has no other end")

// Stream is one end. It is safe for concurrent use.
type Stream struct {
	// deliver gets what arrives, once and in order, and then nil.
	deliver func([]byte)
	// carrying is held for the life of a connection.
	carrying sync.Mutex
	// changed wakes the sender.
	changed chan struct{}

	mutex sync.Mutex
	conn  net.Conn
	// acked counts the bytes that the other end has acknowledged, and unacked are those that follow.
	acked   int64
	unacked []byte
	// received counts the bytes that have been delivered.
	received         int64
	ended, peerEnded bool
}

// New returns an end with no connection.
func New(deliver func([]byte)) *Stream {
	return &Stream{deliver: deliver, changed: make(chan struct{}, 1)}
}

// change calls do under the mutex, and wakes the sender.
func (s *Stream) change(do func()) {
	s.mutex.Lock()
	do()
	s.mutex.Unlock()
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Write never blocks: the calls that are under way bound what there is.
func (s *Stream) Write(data []byte) (int, error) {
	s.change(func() { s.unacked = append(s.unacked, data...) })
	return len(data), nil
}

// End says that nothing more will be written.
func (s *Stream) End() { s.change(func() { s.ended = true }) }

// Carry takes the place of any earlier connection, and uses this one until it breaks. It returns nil once both ends
// have ended.
func (s *Stream) Carry(conn net.Conn) error {
	defer func() { _ = conn.Close() }()
	s.change(func() {
		if s.conn != nil {
			_ = s.conn.Close()
		}
		s.conn = conn
	})
	s.carrying.Lock()
	defer s.carrying.Unlock()

	// Each end first says how much it has received, which is where the other goes on.
	if err := wire.Send(conn, &pb.Parcel{Received: s.received}); err != nil {
		return err
	}
	first := &pb.Parcel{}
	if err := wire.Receive(conn, first, ClientTimeout+idleTimeout); err != nil {
		return err
	}
	if first.Refused || !s.accept(first) {
		return ErrRefused
	}

	broken := make(chan struct{})
	go func() {
		defer close(broken)
		s.receiveLoop(conn)
		_ = conn.Close()
	}()
	err := s.sendLoop(conn, first.Received, broken)
	if err != nil {
		_ = conn.Close()
	} else if half, ok := conn.(interface{ CloseWrite() error }); ok {
		// Closing it whole, with the other end's acknowledgements unread, could lose the last parcel.
		_ = half.CloseWrite()
	}
	<-broken
	return err
}

func (s *Stream) receiveLoop(conn net.Conn) {
	parcel := &pb.Parcel{}
	for {
		if err := wire.Receive(conn, parcel, idleTimeout); err != nil {
			return
		}
		if !s.accept(parcel) {
			return
		}
	}
}

// accept delivers a parcel. It reports false for one that acknowledges less than before, or more than was written.
func (s *Stream) accept(parcel *pb.Parcel) bool {
	s.mutex.Lock()
	newlyAcked := parcel.Received - s.acked
	if newlyAcked < 0 || newlyAcked > int64(len(s.unacked)) {
		s.mutex.Unlock()
		return false
	}
	s.unacked = s.unacked[newlyAcked:]
	s.acked = parcel.Received
	isFirstEnd := parcel.End && !s.peerEnded
	if isFirstEnd {
		s.peerEnded = true
	}
	s.mutex.Unlock()

	if len(parcel.Data) > 0 {
		s.deliver(parcel.Data)
	}
	if isFirstEnd {
		s.deliver(nil)
	}
	s.change(func() { s.received += int64(len(parcel.Data)) })
	return true
}

// progress is what has been sent on one connection.
type progress struct {
	// position is where the data goes on, and ack is the last acknowledgement.
	position, ack int64
	end           bool
}

// nextParcel returns what there is to send, which may be nothing new. finished is set once both ends have ended.
func (s *Stream) nextParcel(sent progress) (_ *pb.Parcel, finished bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	rest := s.unacked[max(0, sent.position-s.acked):]
	isLast := s.ended && len(rest) <= parcelBytes
	parcel := &pb.Parcel{Data: rest[:min(len(rest), parcelBytes)], Received: s.received, End: isLast && !sent.end}
	return parcel, sent.end && s.peerEnded
}

func (s *Stream) sendLoop(conn net.Conn, from int64, broken <-chan struct{}) error {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	sent := progress{position: from}
	isHeartbeatDue := false
	for {
		parcel, finished := s.nextParcel(sent)
		if finished {
			return nil
		}
		hasContent := len(parcel.Data) > 0 || parcel.End
		isDue := isHeartbeatDue || parcel.Received-sent.ack >= ackBytes
		if hasContent || isDue {
			if err := wire.Send(conn, parcel); err != nil {
				return err
			}
			sent.position += int64(len(parcel.Data))
			sent.ack = parcel.Received
			sent.end = sent.end || parcel.End
			isHeartbeatDue = false
			continue
		}
		select {
		case <-s.changed:
		case <-ticker.C:
			isHeartbeatDue = true
		case <-broken:
			// The other end's last parcel comes just before it closes.
			if _, finished := s.nextParcel(sent); finished {
				return nil
			}
			return net.ErrClosed
		}
	}
}
