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

// An interpreter is a task that runs the calls of a Python script. Its descriptor 3 is a channel to that script.

// launchWithChannel gives the process a socket that leads to its script, and a folder for what that sends.
func (at *attempt) launchWithChannel() (*proc.Process, error) {
	a := at.agent
	folder, err := a.scratch.newFolder()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer func() { _ = theirs.Close() }()
	at.channel = ours
	hello := &pb.ChannelHello{Node: a.node, Job: at.job.id, Slot: at.task.Slot, Attempt: at.task.Attempt}
	go relayChannel(a.config, hello, ours, folder)

	at.ownEnv = append(at.ownEnv, taskenv.Scratch+"="+folder)
	if at.sandbox != nil && spec.StagesOutAll(at.template) {
		at.ownEnv = append(at.ownEnv, taskenv.Sandbox+"="+at.folder())
	}
	plan, err := at.plan()
	if err != nil {
		return nil, err
	}
	plan.process.Extra = theirs
	return plan.start()
}

// socketPair returns one end for the agent, and one for a process to inherit.
func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(pair[1]), "channel")
	file := os.NewFile(uintptr(pair[0]), "channel")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// stopReadingChannel comes before any signal to an interpreter, so that a call which catches the signal cannot answer
// as if it had finished.
func (at *attempt) stopReadingChannel() {
	if at.channel != nil {
		_ = at.channel.CloseRead() // It may be closed already.
	}
}

// relayChannel passes bytes between the socket and the server, over one connection after another. It closes the socket
// if the script cannot be reached, which tells the task to end.
func relayChannel(config *Config, hello *pb.ChannelHello, local *net.UnixConn, folder string) {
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
	reachedAt := time.Now()
	for pause := minRetryPause; time.Since(reachedAt) < serverTimeout; pause = nextRetryPause(pause) {
		if conn, err := dial(context.Background(), config, wire.ChannelProtocol); err == nil {
			_ = wire.Send(conn, hello)
			err := stream.Carry(conn)
			if err == nil || errors.Is(err, channel.ErrRefused) {
				return
			}
			reachedAt = time.Now()
		}
		time.Sleep(pause)
	}
}
