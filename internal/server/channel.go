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

// meetings are where agents' connections find those of clients, by the name of the channel.
type meetings struct {
	mutex  sync.Mutex
	places map[string]*meeting
}

type meeting struct {
	arrivals chan arrival
	waiting  int
}

type arrival struct {
	hello *pb.ChannelHello
	conn  *tls.Conn
	done  chan struct{}
}

func (m *meetings) enter(name string) (arrivals chan arrival, leave func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.places == nil {
		m.places = map[string]*meeting{}
	}
	if m.places[name] == nil {
		m.places[name] = &meeting{arrivals: make(chan arrival)}
	}
	m.places[name].waiting++
	return m.places[name].arrivals, func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if m.places[name].waiting--; m.places[name].waiting == 0 {
			delete(m.places, name)
		}
	}
}

func (s *Server) serveChannel(conn *tls.Conn) {
	state, hello := conn.ConnectionState(), &pb.ChannelHello{}
	pilot, owner := s.credentials.Peer(&state)
	if !owner && pilot == 0 || wire.Receive(conn, hello, helloTimeout) != nil || conn.SetReadDeadline(time.Time{}) != nil {
		return
	}
	defer context.AfterFunc(s.ctx, func() { _ = conn.NetConn().Close() })()
	if hello.Listen == "" {
		s.findClient(pilot, arrival{hello, conn, make(chan struct{})})
	} else if owner {
		s.awaitTask(hello.Listen, conn)
	}
}

func (s *Server) findClient(pilot uint32, from arrival) {
	name, admitted := "", false
	s.with(func(c *core.Core) {
		if name, admitted = c.ChannelOf(pilot, from.hello), s.files.admits(c, 2); admitted {
			s.files.channels++
		}
	})
	if !admitted {
		return
	}
	defer s.with(func(*core.Core) { s.files.channels-- })
	if name != "" {
		arrivals, leave := s.meetings.enter(name)
		defer leave()
		select {
		case arrivals <- from:
			<-from.done
			return
		case <-s.ctx.Done():
			return
		case <-time.After(channel.ClientTimeout):
		}
	}
	// Its first parcel is read, so that closing does not reset the connection.
	_ = wire.Receive(from.conn, &pb.Parcel{}, helloTimeout)
	_ = wire.Send(from.conn, &pb.Parcel{Refused: true})
}

func (s *Server) awaitTask(name string, conn *tls.Conn) {
	arrivals, leave := s.meetings.enter(name)
	defer leave()
	select {
	case from := <-arrivals:
		defer close(from.done)
		if wire.Send(conn, from.hello) != nil {
			return
		}
		var both sync.WaitGroup
		for _, way := range [][2]*tls.Conn{{conn, from.conn}, {from.conn, conn}} {
			both.Go(func() {
				_, _ = io.Copy(way[0], way[1])
				_ = way[0].CloseWrite()
				_ = way[0].SetReadDeadline(time.Now().Add(helloTimeout))
			})
		}
		both.Wait()
	case <-s.ctx.Done():
	case <-time.After(channel.ListenTime):
	}
}
