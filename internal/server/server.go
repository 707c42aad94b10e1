// Package server feeds the core, commits its facts, carries out its orders, and serves the API.
package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/output"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// Defaults for Options.
const (
	DefaultLease = time.Minute
	DefaultPoll  = time.Minute
)

// Options set up a server.
type Options struct {
	Workspace workspace.Dir
	// Listen is HOST or HOST:PORT. It is all interfaces if empty.
	Listen string
	// Advertise replaces the addresses that other hosts try.
	Advertise []string
	// Lease is how long a node may be silent, and Poll how often a batch system is asked about pilots.
	Lease, Poll time.Duration
	Temporary   bool
	// Disposable workspaces serve one run, and keep no reserve for a full disk.
	Disposable bool
	// StopAtOnce gives back what an earlier server left, and nothing more.
	StopAtOnce bool
	// Log may be nil.
	Log *log.Logger
}

// Server is a running server.
type Server struct {
	Options
	self        proc.Identity
	credentials *wire.Credentials
	journal     *journal.Writer
	output      *output.Writer
	// storedEnd is the committed length of the output log. It belongs to the commit loop.
	storedEnd int64
	http      *http.Server
	lobby     *lobby
	files     fileBudget

	// ctx ends when the server does, with the cause. Then it lets go of the workspace, and then of its clients.
	ctx             context.Context
	end             context.CancelCauseFunc
	released, ended chan struct{}
	errClosing      error
	// hurry asks for a commit at once, and nudge for one soon.
	hurry, nudge chan struct{}
	chores       chan func()
	// turns bounds how many agents' reports are being applied.
	turns chan struct{}
	// clearing bounds how many pilots are cancelled at once.
	clearing chan struct{}
	// submitted tells the poller of a batch system of a new pilot.
	submitted map[string]chan struct{}

	around   surroundings
	meetings meetings
	targets  *targets
	settings core.Settings

	mutex sync.Mutex
	core  *core.Core
	// next will hold what is decided now. writing is being stored, or nil.
	next, writing *commit
	// hold is set while the workspace is full. Only the commit loop changes it.
	hold *hold
	// problem is why nothing at all can be stored.
	problem     error
	sessions    map[uint64]*session
	lastSession uint64
}

var (
	errStopped   = errors.New("the server was stopped")
	errSuspended = errors.New("the server is exiting")
)

// Start takes over the workspace, and returns once the server answers.
func Start(options Options) (*Server, error) {
	if options.Log == nil {
		options.Log = log.New(io.Discard, "", 0)
	}
	s := &Server{
		Options: options, self: proc.Self(), next: newCommit(), sessions: map[uint64]*session{},
		released: make(chan struct{}), ended: make(chan struct{}), turns: make(chan struct{}, mostTurns), chores: make(chan func()),
		hurry: make(chan struct{}, 1), nudge: make(chan struct{}, 1), clearing: make(chan struct{}, 4), submitted: map[string]chan struct{}{},
	}
	s.around.callers = map[net.Conn]caller{}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.targets = newTargets()
	if err := s.Workspace.WithReserve(s.open); err != nil {
		return nil, err
	}
	listener, err := s.listen()
	if err != nil {
		return nil, errors.Join(err, s.journal.Close())
	}
	s.core.SetTime(time.Now())
	s.settings = core.Settings{
		Epoch: s.journal.Epoch, Host: s.self.Host, Temporary: s.Temporary, Lease: s.Lease,
		Loopback:  listener.Addr().(*net.TCPAddr).IP.IsLoopback() && len(s.Advertise) == 0,
		TagPrefix: "muster-" + strings.ToLower(rand.Text()[:8]),
	}
	s.core.Serve(s.settings)
	if !s.Disposable {
		_ = s.Workspace.FillReserve() // A server must start on a full disk too.
	}
	if s.StopAtOnce {
		s.core.Stop(downReason)
	}
	s.files = newFileBudget()
	s.lobby = &lobby{Listener: listener, places: s.files.unproven(), left: make(chan struct{}, 1)}
	s.http = s.newHTTPServer()
	go s.run(s.lobby)
	return s, nil
}

func (s *Server) open() (err error) {
	if err = s.Workspace.Create(); err != nil {
		return err
	}
	if s.credentials, err = wire.OwnerCredentials(s.Workspace.Key()); err != nil {
		return err
	}
	holder, err := json.Marshal(s.self)
	if err != nil {
		return err
	}
	s.core = core.New()
	if s.journal, err = journal.Open(s.Workspace.Journal(), holder, s.objection, s.core.Apply); err != nil {
		return err
	}
	s.output = output.NewWriter(s.Workspace.Output(), s.journal.Epoch)
	return nil
}

func (s *Server) run(listener net.Listener) {
	defer close(s.ended)
	go func() { s.end(s.http.ServeTLS(listener, "", "")) }()
	go s.showLife()
	go s.readGauges()
	s.pollBatchSystems()
	go s.readPilotLogs()
	go s.collectFiles()
	s.end(s.commitLoop())
	_ = listener.Close()
	s.with(func(*core.Core) { s.closeSessions() })
	if errors.Is(context.Cause(s.ctx), errStopped) {
		_ = s.Workspace.Withdraw()
	}
	s.errClosing = errors.Join(s.output.Close(), s.journal.Close())
	close(s.released)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

// endOnPanic is deferred where net/http would recover, and go on.
func (s *Server) endOnPanic() {
	if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // It is a panic value.
		s.end(fmt.Errorf("internal error: %v\n%s", cause, debug.Stack()))
	}
}

// Wait returns when the server has ended, with the cause if nobody asked it to.
func (s *Server) Wait() error {
	<-s.ended
	if err := context.Cause(s.ctx); !errors.Is(err, errStopped) && !errors.Is(err, errSuspended) {
		return err
	}
	return s.errClosing
}

// Suspend ends the server and leaves its pilots at work, to be found by the next one.
func (s *Server) Suspend() { s.end(errSuspended) }

// Stop evicts all tasks, gives the pilots back and ends the server. It describes the pilots that are left.
func (s *Server) Stop(reason string) (left []string, err error) {
	const nodeTimeout, batchTimeout = 45 * time.Second, 45 * time.Second
	stopped := func(c *core.Core) (done bool) {
		done, left = c.Stopped()
		return done
	}
	for _, step := range []struct {
		act     func(*core.Core)
		timeout time.Duration
	}{{func(c *core.Core) { c.Stop(reason) }, nodeTimeout}, {(*core.Core).Abandon, batchTimeout}} {
		if err := s.changeOnHold(s.ctx, step.act); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(s.ctx, step.timeout)
		s.Await(ctx, stopped)
		cancel()
	}
	var hasPilots bool
	if err := s.changeOnHold(s.ctx, func(c *core.Core) { hasPilots = c.HasPilots() }); err != nil {
		return left, err
	}
	if !hasPilots {
		pilot.RemoveBinaries(s.Workspace)
	}
	s.end(errStopped)
	return left, nil
}
