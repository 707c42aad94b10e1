package session

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const loginNodeCPUs = 4

// Opener opens sessions for one user's command or script.
type Opener struct {
	// Workspace is the path that the user has named, if any.
	Workspace string
	// Here allows all of a machine that may be a login node.
	Here bool
	// Say tells the user of something that is no error.
	Say func(format string, arguments ...any)
}

// Needs are what the work asks of the place where it runs.
type Needs struct{ Pool, Resume bool }

// NeedsOf returns those of a submission.
func NeedsOf(request *pb.SubmitRequest) Needs {
	namesPool := func(entry *pb.Group) bool { return entry.Template.Pool != "" }
	return Needs{Pool: slices.ContainsFunc(request.Spec.Groups, namesPool), Resume: request.Resume}
}

// Open takes the first that applies: the enclosing task, the workspace's server, the allocation, this machine.
func (o Opener) Open(ctx context.Context, needs Needs) (*Session, error) {
	dir, isNamed, err := workspace.Choose(o.Workspace)
	if err != nil {
		return nil, conn.Invalid(err)
	}
	allocation := systems.Current()
	inTask := origin.EnclosingJob() != 0
	if inTask {
		allocation = nil
		// The variable names the outer workspace.
		isNamed = o.Workspace != ""
	} else {
		joined, err := o.join(ctx, dir, allocation, isNamed || needs.Pool)
		if joined != nil || err != nil {
			return joined, err
		}
	}
	switch {
	case needs.Pool && inTask:
		return nil, conn.Invalidf("inside a task, run uses that task's own resources: use `muster submit` to reach a pool")
	case needs.Pool:
		return nil, conn.Invalidf("--pool needs the workspace's server: start it with `muster up`")
	case needs.Resume && !isNamed:
		return nil, conn.Invalidf("--resume needs a workspace to keep the job in: name one with --workspace")
	}
	s, err := o.newSession(dir, isNamed)
	if err != nil {
		return nil, err
	}
	var settings workspace.NodeSettings
	if allocation == nil && !inTask {
		settings = o.machineSettings()
	}
	return s.closeOnError(s.startOn(ctx, allocation, settings))
}

// OpenTemporary starts a server in the workspace, with an allocation's nodes or else all of this machine.
func (o Opener) OpenTemporary(ctx context.Context, dir workspace.Dir, allocation batch.Allocation) (*Session, error) {
	s := o.connect(dir)
	return s.closeOnError(s.startOn(ctx, allocation, workspace.NodeSettings{}))
}

// OpenForPools takes the workspace's server, or else starts a temporary one that can have pools.
func (o Opener) OpenForPools(ctx context.Context) (*Session, error) {
	s, isUp, err := o.joinOrMake(ctx)
	if err != nil || isUp {
		return s, err
	}
	s.hasPools = true
	if err := s.serve(os.Getenv(ListenVariable)); err != nil {
		return s.closeOnError(err)
	}
	if !o.Here {
		return s, nil
	}
	return s.closeOnError(s.adoptTied(ctx, systems.Current(), workspace.NodeSettings{}))
}

// OpenLasting takes the workspace's server, which it starts if need be. If wantsNodes is set, and the server has no
// other way to get any, it gets this allocation or machine.
func (o Opener) OpenLasting(ctx context.Context, wantsNodes bool) (*Session, error) {
	s, err := o.Connect()
	if err != nil {
		return nil, err
	}
	status, started, err := EnsureServer(ctx, s.Client, DefaultServerOptions())
	if err != nil {
		return s.closeOnError(err)
	}
	if started {
		o.Say("the server is up: process %d on %s, workspace %s", status.PID, status.Host, status.Workspace)
		for _, warning := range LogoutWarnings(ctx) {
			o.Say("warning: %s", warning)
		}
	}
	// Nodes that a crashed server has left may be gone.
	hasOwnNodes := status.Pools > 0 || status.Nodes > 0 && !started
	switch {
	case wantsNodes && systems.Current() != nil:
		err = s.AddHere(ctx, workspace.NodeSettings{})
	case wantsNodes && !hasOwnNodes:
		err = s.AddHere(ctx, o.machineSettings())
	}
	return s.closeOnError(err)
}

// Connect returns a session on the workspace as it is, with a server or without.
func (o Opener) Connect() (*Session, error) {
	dir, _, err := workspace.Choose(o.Workspace)
	if err != nil {
		return nil, conn.Invalid(err)
	}
	return o.connect(dir), nil
}

// ConnectOrMake is Connect, but makes a fresh workspace if none is named and the default one has no server.
func (o Opener) ConnectOrMake(ctx context.Context) (*Session, error) {
	dir, isNamed, err := workspace.Choose(o.Workspace)
	if err != nil {
		return nil, conn.Invalid(err)
	}
	return o.newSession(dir, isNamed || Answers(ctx, dir))
}

func (o Opener) connect(dir workspace.Dir) *Session {
	return &Session{Client: conn.New(dir), say: o.Say}
}

// newSession makes a fresh workspace unless it is to keep the given one.
func (o Opener) newSession(dir workspace.Dir, keep bool) (*Session, error) {
	if keep {
		return o.connect(dir), nil
	}
	dir, err := workspace.NewRun()
	if err != nil {
		return nil, conn.Invalid(err)
	}
	s := o.connect(dir)
	s.isFresh = true
	s.startSweep()
	return s, nil
}

// joinOrMake returns a session on the workspace's server if that is up, and else one that has yet to start a server.
func (o Opener) joinOrMake(ctx context.Context) (s *Session, isUp bool, err error) {
	dir, isNamed, err := workspace.Choose(o.Workspace)
	if err != nil {
		return nil, false, conn.Invalid(err)
	}
	s, err = o.join(ctx, dir, nil, true)
	if s != nil || err != nil {
		return s, true, err
	}
	s, err = o.newSession(dir, isNamed)
	return s, false, err
}

// join returns nil if the workspace has no server that should run the job. In an allocation, that has to be one with
// its nodes, unless the user has asked for this server.
func (o Opener) join(
	ctx context.Context, dir workspace.Dir, allocation batch.Allocation, isAskedFor bool,
) (*Session, error) {
	if _, err := dir.Server(); errors.Is(err, workspace.ErrNoServer) {
		return nil, nil
	}
	s := o.connect(dir)
	status, err := StatusOf(ctx, s.Client)
	isSuitable := err == nil && status.Running && !status.Temporary
	mustHaveAllocation := allocation != nil && !isAskedFor
	if isSuitable && mustHaveAllocation {
		_, isSuitable, err = s.findAdopted(ctx, allocation)
	}
	if !isSuitable {
		s.Close()
		return nil, err
	}
	return s, nil
}

// machineSettings limit this machine to a few CPUs if it may be a login node.
func (o Opener) machineSettings() (settings workspace.NodeSettings) {
	command := systems.LoginCommand()
	if command == "" || o.Here {
		return settings
	}
	settings.Grant = resource.Grant{
		By:         "the rule for login nodes, which --here lifts",
		MilliCPUs:  loginNodeCPUs * units.Milli,
		SharesHost: true,
	}
	o.Say("%s is installed, so this may be a login node: using %d of its CPUs (at most %d without --here)",
		command, min(loginNodeCPUs, runtime.NumCPU()), loginNodeCPUs)
	return settings
}

// startOn starts the temporary server and its agents.
func (s *Session) startOn(ctx context.Context, allocation batch.Allocation, settings workspace.NodeSettings) error {
	listen := "127.0.0.1"
	if allocation != nil {
		listen = os.Getenv(ListenVariable)
	}
	if err := s.serve(listen); err != nil {
		return err
	}
	return s.adoptTied(s.Watching(ctx), allocation, settings)
}

// adoptTied makes the allocation, or this machine, a pilot that ends with the session.
func (s *Session) adoptTied(ctx context.Context, allocation batch.Allocation, settings workspace.NodeSettings) error {
	started, err := s.adopt(ctx, allocation, settings, true)
	// Even with an error there may be a pilot to stop.
	s.own = started
	return err
}

// closeOnError returns the session if it has opened without an error.
func (s *Session) closeOnError(err error) (*Session, error) {
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}
