package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/inside"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	loginNodeCPUs = 4
	// listenVariable is the default of `up --listen`, and where a temporary server in an allocation listens.
	listenVariable = "MUSTER_LISTEN"
)

// A site is where a run takes place: on the workspace's server, or on a temporary one inside this process.
type site struct {
	*client.Client
	server   *server.Server
	adoption *adoption
	rentals  []rental
	// fresh is set for a workspace made for this run, and used once it holds a job.
	fresh, used bool
	// hasPools makes the server inside this process a whole one, which also runs what the workspace holds already.
	hasPools bool
}

func (s *site) temporary() bool { return s.server != nil }

// chooseSite takes the first that applies: the enclosing task, the workspace's server, the allocation, this machine.
func (a *app) chooseSite(ctx context.Context, job client.JobSpec, here bool) (*site, error) {
	dir, named, err := a.workspace()
	if err != nil {
		return nil, err
	}
	allocation := systems.Current()
	enclosingJob, _ := taskenv.Enclosing()
	wantsPool := slices.ContainsFunc(job.Tasks, func(task client.TaskSpec) bool { return task.Pool != "" }) ||
		job.Cluster != nil && job.Cluster.Pool != ""
	if enclosingJob != 0 {
		// The variable names the outer workspace.
		allocation, named = nil, a.workspaceFlag != ""
	} else if s, err := joinServer(ctx, dir, allocation, named || wantsPool); s != nil || err != nil {
		return s, err
	}
	switch {
	case wantsPool && enclosingJob != 0:
		return nil, usagef("inside a task, run uses that task's own resources: use `muster submit` to reach a pool")
	case wantsPool:
		return nil, usagef("--pool needs the workspace's server: start it with `muster up`")
	case job.Resume && !named:
		return nil, usagef("--resume needs a workspace to keep the job in: name one with --workspace")
	case !named:
		if dir, err = workspace.NewRun(); err != nil {
			return nil, usage(err)
		}
	}
	return a.temporarySite(ctx, dir, allocation, a.cautiousSettings(allocation == nil && enclosingJob == 0 && !here), !named)
}

// cautiousSettings spare what may be a login node, if it is in doubt.
func (a *app) cautiousSettings(inDoubt bool) (settings workspace.NodeSettings) {
	if command := systems.LoginCommand(); command != "" && inDoubt {
		settings.Grant = resource.Grant{By: "the rule for login nodes, which --here lifts", MilliCPUs: loginNodeCPUs * units.Milli}
		a.say("%s is installed, so this may be a login node: using %d of its CPUs (at most %d without --here)",
			command, min(loginNodeCPUs, runtime.NumCPU()), loginNodeCPUs)
	}
	return settings
}

// lastingSite is the workspace's server, which it starts if need be. If wantsNodes is set, and the server has no other
// way to get any, it gets this allocation or machine.
func (a *app) lastingSite(ctx context.Context, wantsNodes, here bool) (*site, error) {
	c, err := client.Open(a.workspaceFlag)
	if err != nil {
		return nil, err
	}
	var options server.Options
	serverFlags(&options)
	status, started, err := ensureServer(ctx, c, options)
	if err == nil && started {
		a.say("the server is up: process %d on %s, workspace %s", status.PID, status.Host, status.Workspace)
	}
	// Nodes that a crashed server has left may be gone.
	if allocation := systems.Current(); err == nil && wantsNodes && (allocation != nil || status.Pools == 0 && (status.Nodes == 0 || started)) {
		err = a.addHere(ctx, c, a.cautiousSettings(allocation == nil && !here))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return &site{Client: c}, nil
}

func (a *app) temporarySite(ctx context.Context, dir workspace.Dir, allocation batch.Allocation, settings workspace.NodeSettings, fresh bool) (*site, error) {
	s := &site{fresh: fresh}
	if err := s.start(ctx, a, dir, allocation, settings); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// joinServer returns nil if the workspace has no server that should run the job.
func joinServer(ctx context.Context, dir workspace.Dir, allocation batch.Allocation, insisted bool) (*site, error) {
	if _, err := dir.Server(); errors.Is(err, workspace.ErrNoServer) {
		return nil, nil
	}
	c, err := client.Open(string(dir))
	if err != nil {
		return nil, err
	}
	status, err := statusOf(ctx, c)
	suitable := err == nil && status.Running && !status.Temporary
	if suitable && allocation != nil && !insisted {
		var adopted *client.Pilot
		adopted, err = findAdopted(ctx, c, allocation)
		suitable = adopted != nil
	}
	if suitable {
		return &site{Client: c}, nil
	}
	c.Close()
	return nil, err
}

func (s *site) start(ctx context.Context, a *app, dir workspace.Dir, allocation batch.Allocation, settings workspace.NodeSettings) (err error) {
	listen := "127.0.0.1"
	if allocation != nil {
		listen = os.Getenv(listenVariable)
	}
	if err = s.serve(dir, listen); err == nil {
		s.adoption, err = a.adopt(s.watching(ctx), s.Client, allocation, settings, true)
	}
	return err
}

// serve starts the temporary server.
func (s *site) serve(dir workspace.Dir, listen string) (err error) {
	if s.Client, err = client.Open(string(dir)); err != nil {
		return err
	}
	if err := dir.Create(); err != nil {
		return usage(err)
	}
	options := server.Options{
		Workspace: dir, Listen: listen, Lease: server.DefaultLease, Poll: server.DefaultPoll, Temporary: !s.hasPools, Disposable: s.fresh,
	}
	s.server, err = server.Start(options)
	inside.Of(s.Client).Server.Own = true
	return classifyStart(err)
}

func classifyStart(err error) error {
	if _, busy := errors.AsType[*server.BusyError](err); busy {
		return usage(err)
	}
	return err
}

var errServerStopped = errors.New("the temporary server was stopped")

// watching returns a context that also ends if the temporary server fails.
func (s *site) watching(parent context.Context) context.Context {
	if !s.temporary() {
		return parent
	}
	ctx, cancel := context.WithCancelCause(parent)
	go func() { cancel(cmp.Or(s.server.Wait(), errServerStopped)) }()
	return ctx
}

// explain prefers the temporary server's own failure to what its client saw of it.
func (s *site) explain(err error) error {
	if s.temporary() && !errors.Is(err, client.ErrInvalid) {
		if s.stop(); errors.Is(err, client.ErrNoServer) {
			err = errServerStopped
		}
		return cmp.Or(s.server.Wait(), err)
	}
	return err
}

func (s *site) announce(a *app) {
	if s.used = true; s.fresh {
		a.say("workspace %s", s.Workspace())
	}
}

// cancel waits for the tasks to end, unless another signal comes.
func (s *site) cancel(background context.Context, target string) error {
	ctx, stop := interruptible(s.watching(background))
	defer stop()
	// Programs such as timeout send their signal twice, and the second must not keep the job from being cancelled.
	sending, sent := context.WithCancel(s.watching(background))
	defer sent()
	context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, sent) })
	_, err := s.Cancel(sending, target)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if errors.Is(err, client.ErrNoServer) {
		return fmt.Errorf("job %s is not cancelled: %w; then run `muster cancel %[1]s`", target, err)
	}
	if err == nil {
		_, err = s.Wait(ctx, target)
	}
	if received, ok := errors.AsType[signalled](err); ok {
		s.cutOff()
		return received.exit()
	}
	return err
}

// cutOff makes the agents end their tasks with little grace.
func (s *site) cutOff() {
	if s.adoption != nil {
		s.adoption.cut()
	}
}

// stop ends the temporary server and its agents. It may be called again.
func (s *site) stop() {
	if s.temporary() {
		_, _ = s.server.Stop("its run has ended")
		s.server.Suspend()
		_ = s.server.Wait()
	}
	if s.adoption != nil {
		s.adoption.wait()
	}
	for _, r := range s.rentals {
		s.giveBack(r)
	}
	s.rentals = nil
}

func (s *site) close() {
	if s.stop(); s.Client == nil {
		return
	}
	if s.Close(); s.fresh && !s.used {
		_ = os.RemoveAll(s.Workspace())
	}
}
