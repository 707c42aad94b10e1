package batchscript

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A job's first node connects to each of the others, which answers with its Node. Once all have, it sends them the Job.
// From then on each connection is an srun's: a launch and orders one way, and events the other.

const (
	// meetingTime is how long a node may take to listen.
	meetingTime  = 2 * time.Minute
	meetingPause = 20 * time.Millisecond
	dialTimeout  = 30 * time.Second
	// lostCode is the exit code of a rank whose node cannot be reached.
	lostCode = 255
)

func tlsOf(key []byte) (*tls.Config, error) {
	derived, err := wire.DeriveSelfSigned("muster batch script", key)
	if err != nil {
		return nil, err
	}
	credentials, err := wire.ParseCredentials(derived)
	if err != nil {
		return nil, err
	}
	return credentials.TLS(), nil
}

// A link may be sent to from any goroutine.
type link struct {
	net.Conn
	*gob.Decoder
	mutex   sync.Mutex
	encoder *gob.Encoder
}

func newLink(conn net.Conn) *link {
	return &link{Conn: conn, Decoder: gob.NewDecoder(conn), encoder: gob.NewEncoder(conn)}
}

func (l *link) send(message any) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.encoder.Encode(message)
}

func (j *Job) dial(address string) (*link, error) {
	config, err := tlsOf(j.Key)
	if err != nil {
		return nil, err
	}
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: dialTimeout}, "tcp", address, config)
	if err != nil {
		return nil, err
	}
	return newLink(conn), nil
}

// meetNodes adds the other nodes to the first, and returns when all are ready for steps.
func (j *Job) meetNodes(addresses []string) error {
	j.Nodes = append(j.Nodes, make([]Node, len(addresses)-1)...)
	links := make([]*link, len(addresses))
	var meetings errgroup.Group
	for i := 1; i < len(addresses); i++ {
		meetings.Go(func() (err error) {
			links[i], err = j.meet(i, addresses[i])
			return err
		})
	}
	if err := meetings.Wait(); err != nil {
		return err
	}
	for _, l := range links[1:] {
		meetings.Go(func() error {
			defer func() { _ = l.Close() }()
			return l.send(j)
		})
	}
	return meetings.Wait()
}

func (j *Job) meet(node int, address string) (*link, error) {
	deadline := time.Now().Add(meetingTime)
	l, err := j.dial(address)
	for err != nil && time.Now().Before(deadline) {
		time.Sleep(meetingPause)
		l, err = j.dial(address)
	}
	if err == nil {
		err = l.Decode(&j.Nodes[node])
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the job's node at %s: %w", address, err)
	}
	return l, nil
}

// startRemote is startRanks on another node.
func (j *Job) startRemote(ranks *launch, emit func(event)) func(order) {
	// Orders wait here until the launch has been sent.
	orders := make(chan order, 64)
	go func() {
		ended := map[int]bool{}
		err := j.runRemote(ranks, orders, func(e event) {
			ended[e.Rank] = ended[e.Rank] || e.HasEnded
			emit(e)
		})
		for _, r := range ranks.Ranks {
			if !ended[r.Number] {
				emit(event{Rank: r.Number, HasEnded: true, Code: lostCode, Problem: "its node cannot be reached: " + err.Error()})
			}
		}
		// The other nodes' input must not wait for this one.
		for o := range orders {
			if o.Signal == 0 {
				emit(event{HasTaken: true})
			}
		}
	}()
	return func(o order) {
		select {
		case orders <- o:
		default:
		}
	}
}

// runRemote returns when the connection has ended.
func (j *Job) runRemote(ranks *launch, orders <-chan order, emit func(event)) error {
	address := j.Nodes[ranks.Node].Address
	if address == "" {
		return errors.New("a step on another node cannot start ranks on the job's first")
	}
	l, err := j.dial(address)
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	if err := l.send(ranks); err != nil {
		return err
	}
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case o := <-orders:
				// A failure shows on the way back.
				_ = l.send(o)
			case <-done:
				return
			}
		}
	}()
	for {
		var e event
		if err := l.Decode(&e); err != nil {
			return err
		}
		emit(e)
	}
}

// serveSteps returns when the job is over.
func (p *process) serveSteps(first *pb.ScriptNotice) error {
	config, err := tlsOf(first.Key)
	if err != nil {
		return err
	}
	address := first.Addresses[first.Here]
	listener, err := tls.Listen("tcp", address, config)
	if err != nil {
		return err
	}
	own := ownNode(p.variables)
	own.Address = address
	s := &stepServer{process: p, own: own, here: int(first.Here), hasMet: make(chan struct{})}
	go s.accept(listener)
	<-p.terms
	// The ranks have their grace, and their last output is still wanted.
	s.steps.Lock()
	return nil
}

type stepServer struct {
	*process
	own  Node
	here int
	// The first connection is the meeting. hasMet is closed once that is over.
	isMeeting atomic.Bool
	hasMet    chan struct{}
	// steps is shared by those that run.
	steps sync.RWMutex
}

func (s *stepServer) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(meetingPause)
			continue
		}
		go s.serve(conn.(*tls.Conn))
	}
}

func (s *stepServer) serve(conn *tls.Conn) {
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	if conn.HandshakeContext(ctx) != nil {
		return
	}
	l := newLink(conn)
	if !s.isMeeting.Swap(true) {
		s.meet(l)
		return
	}
	<-s.hasMet
	ranks := &launch{}
	if l.Decode(ranks) == nil {
		s.runStep(l, ranks)
	}
}

func (s *stepServer) meet(l *link) {
	defer close(s.hasMet)
	job := &Job{}
	err := cmp.Or(l.send(s.own), l.Decode(job))
	if err == nil {
		job.Here = s.here
		err = s.folder.setJob(job)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster: the job's first node has not described it:", err)
	}
}

// runStep kills the ranks if their srun goes.
func (s *stepServer) runStep(l *link, ranks *launch) {
	s.steps.RLock()
	ranks.Variables.MoveHere(s.variables)
	maps.DeleteFunc(ranks.Variables, isScriptVariable)
	ranks.Variables["PATH"] = s.folder.FirstOn(ranks.Variables["PATH"])
	running := startRanks(ranks, func(e event) { _ = l.send(e) })
	go func() {
		running.ended.Wait()
		s.steps.RUnlock()
	}()
	for {
		var o order
		if l.Decode(&o) != nil {
			running.obey(order{Signal: syscall.SIGKILL})
			return
		}
		running.obey(o)
	}
}
