// Package feed reads a workspace again and again for those who watch it. However many they are, the server is asked each question once a beat.
// Passwords in the answers are masked.
package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// probeTimeout is how long the server may take over its cheapest answer before it counts as down.
const probeTimeout = 2 * time.Second

// Feed is safe for concurrent use.
type Feed struct {
	// Client is for changes. Reads go through the feed's own methods.
	Client *conn.Client
	probe  *conn.Server
	cache  cache

	mutex sync.Mutex
	// reading ends when the server falls silent, so that no read waits for it.
	reading context.Context
	cutOff  context.CancelFunc
	heard   time.Time
}

// New takes over a client that has not been used.
func New(c *conn.Client) *Feed {
	f := &Feed{Client: c, probe: conn.NewServer(c.Dir), cache: cache{entries: map[string]*entry{}}}
	f.Client.Server.Unlisted, f.probe.Unlisted = true, true
	f.reading, f.cutOff = context.WithCancel(context.Background())
	return f
}

func (f *Feed) reads() context.Context {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.reading
}

// State is how the workspace stands. With no server it is read from the journal.
type State struct {
	view.Status
	// Stopped is set if the server is down on purpose.
	Stopped bool
	// Now is the time that the other answers describe, which is in the past if the server is down.
	Now     time.Time
	History *pb.History
}

// State comes before the other reads of a beat, as it finds out whether there is a server to ask.
func (f *Feed) State() (State, error) {
	return everyBeat(f, "state", func(context.Context) (state State, err error) {
		heard, absence := f.look()
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		// The server may fall silent between the probe and these.
		if absence == nil {
			ctx, cancel = context.WithTimeout(ctx, 2*probeTimeout)
			defer cancel()
		}
		if err = f.fill(ctx, &state); ctx.Err() != nil && absence == nil {
			heard, absence = f.look()
			err = f.fill(f.reads(), &state)
		}
		state.Stopped, state.Now = errors.Is(absence, workspace.ErrNoServer), time.Now()
		if latest := time.Unix(0, state.History.GetLatest()); !state.Running {
			if state.Now = latest; heard.After(latest) {
				state.Now = heard
			}
		}
		return state, err
	})
}

func (f *Feed) fill(ctx context.Context, state *State) (err error) {
	if state.Status, err = f.Client.Status(ctx); err == nil {
		state.Status = secret.MaskFields(state.Status)
		state.History, err = ask(ctx, f, pbconnect.InsightClient.GetHistory, &pb.Empty{})
	}
	return err
}

// look returns when the server last answered, and why it has not now.
func (f *Feed) look() (heard time.Time, absence error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	_, absence = f.probe.GetStatus(ctx, &pb.Empty{})
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if wasAbsent := f.Client.Server.Absent.Swap(absence != nil); absence == nil {
		f.heard = time.Now()
	} else if !wasAbsent {
		f.cutOff()
		f.reading, f.cutOff = context.WithCancel(context.Background())
	}
	return f.heard, absence
}

func fallBack[Service, Request, Response any](
	ctx context.Context, server, stored Service, call func(Service, context.Context, *Request) (*Response, error), request *Request,
) (*Response, error) {
	response, err := call(server, ctx, request)
	if conn.Unanswered(err) && ctx.Err() == nil {
		response, err = call(stored, ctx, request)
	}
	if connect.CodeOf(err) == connect.CodeInvalidArgument {
		return nil, notFound{conn.Cause(err)}
	}
	return response, conn.Cause(err)
}

type notFound struct{ error }

func (notFound) Is(kind error) bool { return kind == conn.ErrInvalid }

func ask[Request, Response any](
	ctx context.Context, f *Feed, call func(pbconnect.InsightClient, context.Context, *Request) (*Response, error), request *Request,
) (*Response, error) {
	return fallBack[pbconnect.InsightClient](ctx, f.Client.Server, f.Client.Stored, call, request)
}

func listed[T any](f *Feed, key string, list func(context.Context) ([]T, error)) ([]T, error) {
	return Shared(f, key, func(ctx context.Context) ([]T, time.Duration, error) {
		items, err := list(ctx)
		return secret.MaskFields(items), restAfter(len(items), 10_000), err
	})
}

// Jobs lists all jobs, oldest first.
func (f *Feed) Jobs() ([]view.Job, error) { return listed(f, "jobs", f.Client.Jobs) }

// Pilots lists all pilots, oldest first.
func (f *Feed) Pilots() ([]view.Pilot, error) { return listed(f, "pilots", f.Client.Pilots) }

// Pools lists the pools by name.
func (f *Feed) Pools() ([]view.Pool, error) { return listed(f, "pools", f.Client.Pools) }

// Clusters lists all clusters, oldest first.
func (f *Feed) Clusters() ([]view.Cluster, error) { return listed(f, "clusters", f.Client.Clusters) }

// Workers lists nodes, with so many readings of each: those of the given numbers, or else the live ones, or with gone set, all.
func (f *Feed) Workers(readings uint32, gone bool, numbers ...uint32) (*pb.WorkerList, error) {
	return Shared(f, fmt.Sprint("workers", readings, gone, numbers), func(ctx context.Context) (*pb.WorkerList, time.Duration, error) {
		list, err := ask(ctx, f, pbconnect.InsightClient.ListWorkers, &pb.ListWorkersRequest{Nodes: numbers, Gone: gone, Readings: readings})
		for _, worker := range list.GetWorkers() {
			worker.Node = secret.MaskFields(worker.Node)
		}
		return list, restAfter(len(list.GetWorkers()), 10_000), err
	})
}

// Clients lists who is connected or has unfinished jobs.
func (f *Feed) Clients() ([]*pb.Client, error) {
	return everyBeat(f, "clients", func(ctx context.Context) ([]*pb.Client, error) {
		list, err := ask(ctx, f, pbconnect.InsightClient.ListClients, &pb.Empty{})
		return list.GetClients(), err
	})
}

// Tail returns the newest output of a job or a task.
func (f *Feed) Tail(target string) (*pb.OutputTail, error) {
	return everyBeat(f, "tail "+target, func(ctx context.Context) (*pb.OutputTail, error) {
		return ask(ctx, f, pbconnect.InsightClient.TailOutput, &pb.Target{Target: text.Valid(target)})
	})
}

// cheapTasks is how many of a job's records the server may read in each beat.
const cheapTasks = 100_000

// Why explains a job of which so many tasks have started, or a task.
func (f *Feed) Why(target string, started int64) (view.Explanation, error) {
	return Shared(f, "why "+target, func(ctx context.Context) (view.Explanation, time.Duration, error) {
		why, err := f.Client.Why(ctx, target)
		return secret.MaskFields(why), restAfter(started, 4*cheapTasks), err
	})
}

// Timeline is that of a job of which so many tasks have started.
func (f *Feed) Timeline(job int, started int64) (*pb.Timeline, error) {
	return Shared(f, fmt.Sprint("timeline", job), func(ctx context.Context) (*pb.Timeline, time.Duration, error) {
		timeline, err := ask(ctx, f, pbconnect.InsightClient.GetTimeline, &pb.Target{Target: fmt.Sprint(job)})
		return timeline, restAfter(started, cheapTasks), err
	})
}
