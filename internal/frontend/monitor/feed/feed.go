// Package feed reads a workspace again and again for those who watch it. However many they are, the server is asked
// each question at most once a Beat, and less often if the answer was costly. With no server, the answers come from
// the journal. Passwords in the answers are masked.
package feed

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
)

// Feed is safe for concurrent use.
type Feed struct {
	// Client is for changes. Reads go through the feed's own methods.
	Client *conn.Client
	// probe asks whether the server is up. It is apart from Client, whose calls fail at once while it is not.
	probe *conn.Server
	cache cache

	mutex sync.Mutex
	// reads is cancelled, and replaced, when the server falls silent, so that no read waits for it.
	reads       context.Context
	cancelReads context.CancelFunc
	lastAnswer  time.Time
	// silentSince is when the first of the probes that have timed out was sent.
	silentSince time.Time
}

// New takes over a client that has not been used.
func New(c *conn.Client) *Feed {
	f := &Feed{Client: c, probe: conn.NewServer(c.Dir), cache: cache{entries: map[string]*entry{}}}
	f.Client.Server.Unlisted = true
	f.probe.Unlisted = true
	f.reads, f.cancelReads = context.WithCancel(context.Background())
	return f
}

func (f *Feed) readContext() context.Context {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.reads
}

// A method is one of a service's, as in pbconnect.InsightClient.GetHistory.
type method[Service, Request, Response any] = func(Service, context.Context, *Request) (*Response, error)

// askEither asks the server, and the stored journal if the server does not answer.
func askEither[Service, Request, Response any](
	ctx context.Context, server, stored Service, call method[Service, Request, Response], request *Request,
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

// notFound is a conn.ErrInvalid that has only the message of its cause.
type notFound struct{ error }

func (notFound) Is(kind error) bool { return kind == conn.ErrInvalid }

func askInsight[Request, Response any](
	ctx context.Context, f *Feed, call method[pbconnect.InsightClient, Request, Response], request *Request,
) (*Response, error) {
	return askEither[pbconnect.InsightClient](ctx, f.Client.Server, f.Client.Stored, call, request)
}

// These are how much the server may read for one question in each beat. An answer that has cost more is kept for
// that many more beats.
const (
	rowsPerBeat = 10_000
	// timelineTasksPerBeat is less than scannedTasksPerBeat, as a timeline takes more work for each task.
	timelineTasksPerBeat = 100_000
	scannedTasksPerBeat  = 400_000
	// fetchedTasksPerBeat is for tasks that the server must send, so that a filter can look at them.
	fetchedTasksPerBeat = 1000
	// The server reads the errors of about mostComparedErrors of a job's failed tasks, to group them.
	comparedErrorsPerBeat, mostComparedErrors = 300, 1000
)

func cachedList[T any](f *Feed, key string, list func(context.Context) ([]T, error)) ([]T, error) {
	return cachedLonger(f, key, func(ctx context.Context) ([]T, int, error) {
		items, err := list(ctx)
		return secret.MaskFields(items), len(items) / rowsPerBeat, err
	})
}

// JobPage lists some jobs, oldest first. The request must bound their number.
func (f *Feed) JobPage(request *pb.ListJobsRequest) ([]view.Job, error) {
	return cachedList(f, "jobs "+request.String(), func(ctx context.Context) ([]view.Job, error) {
		page, err := f.Client.JobPage(ctx, request)
		return view.All(page.GetJobs(), view.JobOf), err
	})
}

// NewestJobs lists so many of the jobs that match, newest first.
func (f *Feed) NewestJobs(filter *pb.JobFilter, count int) ([]view.Job, error) {
	jobs, err := f.JobPage(&pb.ListJobsRequest{Filter: filter, Newest: uint32(count)})
	jobs = slices.Clone(jobs)
	slices.Reverse(jobs)
	return jobs, err
}

// CountJobs says how many match.
func (f *Feed) CountJobs(filter *pb.JobFilter) (int, error) {
	return Cached(f, "count "+filter.String(), func(ctx context.Context) (int, error) {
		page, err := f.Client.JobPage(ctx, &pb.ListJobsRequest{Filter: filter, Limit: 1, Count: true})
		if err != nil {
			return 0, err
		}
		return int(view.CountsOf(page.States).Tasks), nil
	})
}

// FromJobs is Cached for what is worked out from all jobs. It is kept as long as their list.
func FromJobs[T any](f *Feed, key string, derive func([]view.Job) T) (T, error) {
	return cachedLonger(f, key, func(context.Context) (T, int, error) {
		jobs, err := cachedList(f, "jobs", f.Client.Jobs)
		return derive(jobs), len(jobs) / rowsPerBeat, err
	})
}

// Pilots lists all pilots, oldest first.
func (f *Feed) Pilots() ([]view.Pilot, error) { return cachedList(f, "pilots", f.Client.Pilots) }

// Pools lists the pools by name.
func (f *Feed) Pools() ([]view.Pool, error) { return cachedList(f, "pools", f.Client.Pools) }

// Clusters lists all clusters, oldest first.
func (f *Feed) Clusters() ([]view.Cluster, error) {
	return cachedList(f, "clusters", f.Client.Clusters)
}

// Workers lists nodes, with so many readings of each. It lists those with the given numbers. If none are given, it
// lists the live ones, or all if gone is set.
func (f *Feed) Workers(readings uint32, gone bool, numbers ...uint32) (*pb.WorkerList, error) {
	key := fmt.Sprint("workers", readings, gone, numbers)
	request := &pb.ListWorkersRequest{Nodes: numbers, Gone: gone, Readings: readings}
	return cachedLonger(f, key, func(ctx context.Context) (*pb.WorkerList, int, error) {
		list, err := askInsight(ctx, f, pbconnect.InsightClient.ListWorkers, request)
		for _, worker := range list.GetWorkers() {
			worker.Node = secret.MaskFields(worker.Node)
		}
		return list, len(list.GetWorkers()) / rowsPerBeat, err
	})
}

// Worker returns a node with all its readings and some of its tasks, or nil if none has the number.
func (f *Feed) Worker(number uint32) (*pb.Worker, error) {
	// A gone node's tasks take a search, and hardly change.
	const beatsForGone = 20
	request := &pb.ListWorkersRequest{Nodes: []uint32{number}, Readings: gauge.Kept, Tasks: true}
	return cachedLonger(f, fmt.Sprint("worker", number), func(ctx context.Context) (*pb.Worker, int, error) {
		list, err := askInsight(ctx, f, pbconnect.InsightClient.ListWorkers, request)
		if len(list.GetWorkers()) == 0 {
			return nil, 0, err
		}
		worker := list.Workers[0]
		worker.Node = secret.MaskFields(worker.Node)
		if worker.Node.State == "gone" {
			return worker, beatsForGone, nil
		}
		return worker, 0, nil
	})
}

// Clients lists who is connected or has unfinished jobs.
func (f *Feed) Clients() ([]*pb.Client, error) {
	return Cached(f, "clients", func(ctx context.Context) ([]*pb.Client, error) {
		list, err := askInsight(ctx, f, pbconnect.InsightClient.ListClients, &pb.Empty{})
		return list.GetClients(), err
	})
}

// Tail returns the newest output of a job or a task.
func (f *Feed) Tail(target string) (*pb.OutputTail, error) {
	return Cached(f, "tail "+target, func(ctx context.Context) (*pb.OutputTail, error) {
		return askInsight(ctx, f, pbconnect.InsightClient.TailOutput, &pb.Target{Target: text.Valid(target)})
	})
}

// Why explains a job or a task. started is how many of the job's tasks have started, which is what the answer costs.
func (f *Feed) Why(target string, started int64) (view.Explanation, error) {
	return cachedLonger(f, "why "+target, func(ctx context.Context) (view.Explanation, int, error) {
		why, err := f.Client.Why(ctx, target)
		if why.Task != nil {
			return secret.MaskFields(why), 0, err
		}
		scanned := max(started, view.Ended(why.Job.Counts))
		compared := min(why.Job.Failed, mostComparedErrors)
		return secret.MaskFields(why), int(scanned/scannedTasksPerBeat + compared/comparedErrorsPerBeat), err
	})
}

// Timeline says when a job has run on each node. started is as for Why.
func (f *Feed) Timeline(job int, started int64) (*pb.Timeline, error) {
	return cachedLonger(f, fmt.Sprint("timeline", job), func(ctx context.Context) (*pb.Timeline, int, error) {
		timeline, err := askInsight(ctx, f, pbconnect.InsightClient.GetTimeline, &pb.Target{Target: fmt.Sprint(job)})
		return timeline, int(started / timelineTasksPerBeat), err
	})
}
