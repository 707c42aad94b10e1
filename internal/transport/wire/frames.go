package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
)

const (
	// AgentProtocol is the name by which TLS tells agents from HTTP clients on the server's one port.
	AgentProtocol = "muster-agent"
	// StageProtocol is that of the connections that carry staged files.
	StageProtocol = "muster-stage"
	// ChannelProtocol is that of the connections between a client and its tasks.
	ChannelProtocol = "muster-channel"
	// AgentVersion rises when an agent and a server of different versions can no longer work together.
	AgentVersion = 2
	// ClientVersion rises when a request gets a field that an older server must not pass over.
	ClientVersion = 2
	// ClientVersionHeader is the HTTP header in which it travels.
	ClientVersionHeader = "Muster-Version"
	// MaxMessage bounds a request, an order or a report.
	MaxMessage = 512 << 20
	// ReportDelay is how long an agent with a queue gathers what happens into one report.
	ReportDelay = 30 * time.Millisecond

	lengthSize = 4
)

// Encode returns a message with its length in front.
func Encode(message proto.Message) ([]byte, error) {
	frame, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, lengthSize), message)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthSize))
	return frame, nil
}

// Send writes one message.
func Send(conn net.Conn, message proto.Message) error {
	frame, err := Encode(message)
	if err != nil {
		return err
	}
	_, err = conn.Write(frame)
	return err
}

// Receive reads one message. It fails if nothing at all arrives for the time given.
func Receive(conn net.Conn, message proto.Message, idleTimeout time.Duration) error {
	payload, err := ReceiveRaw(conn, idleTimeout, nil)
	if err != nil {
		return err
	}
	return proto.Unmarshal(payload, message)
}

// ReceiveRaw is Receive without the decoding. It reuses spare if that is large enough.
func ReceiveRaw(conn net.Conn, idleTimeout time.Duration, spare []byte) ([]byte, error) {
	in := idleTimeoutReader{conn, idleTimeout}
	var length [lengthSize]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > MaxMessage {
		return nil, fmt.Errorf("a message of %d bytes is over the limit of %d", size, MaxMessage)
	}
	payload := slices.Grow(spare[:0], int(size))[:size]
	_, err := io.ReadFull(in, payload)
	return payload, err
}

// idleTimeoutReader waits anew after every piece, so that a large message on a slow link is not taken for silence.
type idleTimeoutReader struct {
	conn    net.Conn
	timeout time.Duration
}

func (r idleTimeoutReader) Read(into []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(r.timeout)); err != nil {
		return 0, err
	}
	return r.conn.Read(into)
}
