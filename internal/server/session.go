package server

import (
	"crypto/tls"
	"errors"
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

const (
	// helloTimeout is how long a new connection has for its first message.
	helloTimeout = 30 * time.Second

	maxConcurrentReports = 4
	smallReport          = 32 << 10
	// maxUnstoredBytes is how much output may wait for the disk before agents are held back.
	maxUnstoredBytes = 16 << 20
	// Agents are also held back at maxCommitWeight, which bounds how long a commit keeps the core. A result weighs 1,
	// and its report weighs reportWeight on top.
	maxCommitWeight = 20_000
	reportWeight    = 50
)

// A session is one connection from an agent.
type session struct {
	conn   *tls.Conn
	queued chan struct{}

	mutex sync.Mutex
	// queue has the orders that are not yet written. A nil in it closes the connection.
	queue []*pb.Orders
}

// send never blocks, so that a slow node cannot hold up a commit.
func (s *session) send(orders *pb.Orders) {
	s.mutex.Lock()
	s.queue = append(s.queue, orders)
	s.mutex.Unlock()
	signal(s.queued)
}

func (s *session) closeAfterSending() { s.send(nil) }

func (s *session) takeQueue() []*pb.Orders {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	queue := s.queue
	s.queue = nil
	return queue
}

func (s *session) writeLoop(heartbeat time.Duration, closed <-chan struct{}) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-s.queued:
		case <-ticker.C:
			s.send(&pb.Orders{})
		case <-closed:
			return
		}
		for _, orders := range s.takeQueue() {
			if orders == nil || wire.Send(s.conn, orders) != nil {
				_ = s.conn.Close()
				return
			}
		}
	}
}

// serveAgent serves one connection from its hello to its end. pilot is 0 if the agent has the owner's key.
func (s *Server) serveAgent(conn *tls.Conn, pilot uint32) {
	hello := &pb.Hello{}
	if err := wire.Receive(conn, hello, helloTimeout); err != nil {
		return
	}
	if err := checkHello(hello); err != nil {
		stop := &pb.Order{Kind: &pb.Order_Stop{Stop: err.Error()}}
		_ = wire.Send(conn, &pb.Orders{Orders: []*pb.Order{stop}})
		return
	}
	agent := &session{conn: conn, queued: make(chan struct{}, 1)}
	closed := make(chan struct{})
	defer close(closed)
	go agent.writeLoop(s.settings.Heartbeat(), closed)

	id := s.join(agent, pilot, hello)
	if id == 0 {
		return
	}
	s.readReports(id, conn)
	s.notify(func(c *core.Core) {
		delete(s.sessions, id)
		c.Disconnect(id)
	})
}

func checkHello(hello *pb.Hello) error {
	if hello.Protocol != wire.AgentVersion {
		older := "server"
		if hello.Protocol < wire.AgentVersion {
			older = "agent"
		}
		return fmt.Errorf("the agent speaks protocol %d and the server %d: upgrade the %s's muster",
			hello.Protocol, wire.AgentVersion, older)
	}
	// A guardian that reports its agent's death offers nothing.
	if hello.Death != "" {
		return nil
	}
	if hello.Agent == "" || hello.Offer.GetName() == "" {
		return errors.New("the agent has no id or no name")
	}
	return spec.CheckOffer(hello.Offer.Resources, hello.Offer.Attributes)
}

// join returns the session's number, or 0 if the server has no file to spare for a new node.
func (s *Server) join(agent *session, pilot uint32, hello *pb.Hello) (id uint64) {
	isNewNode := hello.Node == 0 && hello.Death == ""
	s.notify(func(c *core.Core) {
		if isNewNode && !s.files.admits(c, 1) {
			return
		}
		s.lastSession++
		id = s.lastSession
		s.sessions[id] = agent
		c.Join(id, pilot, hello)
	})
	return id
}

func (s *Server) readReports(id uint64, conn net.Conn) {
	var buffer []byte
	for s.ctx.Err() == nil {
		payload, err := wire.ReceiveRaw(conn, s.Lease+helloTimeout, buffer)
		if err != nil {
			return
		}
		if err := s.applyReport(id, payload); err != nil {
			return
		}
		buffer = payload
		// Only a stream of large reports keeps its room, and a heartbeat ends that.
		if len(buffer) < max(smallReport, cap(buffer)/4) {
			buffer = nil
		}
	}
}

// applyReport returns once the core has the report, which on hold may take long.
func (s *Server) applyReport(id uint64, payload []byte) error {
	for {
		applied, err := s.tryReport(id, payload)
		if applied || err != nil {
			return err
		}
		if !s.sleep(tickInterval) {
			return nil
		}
	}
}

// tryReport waits for a slot before it decodes. So thousands of agents queue with their reports still small, and not
// ahead of clients.
func (s *Server) tryReport(id uint64, payload []byte) (applied bool, _ error) {
	s.reportSlots <- struct{}{}
	defer func() { <-s.reportSlots }()
	report := &pb.Report{}
	if err := proto.Unmarshal(payload, report); err != nil {
		return false, err
	}
	// full is the commit that has the report, if that can take no more.
	var full *commit
	s.withCore(func(c *core.Core) {
		applied = c.Admit(id, report)
		if !applied {
			return
		}
		c.Report(id, report)
		s.next.weight += reportWeight + len(report.Results)
		_, unstoredBytes := c.Unstored()
		if unstoredBytes > maxUnstoredBytes || s.next.weight > maxCommitWeight {
			full = s.next
		}
	})
	if !applied {
		return false, nil
	}
	switch {
	case full != nil:
		signal(s.commitNow)
		select {
		case <-full.started:
		case <-s.ctx.Done():
		}
	case report.Hungry:
		signal(s.commitNow)
	case report.Sequence != 0:
		signal(s.commitSoon)
	}
	return true, nil
}

// closeSessions needs the server's mutex.
func (s *Server) closeSessions() {
	for _, session := range s.sessions {
		_ = session.conn.NetConn().Close()
	}
}
