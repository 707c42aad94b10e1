package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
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

const (
	// Stop waits this long for the nodes to leave, and then this long for the batch systems to end the pilots.
	nodeStopTimeout  = 45 * time.Second
	batchStopTimeout = 45 * time.Second
	// answerTimeout is how long a server that has ended goes on sending the answers that are under way.
	answerTimeout = time.Second
)

var (
	errStopped   = errors.New("the server was stopped")
	errSuspended = errors.New("the server is exiting")
)

// Options set up a server.
type Options struct {
	Workspace workspace.Dir
	// Listen is HOST or HOST:PORT. It is all interfaces if empty.
	Listen string
	// Advertise replaces the addresses that other hosts try.
	Advertise []string
	// Lease is how long a node may be silent.
	Lease time.Duration
	// Poll is how often a batch system is asked about pilots.
	Poll time.Duration
	// Temporary is set for a server that lives inside the command that it serves, such as `muster run`.
	Temporary bool
	// Disposable workspaces serve one run, and keep no reserve for a full disk.
	Disposable bool
	// StopAtOnce gives back what an earlier server left, and nothing more.
	StopAtOnce bool
	// Log may be nil.
	Log *slog.Logger
}

// Server is a running server.
type Server struct {
	Options
	self        proc.Identity
	credentials *wire.Credentials
	settings    core.Settings
	http        *http.Server
	listener    *unprovenLimiter
	files       fileBudget

	journal *journal.Writer
	output  *output.Writer
	// storedEnd is the committed length of the output log. It belongs to the commit loop.
	storedEnd int64

	// A server ends in three steps. end cancels ctx with the cause, released is closed once the workspace is free for
	// another server, and ended is closed once the clients have been disconnected.
	ctx      context.Context
	end      context.CancelCauseFunc
	released chan struct{}
	ended    chan struct{}
	errClose error

	// commitNow asks for a commit at once, and commitSoon for one within gatherTime.
	commitNow  chan struct{}
	commitSoon chan struct{}
	// maintenance takes work that the commit loop does between commits.
	maintenance chan func()
	// reportSlots bounds how many agents' reports are being applied.
	reportSlots chan struct{}
	// cancelSlots bounds how many pilots are cancelled at once.
	cancelSlots chan struct{}
	// submitted tells the poller of a batch system of a new pilot.
	submitted map[string]chan struct{}

	// Each of these has a mutex of its own.
	gauges    hostGauges
	callers   callers
	channels  rendezvous
	published *publishedFiles

	// frozenStatus is nil, except while a large job keeps the core.
	frozenStatus atomic.Pointer[pb.Status]

	// goingOnHold is locked from a failed commit until that has been undone. Take it before mutex.
	goingOnHold sync.RWMutex

	// mutex guards the fields below it. Take it with withCore.
	mutex sync.Mutex
	core  *core.Core
	// next is the commit that will store what is decided now.
	next *commit
	// writing is the commit that is being stored, or nil.
	writing *commit
	// hold is set while the workspace is full. Only the commit loop changes it.
	hold *hold
	// problem is why nothing at all can be stored.
	problem     error
	sessions    map[uint64]*session
	lastSession uint64
}

// Start takes over the workspace, and returns once the server answers.
func Start(options Options) (*Server, error) {
	s := newServer(options)
	if err := s.Workspace.WithReserve(s.openWorkspace); err != nil {
		return nil, err
	}
	listener, err := s.listen()
	if err != nil {
		return nil, errors.Join(err, s.journal.Close())
	}
	s.settings = core.Settings{
		Epoch:     s.journal.Epoch,
		Host:      s.self.Host,
		Temporary: s.Temporary,
		Lease:     s.Lease,
		Loopback:  listener.Addr().(*net.TCPAddr).IP.IsLoopback() && len(s.Advertise) == 0,
		TagPrefix: "muster-" + strings.ToLower(rand.Text()[:8]),
	}
	s.core.SetTime(time.Now())
	s.core.Serve(s.settings)
	if !s.Disposable {
		_ = s.Workspace.FillReserve() // A server must start on a full disk too.
	}
	if s.StopAtOnce {
		s.core.Stop(downReason)
	}
	s.listener = newUnprovenLimiter(listener, s.files.unprovenLimit())
	s.http = s.newHTTPServer()
	go s.run()
	return s, nil
}

func newServer(options Options) *Server {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	ctx, end := context.WithCancelCause(context.Background())
	return &Server{
		Options:     options,
		self:        proc.Self(),
		files:       newFileBudget(),
		ctx:         ctx,
		end:         end,
		released:    make(chan struct{}),
		ended:       make(chan struct{}),
		commitNow:   make(chan struct{}, 1),
		commitSoon:  make(chan struct{}, 1),
		maintenance: make(chan func()),
		reportSlots: make(chan struct{}, maxConcurrentReports),
		cancelSlots: make(chan struct{}, maxConcurrentCancels),
		submitted:   map[string]chan struct{}{},
		callers:     callers{byConn: map[net.Conn]caller{}},
		channels:    rendezvous{byName: map[string]*rendezvousPoint{}},
		published:   newPublishedFiles(),
		next:        newCommit(),
		sessions:    map[uint64]*session{},
	}
}

// openWorkspace claims the workspace, and reads the core's state from its journal.
func (s *Server) openWorkspace() error {
	if err := s.Workspace.Create(); err != nil {
		return err
	}
	holder, err := json.Marshal(s.self)
	if err != nil {
		return err
	}
	s.credentials, err = wire.OwnerCredentials(s.Workspace.Key())
	if err != nil {
		return err
	}
	s.core = core.New()
	s.journal, err = journal.Open(s.Workspace.Journal(), holder, refuseIfAlive(s.Workspace), s.core.Apply)
	if err != nil {
		return err
	}
	s.output = output.NewWriter(s.Workspace.Output(), s.journal.Epoch)
	return nil
}

func (s *Server) run() {
	defer close(s.ended)
	go func() { s.end(s.http.ServeTLS(s.listener, "", "")) }()
	go s.keepClaimFresh()
	go s.readGauges()
	s.startPollers()
	go s.readPilotLogs()
	go s.collectFiles()
	go s.runHooks()
	go s.limitHeapGrowth()

	s.end(s.commitLoop())

	_ = s.listener.Close()
	s.withCore(func(*core.Core) { s.closeSessions() })
	if errors.Is(context.Cause(s.ctx), errStopped) {
		_ = s.Workspace.Withdraw()
	}
	s.errClose = errors.Join(s.output.Close(), s.journal.Close())
	close(s.released)

	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	if err := s.http.Shutdown(ctx); err != nil {
		_ = s.http.Close()
	}
}

// endOnPanic is deferred wherever net/http would recover from a panic and go on.
func (s *Server) endOnPanic() {
	cause := recover()
	if cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // It is a panic value.
		s.end(fmt.Errorf("internal error: %v\n%s", cause, debug.Stack()))
	}
}

// sleep returns early if the server ends. It reports whether the server still runs.
func (s *Server) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

// Wait returns when the server has ended, with the cause if nobody asked it to.
func (s *Server) Wait() error {
	<-s.ended
	cause := context.Cause(s.ctx)
	if errors.Is(cause, errStopped) || errors.Is(cause, errSuspended) {
		return s.errClose
	}
	return cause
}

// Suspend ends the server and leaves its pilots at work, to be found by the next one.
func (s *Server) Suspend() { s.end(errSuspended) }

// Stop evicts all tasks, gives the pilots back and ends the server. It describes the pilots that are left.
func (s *Server) Stop(reason string) (left []string, err error) {
	if err := s.changeOnHold(s.ctx, func(c *core.Core) { c.Stop(reason) }); err != nil {
		return nil, err
	}
	s.awaitStopped(nodeStopTimeout)

	if err := s.changeOnHold(s.ctx, (*core.Core).Abandon); err != nil {
		return nil, err
	}
	left = s.awaitStopped(batchStopTimeout)
	s.awaitHooks()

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

// awaitStopped describes the pilots that are left when the core has stopped or the time is up.
func (s *Server) awaitStopped(timeout time.Duration) (left []string) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	s.Await(ctx, func(c *core.Core) (stopped bool) {
		stopped, left = c.Stopped()
		return stopped
	})
	return left
}
