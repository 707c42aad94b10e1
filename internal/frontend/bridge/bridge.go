// Package bridge is the process that the Python package talks to. A script starts it with one end of a socket pair,
// and the two exchange frames there. Both come in one wheel, so the frames are no public interface.
//
// The script sends requests, such as "submit", and each gets one answer. It also runs functions in interpreters, which
// are tasks. A link is the stream of bytes to one of them, which the bridge passes on unread.
package bridge

import (
	"bufio"
	"context"
	"net"
	"os"
	"sync"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Options are what only the commands know.
type Options struct {
	// Opener is used when the script first needs a server.
	Opener session.Opener
	// Joins is set for a forked script. It uses its parent's server, even if that is temporary.
	Joins bool
	// ReadPool takes the flags of `pool add`.
	ReadPool func(name string, flags [][2]string) (view.PoolSpec, error)
	// ReadCluster takes those of `cluster start`.
	ReadCluster func(framework string, flags [][2]string) (*pb.JobSpec, error)
}

type bridge struct {
	Options
	script *frameWriter
	links  *links
	held   heldJobs

	// mutex guards the fields below. It is held while the session opens, which can take minutes.
	mutex sync.Mutex
	// session is nil until the first request.
	session *session.Session
	// addedPools are those that the script has added to a temporary server.
	addedPools []string
	// blobFolder is removed at the end, unless it is "".
	blobFolder string
}

// Serve returns when the script has closed its end, and what it held has been released.
func Serve(background context.Context, socket net.Conn, options Options) {
	script := &frameWriter{socket: socket}
	b := &bridge{Options: options, script: script, links: newLinks(script)}
	ctx, cancel := context.WithCancel(background)
	stopClosing := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stopClosing()

	var requests sync.WaitGroup
	in := bufio.NewReaderSize(socket, 64<<10)
	for {
		f, err := readFrame(in)
		if err != nil {
			break
		}
		switch f.kind {
		case requestFrame:
			requests.Go(func() { script.sendJSON(requestFrame, f.number, b.answer(ctx, f.payload)) })
		case endFrame:
			b.links.end(f.number)
		default:
			b.links.write(f.number, f.payload)
		}
	}

	cleanUp := context.WithoutCancel(ctx)
	b.held.release(cleanUp)
	cancel()
	requests.Wait()
	// A submission that was under way may have added a job.
	b.held.release(cleanUp)
	b.closeSession(cleanUp)
}

// openSession opens it once. If the script begins by adding a pool, a temporary server must be one that can have pools.
func (b *bridge) openSession(ctx context.Context, forPools bool) (_ *session.Session, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.session != nil {
		return b.session, nil
	}
	switch {
	case b.Joins:
		b.session, err = b.Opener.Connect()
		if err == nil {
			b.session.Server.Own = true
		}
	case forPools:
		b.session, err = b.Opener.OpenForPools(ctx)
	default:
		b.session, err = b.Opener.Open(ctx, session.Needs{})
	}
	return b.session, err
}

// reader returns a new client for the session's workspace or, before there is a session, for the chosen one.
func (b *bridge) reader() (*conn.Client, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.session != nil {
		return conn.New(b.session.Dir), nil
	}
	return conn.Open(b.Opener.Workspace)
}

func (b *bridge) noteJob() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.session.NoteJob()
}

func (b *bridge) noteAddedPool(name string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.addedPools = append(b.addedPools, name)
}

// closeSession is called when all requests have ended.
func (b *bridge) closeSession(ctx context.Context) {
	if b.session == nil {
		return
	}
	defer b.session.Close()
	_ = os.RemoveAll(b.blobFolder)
	if !b.session.IsTemporary() {
		return
	}
	for _, pool := range b.addedPools {
		_ = b.session.RemovePool(ctx, pool)
	}
	status, err := b.session.Status(ctx)
	if err != nil {
		return
	}
	if unfinished := status.Tasks.Waiting + status.Tasks.Running; unfinished > 0 {
		b.Opener.Say("warning: the script has left %s unfinished; %s continues",
			text.Count(unfinished, "task"), b.session.Dir.Command("up --here"))
	}
}
