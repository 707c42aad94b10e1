// Package session decides where a run takes place, and starts the server and the agents that it needs.
//
// A server is lasting or temporary. A lasting one is a process of its own, as `muster up` starts it (detach.go). A
// temporary one runs inside the command or the bridge, and ends with it. An Opener chooses between the two
// (choose.go). Nodes then come from the allocation or machine that the process is in (adopt.go), from pilots that it
// submits itself (pilots.go), or from the server's pools (pools.go). A workspace that was made for one run is removed
// by a later run, once nothing in it is needed (spent.go).
package session

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/server"
)

// A Session is a connection to the workspace's server, or to a temporary one inside this process.
type Session struct {
	*conn.Client
	say func(format string, arguments ...any)
	// server is nil unless it is temporary.
	server *server.Server
	// hasPools makes a temporary server a whole one, which also runs what the workspace holds already.
	hasPools bool
	// own is the pilot that this process has made of its allocation or machine, and submitted are those that it has
	// asked a batch system for.
	own       *ownPilot
	submitted []submittedPilot
	// isFresh is set for a workspace that was made for this run. That is removed again unless it comes to hold a job.
	isFresh, hasJob bool
	printed         Printed
	// swept gives the result of the sweep of old runs, which starts with a fresh workspace.
	swept <-chan bool
}

// ErrServerStopped means that `muster down` has ended a temporary server.
var ErrServerStopped = errors.New("the temporary server was stopped")

// IsTemporary reports whether the server ends with this process.
func (s *Session) IsTemporary() bool { return s.server != nil }

// CanHavePools is false of a temporary server, unless OpenForPools has started it.
func (s *Session) CanHavePools() bool { return s.hasPools || !s.IsTemporary() }

// CannotFinish reports whether no node can hold a job's tasks, on a server that no other node will come to.
func (s *Session) CannotFinish(update conn.Update) bool { return update.Stranded && s.IsTemporary() }

// serve starts the temporary server.
func (s *Session) serve(listen string) (err error) {
	if err := s.Dir.Create(); err != nil {
		return conn.Invalid(err)
	}
	options := DefaultServerOptions()
	options.Workspace = s.Dir
	options.Listen = listen
	options.Temporary = !s.hasPools
	options.Disposable = s.isFresh
	s.Server.Own = true
	s.server, err = startInProcess(options)
	return err
}

// Watching returns a context that also ends if the temporary server does.
func (s *Session) Watching(parent context.Context) context.Context {
	if !s.IsTemporary() {
		return parent
	}
	ctx, cancel := context.WithCancelCause(parent)
	go func() { cancel(cmp.Or(s.server.Wait(), ErrServerStopped)) }()
	return ctx
}

// Explain stops a temporary server, and prefers its own failure to what its client saw of that.
func (s *Session) Explain(err error) error {
	if !s.IsTemporary() || errors.Is(err, conn.ErrInvalid) {
		return err
	}
	s.Stop()
	if errors.Is(err, conn.ErrNoServer) {
		err = ErrServerStopped
	}
	return cmp.Or(s.server.Wait(), err)
}

// NoteJob is called once a job has been submitted. It tells the user of a workspace that they have not named.
func (s *Session) NoteJob() {
	if s.isFresh && !s.hasJob {
		s.say("workspace %s", s.Dir)
	}
	s.hasJob = true
}

// Abort makes this process's agents end their tasks with little grace.
func (s *Session) Abort() {
	if s.own != nil {
		s.own.disconnect()
	}
}

// Stop ends the temporary server and this process's pilots. It may be called again.
func (s *Session) Stop() {
	if s.IsTemporary() {
		_, _ = s.server.Stop("its run has ended")
		s.server.Suspend()
		_ = s.server.Wait()
	}
	if s.own != nil {
		s.own.stop()
	}
	for _, p := range s.submitted {
		s.giveBack(p)
	}
	s.submitted = nil
}

// Close is Stop, and then closes the connection.
func (s *Session) Close() {
	s.Stop()
	s.Client.Close()
	switch {
	case s.isFresh && !s.hasJob:
		_ = os.RemoveAll(string(s.Dir))
	case s.isFresh && s.IsTemporary():
		s.markIfSpent()
	}
	s.finishSweep()
}
