package server

import (
	"context"
	"crypto/tls"
	"io"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/channel"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A rendezvous is where the connections of tasks find those of clients, by the name of the channel.
type rendezvous struct {
	mutex  sync.Mutex
	byName map[string]*rendezvousPoint
}

type rendezvousPoint struct {
	tasks chan taskConn
	users int
}

// A taskConn is the connection that an agent has opened for a task's channel.
type taskConn struct {
	hello *pb.ChannelHello
	conn  *tls.Conn
	// done is closed when the client's side has finished with the connection.
	done chan struct{}
}

// enter returns the Go channel over which a task's side hands its connection to a client's side.
func (r *rendezvous) enter(name string) (tasks chan taskConn, leave func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	point := r.byName[name]
	if point == nil {
		point = &rendezvousPoint{tasks: make(chan taskConn)}
		r.byName[name] = point
	}
	point.users++
	return point.tasks, func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		point.users--
		if point.users == 0 {
			delete(r.byName, name)
		}
	}
}

// closeAtEnd closes a connection when the server ends, unless stop is called first.
func (s *Server) closeAtEnd(conn *tls.Conn) (stop func() bool) {
	return context.AfterFunc(s.ctx, func() { _ = conn.NetConn().Close() })
}

// serveChannel serves either end of a channel. pilot is 0 for the owner, who alone may be the client.
func (s *Server) serveChannel(conn *tls.Conn, pilot uint32) {
	hello := &pb.ChannelHello{}
	if err := wire.Receive(conn, hello, helloTimeout); err != nil {
		return
	}
	if err := conn.SetReadDeadline(time.Time{}); err != nil {
		return
	}
	stop := s.closeAtEnd(conn)
	defer stop()
	switch {
	case hello.OpenShell != nil:
		if pilot == 0 {
			s.serveShellClient(hello.OpenShell, conn)
		}
	case hello.Shell != "":
		s.serveShellAgent(pilot, taskConn{hello: hello, conn: conn, done: make(chan struct{})})
	case hello.Listen == "":
		s.serveTaskEnd(pilot, taskConn{hello: hello, conn: conn, done: make(chan struct{})})
	case pilot == 0:
		s.serveClientEnd(hello.Listen, conn)
	}
}

func (s *Server) serveTaskEnd(pilot uint32, task taskConn) {
	var name string
	var admitted bool
	s.withCore(func(c *core.Core) {
		name = c.ChannelOf(pilot, task.hello)
		admitted = s.files.admits(c, filesPerChannel)
		if admitted {
			s.files.channels++
		}
	})
	if !admitted {
		return
	}
	defer s.withCore(func(*core.Core) { s.files.channels-- })
	if name == "" {
		refuseChannel(task.conn)
		return
	}
	tasks, leave := s.channels.enter(name)
	defer leave()
	select {
	case tasks <- task:
		<-task.done
	case <-time.After(channel.ClientTimeout):
		refuseChannel(task.conn)
	case <-s.ctx.Done():
	}
}

func refuseChannel(conn *tls.Conn) {
	// Its first parcel is read, so that closing does not reset the connection.
	_ = wire.Receive(conn, &pb.Parcel{}, helloTimeout)
	_ = wire.Send(conn, &pb.Parcel{Refused: true})
}

func (s *Server) serveClientEnd(name string, client *tls.Conn) {
	tasks, leave := s.channels.enter(name)
	defer leave()
	select {
	case task := <-tasks:
		defer close(task.done)
		if err := wire.Send(client, task.hello); err != nil {
			return
		}
		var both sync.WaitGroup
		both.Go(func() { relay(client, task.conn) })
		both.Go(func() { relay(task.conn, client) })
		both.Wait()
	case <-time.After(channel.ListenTime):
	case <-s.ctx.Done():
	}
}

// relay copies one direction to its end, and then gives the other direction a limited time to end too.
func relay(to, from *tls.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.CloseWrite()
	_ = to.SetReadDeadline(time.Now().Add(helloTimeout))
}
