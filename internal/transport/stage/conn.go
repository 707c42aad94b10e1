package stage

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	pieceBytes  = 256 << 10
	heartbeat   = 5 * time.Second
	idleTimeout = time.Minute
)

var (
	// ErrBroken marks a fault of the connection, after which it is worth trying again.
	ErrBroken = errors.New("the connection broke")
	// ErrUnwanted means that the server has no use for the attempt's files.
	ErrUnwanted = errors.New("the server has given up on the attempt")
)

// A Conn is one end of a connection. It sends heartbeats, so that a slow disk is not taken for a dead host.
type Conn struct {
	conn    net.Conn
	sending sync.Mutex
	arrived chan *pb.Piece
	closed  chan struct{}
}

// NewConn takes over a connection on which the request has passed.
func NewConn(conn net.Conn) *Conn {
	c := &Conn{conn: conn, arrived: make(chan *pb.Piece), closed: make(chan struct{})}
	go c.readLoop()
	go c.sendHeartbeats()
	return c
}

func (c *Conn) sendHeartbeats() {
	for {
		select {
		case <-time.After(heartbeat):
			_ = c.send(&pb.Piece{})
		case <-c.closed:
			return
		}
	}
}

// readLoop goes on while this end sends, and so ends a write that a dead peer would block for ever.
func (c *Conn) readLoop() {
	defer close(c.arrived)
	for {
		piece := &pb.Piece{}
		if err := wire.Receive(c.conn, piece, idleTimeout); err != nil {
			_ = c.conn.Close()
			return
		}
		if piece.Kind == nil {
			continue // It is a heartbeat.
		}
		select {
		case c.arrived <- piece:
		case <-c.closed:
			return
		}
	}
}

// Close closes the connection.
func (c *Conn) Close() {
	close(c.closed)
	_ = c.conn.Close()
}

// Linger waits for the other end to close. Closing first, with its data unread, could reset the connection before
// the last piece has arrived.
func (c *Conn) Linger() {
	for range c.arrived {
	}
	c.Close()
}

func (c *Conn) send(piece *pb.Piece) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := wire.Send(c.conn, piece); err != nil {
		return ErrBroken
	}
	return nil
}

func (c *Conn) next() (*pb.Piece, error) {
	piece, open := <-c.arrived
	switch {
	case !open:
		return nil, ErrBroken
	case piece.GetUnwanted():
		return nil, ErrUnwanted
	case piece.GetFault() != "":
		return nil, errors.New(piece.GetFault())
	default:
		return piece, nil
	}
}

// SendResult sends a value or, if there is one, the fault.
func (c *Conn) SendResult(value []byte, fault error) error {
	switch {
	case errors.Is(fault, ErrUnwanted):
		return c.send(&pb.Piece{Kind: &pb.Piece_Unwanted{Unwanted: true}})
	case fault != nil:
		return c.send(&pb.Piece{Kind: &pb.Piece_Fault{Fault: text.Valid(fault.Error())}})
	}
	return c.send(&pb.Piece{Kind: &pb.Piece_End{End: value}})
}

// ReceiveResult returns what the other end has passed to SendResult.
func (c *Conn) ReceiveResult() ([]byte, error) {
	piece, err := c.next()
	return piece.GetEnd(), err
}

func addEntry(sum hash.Hash, entry *pb.Entry) {
	_, _ = fmt.Fprintf(sum, "%q %o %t %q %d\n", entry.Path, entry.Permissions, entry.Folder, entry.Link, entry.Modified)
}

// Send sends a tree. It leaves it to the caller to send a fault with SendResult.
func (c *Conn) Send(t Tree) error {
	sum := sha256.New()
	err := t.walk(func(entry *pb.Entry, path string, info fs.FileInfo) error {
		addEntry(sum, entry)
		if err := c.send(&pb.Piece{Kind: &pb.Piece_Entry{Entry: entry}}); err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return nil
		}
		return errorAt(string(entry.Path), c.sendFile(path, sum))
	})
	if err != nil {
		return err
	}
	return c.SendResult(sum.Sum(nil), nil)
}

func (c *Conn) sendFile(path string, sum hash.Hash) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	buffer := make([]byte, min(pieceBytes, max(before.Size(), 512)))
	for {
		n, err := file.Read(buffer)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		sum.Write(buffer[:n])
		if err := c.send(&pb.Piece{Kind: &pb.Piece_Data{Data: buffer[:n]}}); err != nil {
			return err
		}
	}
	after, err := file.Stat()
	if err != nil {
		return err
	}
	if after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		return errors.New("it changed while it was being read")
	}
	return nil
}

// Receive fills a draft with the next tree.
func (c *Conn) Receive(d *Draft) error {
	sum := sha256.New()
	for {
		piece, err := c.next()
		if err != nil {
			return err
		}
		switch kind := piece.GetKind().(type) {
		case *pb.Piece_Entry:
			addEntry(sum, kind.Entry)
			err = d.add(kind.Entry)
		case *pb.Piece_Data:
			sum.Write(kind.Data)
			err = d.write(kind.Data)
		case *pb.Piece_End:
			if d.entry == nil || !bytes.Equal(kind.End, sum.Sum(nil)) {
				return errors.New("its checksum does not match what has arrived")
			}
			return d.closeFile()
		}
		if err != nil {
			return err
		}
	}
}
