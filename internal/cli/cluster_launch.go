package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A clusterLaunch follows one cluster from its submission until it is ready, or until it ends. `cluster run`,
// `cluster start` and `sm_cluster startup` are each one.
type clusterLaunch struct {
	*app
	name    string
	request cluster.Request
	here    bool
	// detach leaves the cluster running once it is ready.
	detach bool
	// verbose prints the framework's logs.
	verbose bool
	// onReady, if set, is called once.
	onReady func(context.Context, view.Cluster) error

	session *session.Session
	screen  *screen
	// target is the number of the cluster's job.
	target   string
	wasReady bool
}

// errDetached ends the following of a cluster that is to go on running.
var errDetached = errors.New("detached")

func (l *clusterLaunch) addFlags(flags *pflag.FlagSet) {
	request := &l.request
	request.Worker = &pb.Resources{}
	flags.SortFlags = false
	flags.StringVar(&l.name, "name", "", "the cluster's `NAME` (default: the framework's)")
	flags.Var(into("N", &request.Workers, option.Count(1)), "workers",
		"how many (default: one on each node, as nodes come and go)")
	flags.Var(into("N", &request.MinWorkers, option.Count(1)), "min-workers", "it is ready with so many (default: all)")
	flags.Var(into("N", &request.Worker.MilliCpus, option.InThousandths(option.ParseCPUs)), "cpus",
		"CPUs of each worker (default: its node's)")
	flags.Var(into("SIZE", &request.Worker.MemoryMib, units.ParseSize), "mem",
		"memory of each worker (default: its share of its node's)")
	flags.Var(into("N", &request.Worker.MilliGpus, option.InThousandths(units.ParseAmount)), "gpus", "GPUs of each worker")
	flags.StringVar(&request.Pool, "pool", "", "use only the nodes of the pool `NAME`")
	flags.Var(into("TIME", &request.Time, units.ParseTime), "time", "end the cluster after this long")
	flags.Var(into("TIME", &request.Timeout, units.ParseTime), "timeout",
		"give up if it is not ready this long after it has its nodes (default 5m)")
	flags.BoolVar(&request.NoAuth, "no-auth", false, "let anyone who can reach the cluster use it")
	flags.BoolVar(&l.here, "here", false, hereHelp)
}

func (l *clusterLaunch) job() (*pb.JobSpec, error) {
	job := &pb.JobSpec{Name: l.name}
	if err := l.request.Fill(job); err != nil {
		return nil, err
	}
	return job, origin.Complete(job)
}

// An openFunc chooses where a cluster runs.
type openFunc func(context.Context) (*session.Session, error)

// execute submits the cluster, and follows it.
func (l *clusterLaunch) execute(background context.Context, open openFunc) error {
	job, err := l.job()
	if err != nil {
		return usage(err)
	}
	surviveBrokenPipe()
	ctx, stop := interruptible(background)
	defer stop()
	l.session, err = open(ctx)
	if err != nil {
		return exitIfSignalled(err)
	}
	defer l.session.Close()
	l.screen = newScreen(l.app)

	// A signal must not leave it unknown whether there is a cluster to stop.
	submission, err := l.session.Submit(l.session.Watching(background), &pb.SubmitRequest{Spec: job, MustFit: true})
	if err != nil {
		return l.session.Explain(err)
	}
	l.target = fmt.Sprint(submission.Job.ID)
	l.session.NoteJob()

	err = l.follow(l.session.Watching(ctx))
	l.screen.clearProgress()
	if errors.Is(err, errDetached) {
		return nil
	}
	if err != nil {
		return l.abort(background, err)
	}
	return l.exitCode(background)
}

// newPrinter prints the driver's output as it is. The framework's logs go to standard error, labelled, or nowhere.
func (l *clusterLaunch) newPrinter() *printer {
	// A driver's prompts and progress bars are not to wait for the ends of their lines.
	p := &printer{singleSource: !l.verbose}
	p.writeTo(l.screen)
	p.label = func(from source) string {
		if from.member == spec.DriverRole {
			return ""
		}
		return bracketed(from.name)
	}
	p.route = func(piece view.Output, usual *stream) *stream {
		switch {
		case piece.Member == spec.DriverRole:
			return usual
		case l.verbose:
			return &p.stderr
		}
		return nil
	}
	return p
}

func (l *clusterLaunch) follow(ctx context.Context) error {
	printer := l.newPrinter()
	for update, err := range l.session.Watch(ctx, l.target, conn.WatchOptions{Output: !l.detach}) {
		if err != nil {
			return err
		}
		if !l.wasReady {
			if err := l.checkReady(ctx); err != nil {
				return err
			}
		}
		if err := printer.print(update.Output); err != nil {
			return err
		}
		l.screen.warn(update.Warnings)
		if l.session.CannotFinish(update) {
			return errStranded
		}
	}
	return printer.finish()
}

// checkReady shows how far the cluster has got, and announces it once it is ready.
func (l *clusterLaunch) checkReady(ctx context.Context) error {
	c, err := l.session.Cluster(ctx, l.target)
	if err != nil {
		return err
	}
	if c.Ready == nil {
		l.screen.progress(describeStartup(c))
		return nil
	}
	l.wasReady = true
	if !c.Over() {
		l.screen.say("%s is ready at %s with %s%s",
			c.Name, c.Address, text.Count(c.Workers, "worker"), pagesHint(l.session.Dir, c))
	}
	if l.onReady != nil {
		if err := l.onReady(ctx, c); err != nil {
			return err
		}
	}
	if l.detach && !c.Over() {
		return errDetached
	}
	return nil
}

func describeStartup(c view.Cluster) string {
	if c.State == "waiting" {
		return fmt.Sprintf("%s waits for nodes (`muster why %d` says for what)", c.Name, c.Job)
	}
	return fmt.Sprintf("%s has %d of %s", c.Name, c.Workers, text.Count(c.Wanted, "worker"))
}
