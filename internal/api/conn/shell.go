package conn

import (
	"context"
	"errors"
	"io"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/channel"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// mostMisses is how often a shell tries to get beside a task that its node does not have, before it goes apart.
const mostMisses = 15

var errShellLost = errors.New("the shell has ended, as the connection to the server was lost")

// PlanShell describes the surroundings of a target of one task. member may be "". isUp is set if a server has answered.
func (c *Client) PlanShell(ctx context.Context, target, member string) (_ *pb.Shell, isUp bool, _ error) {
	request := &pb.PlanShellRequest{Target: text.Valid(target), Member: text.Valid(member)}
	shell, absence, err := ask(ctx, c, reader.PlanShell, request)
	if err != nil {
		return nil, false, err
	}
	shell.Workspace = []byte(c.Dir)
	return shell, absence == nil, nil
}

// ShellIO is the user's end of a shell.
type ShellIO struct {
	// Stdin is not read before the shell has started. A read may still be under way when it has ended.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resizes may be nil.
	Resizes <-chan *pb.Terminal
	// Note gets news for the user, all of which comes before the call of Started.
	Note    func(string)
	Started func()
}

// RunShell runs a shell on one of the server's nodes. That ends with the call, and with this process.
func (c *Client) RunShell(ctx context.Context, shell *pb.Shell, user ShellIO) (*pb.ShellEnd, error) {
	for misses := 1; ; misses++ {
		end, err := c.tryShell(ctx, shell, user)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, err
		case end.Refused:
			return nil, Invalid(errors.New(end.Reason))
		case !end.Missed:
			return end, nil
		}
		// The task is just starting or ending, or it is a member that has ended before its gang.
		shell.Apart = misses >= mostMisses
		sleep(ctx, retryPause)
	}
}

func (c *Client) tryShell(ctx context.Context, shell *pb.Shell, user ShellIO) (*pb.ShellEnd, error) {
	connection, err := Dial(ctx, c.Dir, wire.ChannelProtocol)
	if err != nil {
		return nil, c.noServer(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A failure shows when the first frame is read.
	_ = wire.Send(connection, &pb.ChannelHello{OpenShell: shell})
	link := channel.NewShellLink(connection)
	defer link.Close()
	context.AfterFunc(ctx, link.Close)

	window := channel.NewInputWindow()
	for {
		frame, err := link.Receive()
		if err != nil {
			return nil, errShellLost
		}
		if err := user.write(frame); err != nil {
			return nil, err
		}
		window.Free(frame.Taken)
		if frame.Started {
			user.Started()
			go sendInput(ctx, link, user.Stdin, window)
			go sendResizes(ctx, link, user.Resizes)
		}
		if frame.End != nil {
			return frame.End, nil
		}
	}
}

func (u ShellIO) write(frame *pb.ShellFrame) (err error) {
	switch {
	case frame.Note != "":
		u.Note(frame.Note)
	case len(frame.Stdout) > 0:
		_, err = u.Stdout.Write(frame.Stdout)
	case len(frame.Stderr) > 0:
		_, err = u.Stderr.Write(frame.Stderr)
	}
	return err
}

func sendInput(ctx context.Context, link *channel.ShellLink, from io.Reader, window channel.InputWindow) {
	buffer := make([]byte, channel.ShellFrameBytes)
	for window.Take(ctx) {
		n, err := from.Read(buffer)
		if link.Send(&pb.ShellFrame{Input: buffer[:n], InputEnds: err != nil}) != nil || err != nil {
			return
		}
		if n == 0 {
			window.Free(1)
		}
	}
}

func sendResizes(ctx context.Context, link *channel.ShellLink, resizes <-chan *pb.Terminal) {
	for {
		select {
		case size := <-resizes:
			_ = link.Send(&pb.ShellFrame{Resize: size})
		case <-ctx.Done():
			return
		}
	}
}
