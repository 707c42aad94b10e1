package agent

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/host"
)

// RshProgram, RankProgram and a cluster's head call their part through a socket in its private folder.

// callFailure is the exit code with which rsh and ssh report a fault of their own.
const callFailure = 255

type callRequest struct {
	Notice []byte
	// RankProgram has no Arguments.
	Arguments, Env []string
	Rank           int
	CPUs           []int
}

type callAnswer struct {
	ExitCode int
	Problem  string
}

// withSocket gives a name for the folder's socket that is short enough, however long the folder's is.
func withSocket(folder string, use func(address *net.UnixAddr) error) error {
	open, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer func() { _ = open.Close() }()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/socket", open.Fd())})
}

func rankLink(folder string, number int) string {
	return filepath.Join(folder, fmt.Sprint("rank-", number))
}

// Rsh is RshProgram: it runs a command on one of its gang's nodes, and returns the exit code.
func Rsh(words []string) int {
	return callPart(filepath.Dir(words[0]), callRequest{Arguments: words}, nil, nil).print()
}

// Rank is RankProgram: it stands for one member, and returns its exit code.
func Rank(words []string) int {
	number, channels, err := framework.MPIRank(os.Getenv)
	folder := filepath.Dir(words[0])
	if isFolder(rankLink(folder, number)) {
		folder = rankLink(folder, number)
	}
	return callPart(folder, callRequest{Rank: number, CPUs: host.This().CPUs}, channels, err).print()
}

func callPart(folder string, request callRequest, descriptors []int, err error) callAnswer {
	var conn *net.UnixConn
	var answer callAnswer
	request.Env = os.Environ()
	if err == nil {
		err = withSocket(folder, func(address *net.UnixAddr) (err error) {
			conn, err = net.DialUnix("unix", nil, address)
			return err
		})
	}
	if err == nil {
		defer func() { _ = conn.Close() }()
		_, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(descriptors...), nil)
	}
	if err == nil {
		err = errors.Join(gob.NewEncoder(conn).Encode(request), gob.NewDecoder(conn).Decode(&answer))
	}
	if err != nil {
		answer = callAnswer{callFailure, "cannot reach the gang's agent: " + err.Error()}
	}
	return answer
}

func (answer callAnswer) print() (exitCode int) {
	if answer.Problem != "" {
		fmt.Fprintln(os.Stderr, "muster:", answer.Problem)
	}
	return answer.ExitCode
}

// A call is one of them, as the agent sees it.
type call struct {
	callRequest
	conn *net.UnixConn
	// channel is a rank's connection to mpiexec, if its MPI hands it one.
	channel  *os.File
	relay    *pb.Relay
	finished bool
}

func (c *call) refuse(problem string) { c.finish(callAnswer{callFailure, problem}) }

func (c *call) finish(answer callAnswer) {
	if !c.finished {
		c.finished = true
		// So little always fits in the socket's buffer.
		_ = gob.NewEncoder(c.conn).Encode(answer)
		_ = c.conn.Close()
		c.dropChannel()
	}
}

// hasHungUp is true of a rank that mpiexec has killed the stand-in of.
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

func (c *call) dropChannel() {
	if c.channel != nil {
		_ = c.channel.Close()
	}
}

// switchboard is a part's end of the calls. It opens before the launch, since another node's daemon may be quicker.
type switchboard struct {
	listener net.Listener
	calls    []*call
	// taken is how many of them have been seen to.
	taken int
}

func (p *part) listen() error {
	return withSocket(p.folder, func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		p.switchboard.listener = listener
		go func() {
			for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
				go p.readCall(&call{conn: conn})
			}
		}()
		return nil
	})
}

func (p *part) readCall(c *call) {
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := c.conn.ReadMsgUnix(make([]byte, 1), control)
	if messages, _ := unix.ParseSocketControlMessage(control[:max(0, length)]); len(messages) > 0 {
		if descriptors, _ := unix.ParseUnixRights(&messages[0]); len(descriptors) > 0 {
			c.channel = os.NewFile(uintptr(descriptors[0]), "MPI channel")
		}
	}
	if err != nil || gob.NewDecoder(c.conn).Decode(&c.callRequest) != nil {
		c.refuse("the request could not be read")
		return
	}
	p.agent.inbox.post(func() {
		p.switchboard.calls = append(p.switchboard.calls, c)
		p.takeCalls()
	})
}

func (p *part) takeCalls() {
	board := &p.switchboard
	if p.left {
		board.close()
		return
	}
	for board.taken < len(board.calls) && (p.mpi != nil || p.share != nil) && !p.stopping && !p.left {
		c := board.calls[board.taken]
		switch board.taken++; {
		case p.share != nil:
			p.passOnNotice(c)
		case c.Arguments != nil:
			p.mpi.forward(c)
		default:
			p.mpi.startRank(c)
		}
	}
	board.calls = slices.DeleteFunc(board.calls, func(c *call) bool {
		if c.finished {
			board.taken--
		}
		return c.finished
	})
}

func (s *switchboard) close() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	for _, c := range s.calls {
		c.finish(callAnswer{ExitCode: callFailure})
	}
}
