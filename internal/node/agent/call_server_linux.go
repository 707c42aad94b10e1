package agent

import (
	"encoding/gob"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// A call is a callRequest that a part has received. Its caller waits until it is finished.
type call struct {
	callRequest
	conn *net.UnixConn
	// mpiChannel is a rank's connection to mpiexec, if its MPI hands it one.
	mpiChannel *os.File
	// relay is what has been sent to another part for it.
	relay    *pb.Relay
	finished bool
}

func (c *call) read() error {
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := c.conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return err
	}
	if descriptors := receivedDescriptors(control[:length]); len(descriptors) > 0 {
		c.mpiChannel = os.NewFile(uintptr(descriptors[0]), "MPI channel")
	}
	return gob.NewDecoder(c.conn).Decode(&c.callRequest)
}

func (c *call) refuse(problem string) { c.finish(callAnswer{callFailure, problem}) }

func (c *call) finish(answer callAnswer) {
	if c.finished {
		return
	}
	c.finished = true
	// This cannot block the loop, as so little always fits in the socket's buffer.
	_ = gob.NewEncoder(c.conn).Encode(answer)
	_ = c.conn.Close()
	c.closeMPIChannel()
}

func (c *call) closeMPIChannel() {
	if c.mpiChannel != nil {
		_ = c.mpiChannel.Close()
	}
}

// hasHungUp is true of a rank whose RankProgram mpiexec has killed.
func (c *call) hasHungUp() (hungUp bool) {
	raw, err := c.conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		hungUp = ready > 0
	})
	return hungUp
}

// callServer is a part's end of the calls. It opens before the launch, since another node's daemon may be quicker.
type callServer struct {
	listener net.Listener
	// waiting calls have not been looked at. handled ones have, and may yet need their answer.
	waiting, handled []*call
}

func (p *part) listen() error {
	return withSocket(p.folder, func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		// The name is valid only during this call.
		listener.SetUnlinkOnClose(false)
		p.calls.listener = listener
		go p.acceptCalls(listener)
		return nil
	})
}

func (p *part) acceptCalls(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		go p.receiveCall(&call{conn: conn})
	}
}

func (p *part) receiveCall(c *call) {
	if err := c.read(); err != nil {
		c.refuse("the request could not be read")
		return
	}
	p.agent.inbox.post(func() {
		p.calls.waiting = append(p.calls.waiting, c)
		p.handleCalls()
	})
}

func (p *part) takesCalls() bool {
	ready := p.mpi != nil || p.isCluster
	return ready && !p.stopping && !p.left
}

func (p *part) handleCalls() {
	calls := &p.calls
	if p.left {
		calls.close()
		return
	}
	for len(calls.waiting) > 0 && p.takesCalls() {
		c := calls.waiting[0]
		calls.waiting = calls.waiting[1:]
		calls.handled = append(calls.handled, c)
		switch {
		case p.isCluster:
			p.passOnNotice(c)
		case c.Arguments != nil:
			p.mpi.forward(c)
		default:
			p.mpi.startRank(c)
		}
	}
	calls.handled = slices.DeleteFunc(calls.handled, func(c *call) bool { return c.finished })
}

// close fails all calls that have no answer yet.
func (s *callServer) close() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	for _, c := range slices.Concat(s.handled, s.waiting) {
		c.finish(callAnswer{ExitCode: callFailure})
	}
}
