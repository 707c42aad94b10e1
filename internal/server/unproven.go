package server

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"
)

// crowdedTimeout is how long a connection has to prove its key while others wait to be accepted.
const crowdedTimeout = 2 * time.Second

// An unprovenLimiter is a listener that bounds the connections whose key is not yet proven, so that strangers cannot
// use up the server's files.
type unprovenLimiter struct {
	net.Listener
	limit    int
	released chan struct{}

	mutex sync.Mutex
	// unproven is in the order of arrival.
	unproven []unprovenConn
}

type unprovenConn struct {
	conn     net.Conn
	accepted time.Time
}

func newUnprovenLimiter(listener net.Listener, limit int) *unprovenLimiter {
	return &unprovenLimiter{Listener: listener, limit: limit, released: make(chan struct{}, 1)}
}

func (l *unprovenLimiter) Accept() (net.Conn, error) {
	for wait := l.makeRoom(); wait > 0; wait = l.makeRoom() {
		select {
		case <-l.released:
		case <-time.After(wait):
		}
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.unproven = append(l.unproven, unprovenConn{conn, time.Now()})
	return conn, nil
}

// makeRoom closes the oldest connection if the limit is reached and its time is up. It returns how long to wait if
// there is no room yet.
func (l *unprovenLimiter) makeRoom() time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.unproven) < l.limit {
		return 0
	}
	oldest := l.unproven[0]
	if wait := crowdedTimeout - time.Since(oldest.accepted); wait > 0 {
		return wait
	}
	_ = oldest.conn.Close()
	l.unproven = l.unproven[1:]
	return 0
}

// release stops counting a connection that has proven its key, or has ended.
func (l *unprovenLimiter) release(conn net.Conn) {
	raw := conn.(*tls.Conn).NetConn()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.unproven = slices.DeleteFunc(l.unproven, func(u unprovenConn) bool { return u.conn == raw })
	signal(l.released)
}
