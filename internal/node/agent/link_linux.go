package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// The pause between tries to reach the server doubles from minRetryPause to maxRetryPause.
	minRetryPause = 50 * time.Millisecond
	maxRetryPause = 1500 * time.Millisecond
	// welcomeTimeout covers a server that is reading a long journal.
	welcomeTimeout = time.Minute
)

func nextRetryPause(pause time.Duration) time.Duration { return min(2*pause, maxRetryPause) }

func dial(ctx context.Context, config *Config, protocol string) (net.Conn, error) {
	contact, errReading := config.contact()
	if contact == nil {
		return nil, errReading
	}
	addresses := contact.server.Reachable()
	if config.Apart {
		addresses = slices.Concat(addresses, config.Server.Reachable(), config.Server.Addresses)
		slices.Sort(addresses)
		addresses = slices.Compact(addresses)
	}
	conn, err := wire.Dial(ctx, addresses, contact.credentials.TLS(protocol))
	if err != nil && errReading != nil {
		return nil, errReading
	}
	if err != nil {
		const hint = "if it is up, `muster up --advertise ADDRESS` names an address that this node can reach"
		return nil, fmt.Errorf("%w; %s", err, hint)
	}
	return conn, nil
}

// A link is what the agent remembers of the server from one connection to the next. It has a goroutine of its own.
type link struct {
	agent *agent
	// node is the agent's number, or 0 if it is to join as a new one.
	node uint32
	// epoch is that of the newest server that has welcomed it.
	epoch uint64
}

var errRefused = errors.New("refused by the server")

// keepConnected returns only if the server refuses the agent.
func (a *agent) keepConnected() {
	l := &link{agent: a}
	pause := minRetryPause
	logged := ""
	for {
		err := l.connect()
		switch {
		case errors.Is(err, errRefused):
			return
		case err == nil:
			pause = minRetryPause
			logged = ""
		case err.Error() != logged:
			logged = err.Error()
			a.log.Warn("waiting for the server", "error", err)
		}
		time.Sleep(pause/2 + rand.N(pause/2))
		pause = nextRetryPause(pause)
	}
}

// connect serves one connection until it ends. It returns an error only if the agent could not join.
func (l *link) connect() error {
	a := l.agent
	conn, err := dial(context.Background(), a.config, wire.AgentProtocol)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	answer, err := l.sayHello(conn)
	if err != nil {
		return err
	}
	welcome := answer.Welcome
	if welcome == nil {
		return l.handleRefusal(answer.Orders[0])
	}
	if welcome.Epoch < l.epoch {
		return errors.New("the server that answered has been replaced by another")
	}
	if l.node != welcome.Node {
		a.log.Info(fmt.Sprintf("joined as node %s; %s", welcome.Name, strings.Join(a.offer.Limits, "; ")))
	}
	l.node = welcome.Node
	l.epoch = welcome.Epoch
	if reason := l.serve(conn, answer); reason != "" {
		l.rejoin(reason)
	}
	return nil
}

// sayHello returns the server's first answer that is no heartbeat.
func (l *link) sayHello(conn net.Conn) (*pb.Orders, error) {
	a := l.agent
	hello := &pb.Hello{
		Protocol: wire.AgentVersion,
		Agent:    a.config.ID,
		Node:     l.node,
		Offer:    a.offer,
		Via:      routeOf(conn).server.String(),
		Fault:    a.checkFailure,
	}
	if !a.endsAt.IsZero() {
		hello.TimeLeft = int64(max(1, time.Until(a.endsAt)))
	}
	if err := wire.Send(conn, hello); err != nil {
		return nil, err
	}
	answer := &pb.Orders{}
	for answer.Welcome == nil && len(answer.Orders) == 0 {
		if err := wire.Receive(conn, answer, welcomeTimeout); err != nil {
			return nil, err
		}
	}
	return answer, nil
}

// handleRefusal takes the order that the server has sent in place of a welcome.
func (l *link) handleRefusal(order *pb.Order) error {
	if reason := order.GetRejoin(); reason != "" {
		l.rejoin(reason)
		return nil
	}
	a := l.agent
	a.inbox.post(func() { a.leave("the server refused it: "+order.GetStop(), shortGrace) })
	return errRefused
}

// serve sends reports and passes orders to the loop, starting with those that came with the welcome. If the server has
// given up on the node, it returns the reason.
func (l *link) serve(conn net.Conn, received *pb.Orders) (givenUp string) {
	a := l.agent
	welcome := received.Welcome
	a.outbox.acknowledge(received.Acknowledged)
	a.inbox.post(func() { a.handleWelcome(welcome, routeOf(conn)) })
	stopSending := a.outbox.sendTo(conn, time.Duration(welcome.Heartbeat))
	defer func() {
		stopSending()
		a.inbox.post(func() { a.noServerSince = time.Now() })
	}()
	for {
		orders := received.Orders
		for _, order := range orders {
			if reason := order.GetRejoin(); reason != "" {
				return reason
			}
		}
		wakeLoop := a.outbox.acknowledge(received.Acknowledged)
		if wakeLoop || len(orders) > 0 {
			a.inbox.post(func() {
				for _, order := range orders {
					a.handleOrder(order)
				}
			})
		}
		received = &pb.Orders{}
		if err := wire.Receive(conn, received, time.Duration(welcome.Timeout)); err != nil {
			return ""
		}
	}
}

// rejoin waits until the loop has ended all tasks, and makes the next hello that of a new node.
func (l *link) rejoin(reason string) {
	done := make(chan struct{})
	l.agent.inbox.post(func() { l.agent.startOver(reason, done) })
	<-done
	l.node = 0
}
