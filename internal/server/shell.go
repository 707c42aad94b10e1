package server

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/channel"
)

// shellReviewInterval is how often a shell that waits is looked at.
const shellReviewInterval = 200 * time.Millisecond

// A shellSession is the server's part in one shell, which lasts as long as its client's connection.
type shellSession struct {
	server *Server
	name   string
	client *channel.ShellLink
}

func (s *Server) serveShellClient(opened *pb.Shell, conn *tls.Conn) {
	session := shellSession{server: s, name: rand.Text(), client: channel.NewShellLink(conn)}
	defer session.client.Close()
	agents, leave := s.channels.enter(session.name)
	defer leave()

	// ctx ends with the client's connection.
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	toAgent := make(chan *channel.ShellLink, 1)
	go func() {
		defer cancel()
		session.passInput(toAgent)
	}()
	if end := session.run(ctx, opened, agents, toAgent); end != nil {
		end.ExitCode, end.Reason = -1, text.Valid(end.Reason)
		_ = session.client.Send(&pb.ShellFrame{End: end})
	}
	<-ctx.Done()
}

// run returns nil if the node has told the client of the end, or if the client has gone.
func (s shellSession) run(
	ctx context.Context, opened *pb.Shell, agents <-chan taskConn, toAgent chan<- *channel.ShellLink,
) *pb.ShellEnd {
	var err error
	s.server.notify(func(c *core.Core) { err = c.OpenShell(s.name, opened) })
	if err != nil {
		return &pb.ShellEnd{Reason: err.Error(), Refused: true}
	}
	defer s.server.notify(func(c *core.Core) { c.CloseShell(s.name) })
	arrived, end := s.awaitAgent(ctx, agents)
	if arrived.conn == nil {
		return end
	}
	defer close(arrived.done)
	agent := channel.NewShellLink(arrived.conn)
	defer agent.Close()
	context.AfterFunc(ctx, agent.Close)
	toAgent <- agent
	for {
		frame, err := agent.Receive()
		if err != nil {
			return &pb.ShellEnd{Reason: "the connection to its node was lost"}
		}
		if s.client.Send(frame) != nil || frame.End != nil {
			return nil
		}
	}
}

// passInput returns when the client has gone. Before there is an agent, the client sends only heartbeats.
func (s shellSession) passInput(toAgent <-chan *channel.ShellLink) {
	var agent *channel.ShellLink
	for {
		frame, err := s.client.Receive()
		if err != nil {
			return
		}
		select {
		case agent = <-toAgent:
		default:
		}
		if agent != nil {
			// A failure shows on the way back.
			_ = agent.Send(frame)
		}
	}
}

// awaitAgent tells the client meanwhile what the shell waits for.
func (s shellSession) awaitAgent(ctx context.Context, agents <-chan taskConn) (taskConn, *pb.ShellEnd) {
	ticker := time.NewTicker(shellReviewInterval)
	defer ticker.Stop()
	said := ""
	waitedAt := time.Now()
	for {
		select {
		case arrived := <-agents:
			return arrived, nil
		case <-ctx.Done():
			return taskConn{}, nil
		case <-ticker.C:
		}
		var node, waitsFor string
		var err error
		s.server.notify(func(c *core.Core) { node, waitsFor, err = c.ReviewShell(s.name) })
		switch {
		case err != nil:
			return taskConn{}, &pb.ShellEnd{Reason: err.Error(), Refused: true}
		case node == "":
			waitedAt = time.Now()
		case time.Since(waitedAt) > helloTimeout:
			reason := fmt.Sprintf("node %s has not answered: it may be lost, or have an older muster", node)
			return taskConn{}, &pb.ShellEnd{Reason: reason}
		}
		if waitsFor != "" && waitsFor != said {
			said = waitsFor
			_ = s.client.Send(&pb.ShellFrame{Note: text.Valid("the shell waits: " + waitsFor)})
		}
	}
}

// serveShellAgent hands a node's connection to the session of the shell that the node was told to start.
func (s *Server) serveShellAgent(pilot uint32, agent taskConn) {
	var isHeld bool
	s.withCore(func(c *core.Core) { isHeld = c.HoldsShell(pilot, agent.hello.Node, agent.hello.Shell) })
	if !isHeld {
		return
	}
	agents, leave := s.channels.enter(agent.hello.Shell)
	defer leave()
	select {
	case agents <- agent:
		<-agent.done
	case <-time.After(helloTimeout):
	case <-s.ctx.Done():
	}
}
