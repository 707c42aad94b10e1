package server

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/text"
)

const (
	mostUnproven = 1024
	// crowdedPatience is how long a connection has to prove its key while others wait for its place.
	crowdedPatience = 2 * time.Second
	// ownFiles are kept for the workspace, batch commands and clients.
	ownFiles = 128
)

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
	wait := crowdedPatience - time.Since(l.visitors[0].arrived)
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

// fileLimit is how many files and connections this process may have open.
type fileLimit int

func ownFileLimit() fileLimit {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return fileLimit(min(limit.Cur, 1<<30))
}

func (f fileLimit) unproven() int { return min(mostUnproven, int(f)/8) }
func (f fileLimit) agents() int   { return int(f) - f.unproven() - min(ownFiles, int(f)/2) }

func (f fileLimit) warning() string {
	return fmt.Sprintf("agents are kept waiting, as the server may open only %s files, which is enough for %s: start it where `ulimit -Hn` is higher",
		text.Number(int(f)), text.Count(f.agents(), "node"))
}
