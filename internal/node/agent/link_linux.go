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
	firstRetry   = 50 * time.Millisecond
	longestRetry = 1500 * time.Millisecond
	// welcomeTimeout covers a server that is reading a long journal.
	welcomeTimeout = time.Minute
)

func dial(ctx context.Context, config *Config, protocol string) (net.Conn, error) {
	server, err := config.Workspace.Server()
	addresses := server.Reachable()
	if config.Apart {
		addresses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(addresses, config.Server.Reachable(), config.Server.Addresses))))
	} else if err != nil {
		return nil, fmt.Errorf("workspace %s: %w", config.Workspace, err)
	}
	credentials, err := config.credentials()
	if err != nil {
		return nil, err
	}
	conn, err := wire.Dial(ctx, addresses, credentials.TLS(protocol))
	if err != nil {
		return nil, fmt.Errorf("%w; if it is up, `muster up --advertise ADDRESS` names an address that this node can reach", err)
	}
	return conn, nil
}

// link is the agent's standing with the server, across connections.
type link struct {
	*agent
	node  uint32
	epoch uint64
}

var errDismissed = errors.New("dismissed by the server")

// keepConnected reads the server's addresses anew for each try, so that it finds a server on any host or port.
func (a *agent) keepConnected() {
	l := &link{agent: a}
	pause, complaint := firstRetry, ""
	for {
		welcomed, err := l.connect()
		if errors.Is(err, errDismissed) {
			return
		}
		if welcomed {
			pause, complaint = firstRetry, ""
		} else if err != nil && err.Error() != complaint {
			complaint = err.Error()
			a.log.Printf("waiting for the server: %s", complaint)
		}
		time.Sleep(pause/2 + rand.N(pause/2))
		pause = min(2*pause, longestRetry)
	}
}

// connect serves one connection until it ends.
func (l *link) connect() (welcomed bool, err error) {
	conn, err := dial(context.Background(), l.config, wire.AgentProtocol)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close() }()
	hello := &pb.Hello{Protocol: wire.AgentVersion, Agent: l.config.ID, Node: l.node, Offer: l.offer, Via: routeOf(conn).server.String(), Fault: l.fault}
	if !l.ends.IsZero() {
		hello.TimeLeft = int64(max(1, time.Until(l.ends)))
	}
	orders := &pb.Orders{}
	for err = wire.Send(conn, hello); err == nil && orders.Welcome == nil && len(orders.Orders) == 0; {
		err = wire.Receive(conn, orders, welcomeTimeout)
	}
	welcome := orders.Welcome
	switch {
	case err != nil:
		return false, err
	case welcome == nil && orders.Orders[0].GetRejoin() != "":
		l.rejoin(orders.Orders[0].GetRejoin())
		return true, nil
	case welcome == nil:
		l.inbox.post(func() { l.leave("the server refused it: "+orders.Orders[0].GetStop(), hastyGrace) })
		return false, errDismissed
	case welcome.Epoch < l.epoch:
		return false, errors.New("the server that answered has been replaced by another")
	}
	if l.node != welcome.Node {
		l.log.Printf("joined as node %s; %s", welcome.Name, strings.Join(l.offer.Limits, "; "))
	}
	l.node, l.epoch = welcome.Node, welcome.Epoch
	if reason := l.converse(conn, orders); reason != "" {
		l.rejoin(reason)
	}
	return true, nil
}

// converse returns the reason, if the server has given up on the node.
func (l *link) converse(conn net.Conn, orders *pb.Orders) (givenUp string) {
	welcome := orders.Welcome
	l.outbox.acknowledge(orders.Acknowledged)
	l.inbox.post(func() { l.welcomed(welcome, routeOf(conn)) })
	stopSending := l.outbox.sendTo(conn, time.Duration(welcome.Heartbeat))
	defer func() {
		stopSending()
		l.inbox.post(func() { l.aloneSince = time.Now() })
	}()
	for {
		batch := orders.Orders
		for _, order := range batch {
			if reason := order.GetRejoin(); reason != "" {
				return reason
			}
		}
		if freed := l.outbox.acknowledge(orders.Acknowledged); freed || len(batch) > 0 {
			l.inbox.post(func() {
				for _, order := range batch {
					l.obey(order)
				}
			})
		}
		orders = &pb.Orders{}
		if wire.Receive(conn, orders, time.Duration(welcome.Timeout)) != nil {
			return ""
		}
	}
}

func (l *link) rejoin(reason string) {
	done := make(chan struct{})
	l.inbox.post(func() { l.startOver(reason, done) })
	<-done
	l.node = 0
}
