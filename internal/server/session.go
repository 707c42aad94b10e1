package server

import (
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const helloTimeout = 30 * time.Second

// A session is one connection from an agent.
type session struct {
	conn  *tls.Conn
	mutex sync.Mutex
	queue []*pb.Orders
	added chan struct{}
}

// send never blocks, so that a slow node cannot hold up a commit. nil closes the connection.
func (n *session) send(orders *pb.Orders) {
	n.mutex.Lock()
	n.queue = append(n.queue, orders)
	n.mutex.Unlock()
	signal(n.added)
}

func (n *session) write(heartbeat time.Duration, closed <-chan struct{}) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-n.added:
		case <-ticker.C:
			n.send(&pb.Orders{})
		case <-closed:
			return
		}
		n.mutex.Lock()
		queue := n.queue
		n.queue = nil
		n.mutex.Unlock()
		for _, orders := range queue {
			if orders == nil || wire.Send(n.conn, orders) != nil {
				_ = n.conn.Close()
				return
			}
		}
	}
}

func (s *Server) serveAgent(conn *tls.Conn) {
	hello := &pb.Hello{}
	if wire.Receive(conn, hello, helloTimeout) != nil {
		return
	}
	state := conn.ConnectionState()
	pilot, owner := s.credentials.Peer(&state)
	if objection := checkHello(hello); objection != nil || !owner && pilot == 0 {
		_ = wire.Send(conn, &pb.Orders{Orders: []*pb.Order{{Kind: &pb.Order_Stop{Stop: fmt.Sprint(objection)}}}})
		return
	}
	n, closed := &session{conn: conn, added: make(chan struct{}, 1)}, make(chan struct{})
	defer close(closed)
	go n.write(core.Settings{Lease: s.Lease}.Heartbeat(), closed)
	var id uint64
	s.tell(func(c *core.Core) {
		if hello.Node == 0 && hello.Death == "" && !s.files.admits(c, 1) {
			return
		}
		s.lastSession++
		id, s.sessions[s.lastSession] = s.lastSession, n
		c.Join(id, pilot, hello)
	})
	if id == 0 {
		return
	}
	s.readReports(id, conn)
	s.tell(func(c *core.Core) {
		delete(s.sessions, id)
		c.Disconnect(id)
	})
}

func checkHello(hello *pb.Hello) error {
	if hello.Protocol != wire.AgentVersion {
		older := map[bool]string{true: "agent", false: "server"}[hello.Protocol < wire.AgentVersion]
		return fmt.Errorf("the agent speaks protocol %d and the server %d: upgrade the %s's muster", hello.Protocol, wire.AgentVersion, older)
	}
	if hello.Death != "" {
		return nil
	}
	if hello.Agent == "" || hello.Offer.GetName() == "" {
		return fmt.Errorf("the agent has no id or no name")
	}
	return spec.CheckOffer(hello.Offer.Resources, hello.Offer.Attributes)
}

func (s *Server) readReports(id uint64, conn net.Conn) {
	var payload []byte
	for err := error(nil); err == nil && s.ctx.Err() == nil; {
		if payload, err = wire.ReceiveRaw(conn, s.Lease+helloTimeout, payload); err == nil {
			err = s.takeReport(id, payload)
		}
		// A heartbeat ends a stream of large reports, and frees their room.
		if len(payload) < cap(payload)/4 {
			payload = nil
		}
	}
}

// takeReport returns once the core has the report, which on hold may take long.
func (s *Server) takeReport(id uint64, payload []byte) error {
	for {
		taken, err := s.offerReport(id, payload)
		if taken || err != nil || !s.pause(tickTime) {
			return err
		}
	}
}

// offerReport waits for a turn first. So thousands of agents queue with their reports still small, and not ahead of clients.
func (s *Server) offerReport(id uint64, payload []byte) (taken bool, _ error) {
	s.turns <- struct{}{}
	defer func() { <-s.turns }()
	report := &pb.Report{}
	if err := proto.Unmarshal(payload, report); err != nil {
		return false, err
	}
	var backlog *commit
	s.with(func(c *core.Core) {
		if taken = c.Admit(id, report); !taken {
			return
		}
		c.Report(id, report)
		s.next.weight += reportWeight + len(report.Results)
		if _, bytes := c.Unstored(); bytes > mostUnstored || s.next.weight > heaviestCommit {
			backlog = s.next
		}
	})
	switch {
	case !taken:
	case report.Hungry || backlog != nil:
		signal(s.hurry)
	case report.Sequence != 0:
		signal(s.nudge)
	}
	if backlog != nil {
		select {
		case <-backlog.taken:
		case <-s.ctx.Done():
		}
	}
	return taken, nil
}

// closeSessions needs the mutex.
func (s *Server) closeSessions() {
	for _, n := range s.sessions {
		_ = n.conn.NetConn().Close()
	}
}
