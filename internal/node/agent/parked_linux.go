package agent

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"
)

// Each new process gets a copy of the agent's descriptors, and closes them. On a network file system every close waits
// for the server. So one file on a mount that hangs would keep all tasks from starting, if the agent had a descriptor.

// park keeps a file open with no descriptor, in a socket's queue. It returns the function that closes the file.
func park(file *os.File) (closeFile func() error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return file.Close
	}
	sender, queue := pair[0], pair[1]
	err = unix.Sendmsg(sender, []byte{0}, unix.UnixRights(int(file.Fd())), nil, 0)
	_ = unix.Close(sender)
	if err != nil {
		_ = unix.Close(queue)
		return file.Close
	}
	firstClose := make(chan error, 1)
	go func() { firstClose <- file.Close() }()
	return func() error {
		defer func() { _ = unix.Close(queue) }()
		return cmp.Or(<-firstClose, closeQueued(queue, file.Name()))
	}
}

func closeQueued(queue int, name string) error {
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := unix.Recvmsg(queue, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return &os.PathError{Op: "close", Path: name, Err: err}
	}
	descriptors := receivedDescriptors(control[:length])
	if len(descriptors) == 0 {
		return &os.PathError{Op: "close", Path: name, Err: unix.EMFILE}
	}
	if err := unix.Close(descriptors[0]); err != nil {
		return &os.PathError{Op: "close", Path: name, Err: err}
	}
	return nil
}

func receivedDescriptors(control []byte) (descriptors []int) {
	if messages, _ := unix.ParseSocketControlMessage(control); len(messages) > 0 {
		descriptors, _ = unix.ParseUnixRights(&messages[0])
	}
	return descriptors
}
