// Package channel is a stream of bytes between a task and its client that outlives its connections, and so the server.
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
	// receiptBytes is how much may arrive before the sender is told that it need not keep it.
	receiptBytes = 1 << 20
	heartbeat    = 5 * time.Second
	silence      = 30 * time.Second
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
	news     chan struct{}

	mutex sync.Mutex
	conn  net.Conn
	// kept has not been receipted, and starts at that offset.
	kept             []byte
	offset, received int64
	ended, peerEnded bool
}

// New returns an end with no connection.
func New(deliver func([]byte)) *Stream {
	return &Stream{deliver: deliver, news: make(chan struct{}, 1)}
}

func (s *Stream) change(do func()) {
	s.mutex.Lock()
	do()
	s.mutex.Unlock()
	select {
	case s.news <- struct{}{}:
	default:
	}
}

// Write never blocks: the calls that are under way bound what there is.
func (s *Stream) Write(data []byte) (int, error) {
	s.change(func() { s.kept = append(s.kept, data...) })
	return len(data), nil
}

// End says that nothing more will be written.
func (s *Stream) End() { s.change(func() { s.ended = true }) }

// Carry takes the place of any earlier connection, and uses this one until it breaks. It returns nil once both ends have ended.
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
	first := &pb.Parcel{}
	if err := errors.Join(wire.Send(conn, &pb.Parcel{Received: s.received}), wire.Receive(conn, first, ClientTimeout+silence)); err != nil {
		return err
	}
	if first.Refused || !s.take(first) {
		return ErrRefused
	}
	broken := make(chan struct{})
	go func() {
		defer close(broken)
		for parcel := (&pb.Parcel{}); wire.Receive(conn, parcel, silence) == nil && s.take(parcel); {
		}
		_ = conn.Close()
	}()
	err := s.send(conn, first.Received, broken)
	// Closing first, with the other end's receipts unread, could lose the last parcel.
	if err != nil {
		_ = conn.Close()
	} else if closer, can := conn.(interface{ CloseWrite() error }); can {
		_ = closer.CloseWrite()
	}
	<-broken
	return err
}

// take reports whether a parcel makes sense.
func (s *Stream) take(parcel *pb.Parcel) bool {
	s.mutex.Lock()
	done, isEnd := parcel.Received-s.offset, parcel.End && !s.peerEnded
	sound := done >= 0 && done <= int64(len(s.kept))
	if sound {
		s.kept, s.offset, s.peerEnded = s.kept[done:], parcel.Received, s.peerEnded || parcel.End
	}
	s.mutex.Unlock()
	if sound && len(parcel.Data) > 0 {
		s.deliver(parcel.Data)
	}
	if sound && isEnd {
		s.deliver(nil)
	}
	s.change(func() {
		if sound {
			s.received += int64(len(parcel.Data))
		}
	})
	return sound
}

func (s *Stream) send(conn net.Conn, sent int64, broken <-chan struct{}) error {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	var receipted int64
	for due, endSent := false, false; ; {
		s.mutex.Lock()
		rest := s.kept[max(0, sent-s.offset):]
		parcel := &pb.Parcel{Data: rest[:min(len(rest), parcelBytes)], Received: s.received, End: s.ended && len(rest) <= parcelBytes && !endSent}
		over := endSent && s.peerEnded
		s.mutex.Unlock()
		switch {
		case over:
			return nil
		case due || len(parcel.Data) > 0 || parcel.End || parcel.Received-receipted >= receiptBytes:
			if err := wire.Send(conn, parcel); err != nil {
				return err
			}
			sent, receipted, endSent, due = sent+int64(len(parcel.Data)), parcel.Received, endSent || parcel.End, false
			continue
		}
		select {
		case <-s.news:
		case <-beat.C:
			due = true
		case <-broken:
			// The other end's last word comes just before it closes.
			if s.change(func() { over = endSent && s.peerEnded }); over {
				return nil
			}
			return net.ErrClosed
		}
	}
}
