package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/transport/channel"
	"github.com/muster-hpc/muster/internal/transport/stage"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// launchWithChannel gives the process a socket that leads to its client, and a folder for what that sends.
func (at *attempt) launchWithChannel() (*proc.Process, error) {
	a := at.agent
	folder, err := a.scratch.folder()
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel")
	defer func() { _, _ = ours.Close(), theirs.Close() }()
	local, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	hello := &pb.ChannelHello{Node: a.node, Job: at.job.id, Slot: at.task.Slot, Attempt: at.task.Attempt}
	at.channel = local.(*net.UnixConn)
	go carryChannel(a.config, hello, at.channel, folder)
	at.own = append(at.own, taskenv.Scratch+"="+folder)
	if at.sandbox != nil && spec.CarriesAll(at.template) {
		at.own = append(at.own, taskenv.Sandbox+"="+at.folder())
	}
	d, err := at.describe()
	if err != nil {
		return nil, err
	}
	d.process.Extra = theirs
	return d.start()
}

// mute comes before any signal to an interpreter, so that a call which catches that cannot answer as if it had finished.
func (at *attempt) mute() {
	if at.channel != nil {
		_ = at.channel.CloseRead() // It may be closed already.
	}
}

// carryChannel closes the socket if the client cannot be reached, which tells the task to end.
func carryChannel(config *Config, hello *pb.ChannelHello, local *net.UnixConn, folder string) {
	defer func() { _ = local.Close() }()
	stream := channel.New(func(data []byte) {
		if data == nil {
			_ = local.CloseWrite()
		} else {
			_, _ = local.Write(data)
		}
	})
	go func() {
		_, _ = io.Copy(stream, local)
		stream.End()
		stage.Remove(folder)
	}()
	for pause, reached := firstRetry, time.Now(); time.Since(reached) < serverTimeout; pause = min(2*pause, longestRetry) {
		if conn, err := dial(context.Background(), config, wire.ChannelProtocol); err == nil {
			_ = wire.Send(conn, hello)
			if err := stream.Carry(conn); err == nil || errors.Is(err, channel.ErrRefused) {
				return
			}
			reached = time.Now()
		}
		time.Sleep(pause)
	}
}
