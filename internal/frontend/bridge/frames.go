package bridge

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"sync"
)

// Protocol changes with the frames. python/src/muster/_bridge.py has the same.
const Protocol = "3"

// The kinds of frame.
const (
	// A request and its answer are JSON, and have the same number.
	requestFrame byte = iota
	// The others have the number of a link. Data goes both ways.
	dataFrame
	// An event is JSON, and goes to the script.
	eventFrame
	// An end comes from the script, when it has no more data for the link.
	endFrame
)

// A frame's header has its kind (1 byte), its number (4) and the length of its payload (4), in big-endian order.
const headerSize = 9

type frame struct {
	kind    byte
	number  uint32
	payload []byte
}

func readFrame(in io.Reader) (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return frame{}, err
	}
	payload := make([]byte, binary.BigEndian.Uint32(header[5:]))
	if _, err := io.ReadFull(in, payload); err != nil {
		return frame{}, err
	}
	return frame{kind: header[0], number: binary.BigEndian.Uint32(header[1:]), payload: payload}, nil
}

// A frameWriter is safe for concurrent use. It ignores errors, since the reader finds out that the script has gone.
type frameWriter struct {
	mutex  sync.Mutex
	socket net.Conn
}

func (w *frameWriter) send(kind byte, number uint32, payload []byte) {
	header := make([]byte, headerSize)
	header[0] = kind
	binary.BigEndian.PutUint32(header[1:], number)
	binary.BigEndian.PutUint32(header[5:], uint32(len(payload)))
	buffers := net.Buffers{header, payload}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	_, _ = buffers.WriteTo(w.socket)
}

func (w *frameWriter) sendJSON(kind byte, number uint32, value any) {
	payload, err := json.Marshal(value)
	if err != nil {
		payload, _ = json.Marshal(answer{Error: err.Error()})
	}
	w.send(kind, number, payload)
}
