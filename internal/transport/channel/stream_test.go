package channel

import (
	"bytes"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
)

// brittle breaks in the middle of a write, after so many bytes.
type brittle struct {
	*net.TCPConn
	left int
}

func (b *brittle) Write(data []byte) (int, error) {
	if b.left -= len(data); b.left >= 0 {
		return b.TCPConn.Write(data)
	}
	_, _ = b.TCPConn.Write(data[:len(data)/2])
	_ = b.Close()
	return 0, net.ErrClosed
}

func TestEveryByteArrivesOnceThroughBrokenConnections(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var sent, got [2][]byte
	var ends [2]int
	var streams [2]*Stream
	for side := range streams {
		sent[side] = make([]byte, 6<<20+side)
		_, _ = source.Read(sent[side])
		streams[side] = New(func(data []byte) {
			if got[side] = append(got[side], data...); data == nil {
				ends[side]++
			}
		})
		_, _ = streams[side].Write(sent[side])
		streams[side].End()
	}
	connections := 0
	for ; ends[0] == 0 || ends[1] == 0; connections++ {
		near, errDial := net.Dial("tcp", listener.Addr().String())
		far, errAccept := listener.Accept()
		if errDial != nil || errAccept != nil || connections > 5000 {
			t.Fatal(errDial, errAccept, connections)
		}
		var both sync.WaitGroup
		for side, conn := range []net.Conn{near, far} {
			conn := &brittle{conn.(*net.TCPConn), random.IntN(3 << 20)}
			both.Go(func() { _ = streams[side].Carry(conn) })
		}
		both.Wait()
	}
	if !bytes.Equal(got[0], sent[1]) || !bytes.Equal(got[1], sent[0]) || ends != [2]int{1, 1} || connections < 3 {
		t.Errorf("%d and %d bytes, %v ends, %d connections", len(got[0]), len(got[1]), ends, connections)
	}
}
