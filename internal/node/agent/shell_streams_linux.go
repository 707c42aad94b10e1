package agent

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/transport/channel"
)

// shellDrainTime is how long a stream may stay open and silent after a shell's end, as one that a stray holds does.
const shellDrainTime = time.Second

// shellStreams pass bytes between a shell's connection and its pipes or terminal, on goroutines of their own.
type shellStreams struct {
	link  *channel.ShellLink
	input chan *pb.ShellFrame
	// These are the agent's ends. A terminal is both stdin and the only output.
	stdin      *os.File
	outputs    []*os.File
	isTerminal bool
	passing    sync.WaitGroup
	hasEnded   atomic.Bool
}

func newShellStreams(link *channel.ShellLink) *shellStreams {
	return &shellStreams{link: link, input: make(chan *pb.ShellFrame, channel.ShellInputFrames)}
}

// receive returns when the connection has ended.
func (s *shellStreams) receive(resize func(*pb.Terminal)) {
	defer s.link.Close()
	defer close(s.input)
	for {
		frame, err := s.link.Receive()
		switch {
		case err != nil:
			return
		case frame.Resize != nil:
			resize(frame.Resize)
		case len(frame.Input) > 0 || frame.InputEnds:
			s.input <- frame
		}
	}
}

// open gives a process its three streams. terminal may be nil. The process's ends are to be closed after its Start.
func (s *shellStreams) open(process *proc.Spec, terminal *pb.Terminal) (closeTheirs func(), err error) {
	if terminal != nil {
		return s.openTerminal(process, terminal)
	}
	process.Stdin, s.stdin, err = os.Pipe()
	for i := 0; i < len(process.Files) && err == nil; i++ {
		var ours *os.File
		if ours, process.Files[i], err = os.Pipe(); err == nil {
			s.outputs = append(s.outputs, ours)
		}
	}
	theirs := []*os.File{process.Stdin, process.Files[0], process.Files[1]}
	if err != nil {
		closeFiles(theirs...)
	}
	return func() { closeFiles(theirs...) }, err
}

func (s *shellStreams) openTerminal(process *proc.Spec, size *pb.Terminal) (closeTheirs func(), _ error) {
	master, theirs, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("it has no terminal to give: %w", err)
	}
	defer closeFiles(master)
	// The library's file blocks, so neither a deadline nor closing it would end a read.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		closeFiles(theirs)
		return nil, err
	}
	_ = unix.SetNonblock(fd, true)
	s.stdin = os.NewFile(uintptr(fd), "terminal")
	s.outputs, s.isTerminal = []*os.File{s.stdin}, true
	s.resize(size)
	process.Stdin, process.Files, process.Terminal = theirs, [2]*os.File{theirs, theirs}, true
	return func() { closeFiles(theirs) }, nil
}

// closeFiles takes nil ones too.
func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func (s *shellStreams) resize(size *pb.Terminal) {
	if !s.isTerminal {
		return
	}
	if raw, err := s.stdin.SyscallConn(); err == nil {
		window := &unix.Winsize{Row: uint16(size.Rows), Col: uint16(size.Columns)}
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, window) })
	}
}

// pass begins once the process has started.
func (s *shellStreams) pass(greeting string) {
	go s.passInput()
	s.passing.Go(func() {
		_ = s.link.Send(&pb.ShellFrame{Note: greeting, Started: true})
		for i, output := range s.outputs {
			s.passing.Go(func() { s.passOutput(output, i == 1) })
		}
	})
}

func (s *shellStreams) passInput() {
	for frame := range s.input {
		// If the process takes no more, the client is not asked for more.
		if _, err := s.stdin.Write(frame.Input); err == nil {
			_ = s.link.Send(&pb.ShellFrame{Taken: 1})
		}
		if frame.InputEnds && !s.isTerminal {
			closeFiles(s.stdin)
		}
	}
}

func (s *shellStreams) passOutput(from *os.File, isStderr bool) {
	buffer := make([]byte, channel.ShellFrameBytes)
	for {
		if s.hasEnded.Load() {
			_ = from.SetReadDeadline(time.Now().Add(shellDrainTime))
		}
		n, err := from.Read(buffer)
		frame := &pb.ShellFrame{Stdout: buffer[:n]}
		if isStderr {
			frame = &pb.ShellFrame{Stderr: buffer[:n]}
		}
		if err != nil || s.link.Send(frame) != nil {
			return
		}
	}
}

// hangUp ends an interactive shell, which ignores SIGTERM.
func (s *shellStreams) hangUp() {
	if s.isTerminal {
		closeFiles(s.stdin)
	}
}

// finish sends the end after the last of the output.
func (s *shellStreams) finish(end *pb.ShellEnd) {
	s.hasEnded.Store(true)
	for _, output := range s.outputs {
		_ = output.SetReadDeadline(time.Now().Add(shellDrainTime))
	}
	go func() {
		s.passing.Wait()
		closeFiles(s.stdin)
		closeFiles(s.outputs...)
		_ = s.link.Send(&pb.ShellFrame{End: end})
	}()
}
