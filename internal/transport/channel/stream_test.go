package channel

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math"
	"net"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// TestMain makes rapid's checks few and repeatable, unless flags say otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "5")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// breakingConn breaks in the middle of a write, after so many bytes.
type breakingConn struct {
	*net.TCPConn
	left int
}

func (b *breakingConn) Write(data []byte) (int, error) {
	b.left -= len(data)
	if b.left >= 0 {
		return b.TCPConn.Write(data)
	}
	_, _ = b.TCPConn.Write(data[:len(data)/2])
	_ = b.Close()
	return 0, net.ErrClosed
}

// A peer is one end of a stream, with all that it has written and got.
type peer struct {
	*Stream
	written, got []byte
	ends         int
}

// newPeer writes consecutive numbers, so that no part of its data is like another.
func newPeer(first uint32, size int) *peer {
	p := &peer{}
	for n := first; len(p.written) < size; n++ {
		p.written = binary.BigEndian.AppendUint32(p.written, n)
	}
	p.written = p.written[:size]
	p.Stream = New(func(data []byte) {
		p.got = append(p.got, data...)
		if data == nil {
			p.ends++
		}
	})
	_, _ = p.Write(p.written)
	p.End()
	return p
}

func connect(t *rapid.T, listener net.Listener) (near, far *net.TCPConn) {
	dialled, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	return dialled.(*net.TCPConn), accepted.(*net.TCPConn)
}

func TestEveryByteArrivesOnceThroughBrokenConnections(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	// A limit is less than a size, so at least the first connection breaks.
	size := rapid.IntRange(4*ackBytes, 6*ackBytes)
	limit := rapid.Custom(func(t *rapid.T) int {
		return rapid.IntRange(0, 11).Draw(t, "parcels")*parcelBytes + rapid.IntRange(0, parcelBytes).Draw(t, "bytes")
	})
	rapid.Check(t, func(t *rapid.T) {
		a := newPeer(0, size.Draw(t, "a's size"))
		b := newPeer(1<<30, size.Draw(t, "b's size"))
		carry := func(limitOfA, limitOfB int) {
			near, far := connect(t, listener)
			var both sync.WaitGroup
			both.Go(func() { _ = a.Carry(&breakingConn{near, limitOfA}) })
			both.Go(func() { _ = b.Carry(&breakingConn{far, limitOfB}) })
			both.Wait()
		}
		for range rapid.IntRange(2, 10).Draw(t, "breaks") {
			carry(limit.Draw(t, "a's limit"), limit.Draw(t, "b's limit"))
		}
		carry(math.MaxInt, math.MaxInt)

		if !bytes.Equal(a.got, b.written) || !bytes.Equal(b.got, a.written) {
			t.Errorf("got %d and %d bytes, want %d and %d", len(a.got), len(b.got), len(b.written), len(a.written))
		}
		if a.ends != 1 || b.ends != 1 {
			t.Errorf("the end arrived %d and %d times", a.ends, b.ends)
		}
	})
}
