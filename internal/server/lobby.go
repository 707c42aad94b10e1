package server

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"
)

// crowdedTimeout is how long a connection has to prove its key while others wait for its place.
const crowdedTimeout = 2 * time.Second

// A lobby is a listener that bounds the connections whose key is not yet proven, so that strangers cannot use up the
// server's files.
type lobby struct {
	net.Listener
	places int
	left   chan struct{}

	mutex sync.Mutex
	// visitors are in the order of their arrival.
	visitors []visitor
}

type visitor struct {
	conn    net.Conn
	arrived time.Time
}

func (l *lobby) Accept() (net.Conn, error) {
	for wait := l.makeRoom(); wait > 0; wait = l.makeRoom() {
		select {
		case <-l.left:
		case <-time.After(wait):
		}
	}
	conn, err := l.Listener.Accept()
	if err == nil {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.visitors = append(l.visitors, visitor{conn, time.Now()})
	}
	return conn, err
}

// makeRoom returns how long to wait, if there is no place yet.
func (l *lobby) makeRoom() time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.visitors) < l.places {
		return 0
	}
	wait := crowdedTimeout - time.Since(l.visitors[0].arrived)
	if wait <= 0 {
		_ = l.visitors[0].conn.Close()
		l.visitors = l.visitors[1:]
	}
	return wait
}

// release frees the place of a connection that has proven its key, or has ended.
func (l *lobby) release(conn net.Conn) {
	raw := conn.(*tls.Conn).NetConn()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.visitors = slices.DeleteFunc(l.visitors, func(v visitor) bool { return v.conn == raw })
	signal(l.left)
}
