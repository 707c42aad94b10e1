package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	// trialTime is the limit of the trial's pilot, which a short one lets start soon.
	trialTime = 10 * time.Minute
	// lateNodeTime is how long after the first node the others may join.
	lateNodeTime = 2 * time.Minute
	trialPoll    = 200 * time.Millisecond
	cleanUpTime  = time.Minute
)

// A trial runs a probe on each node of one pilot, from a copy of a pool that takes no other work.
type trial struct {
	*doctor
	pool view.PoolSpec
	// name is the copy's, and earlier counts the workspace's pilots from before it.
	name    string
	earlier int
	isAdded bool
	job     int
	// folder lies in the current one, and has the probe's program.
	folder string
}

func (d *doctor) tryPool(background context.Context, name string) (err error) {
	ctx, stop := interruptible(background)
	defer stop()
	pool, err := d.client.Pool(ctx, name)
	if err != nil {
		return err
	}
	t := &trial{doctor: d, pool: pool.PoolSpec, name: spec.TrialPrefix + name}
	defer func() { err = errors.Join(err, t.cleanUp(background)) }()
	if err := t.start(ctx); err != nil {
		return err
	}
	nodes, err := t.awaitNodes(ctx)
	if err != nil || nodes == nil {
		return err
	}
	t.checkOffers(nodes)
	if slices.ContainsFunc(nodes, func(n view.Node) bool { return n.Reason != "" }) {
		return nil
	}
	return t.checkProbes(ctx)
}

func (t *trial) start(ctx context.Context) error {
	pilots, err := t.client.Pilots(ctx)
	if err != nil {
		return err
	}
	t.earlier = len(pilots)
	copied := t.pool
	copied.Name, copied.Paused = t.name, false
	copied.MinPilots, copied.MaxPilots = 0, 1
	copied.TimeSeconds = min(copied.TimeSeconds, trialTime.Seconds())
	encoded, err := session.EncodePool(copied)
	if err != nil {
		return err
	}
	if err := t.client.AddPool(ctx, encoded); errors.Is(err, conn.ErrInvalid) {
		return usagef("%w: if no other `doctor` is trying it, run `muster pool rm %s`", err, t.name)
	} else if err != nil {
		return err
	}
	t.isAdded = true
	job, err := t.probeJob()
	if err != nil {
		return err
	}
	submission, err := t.client.Submit(ctx, &pb.SubmitRequest{Spec: job})
	t.job = submission.Job.ID
	return err
}

// probeJob starts in the root folder, so that it can say what is wrong with the user's.
func (t *trial) probeJob() (*pb.JobSpec, error) {
	if err := t.makeFolder(); err != nil {
		return nil, err
	}
	d := option.NewDraft()
	d.Task.Command = text.Bytes([]string{"/bin/sh", "-c", probeScript, "probe", t.folder, string(t.dir)})
	nodes := fmt.Sprint(t.pool.Nodes)
	for _, setting := range [][2]string{{"pool", t.name}, {"nodes", nodes}, {"ranks", nodes}, {"cpus", "0.1"}} {
		if err := d.Set(setting[0], setting[1]); err != nil {
			return nil, err
		}
	}
	job, err := d.FinishJob()
	if err != nil {
		return nil, err
	}
	err = origin.Complete(job)
	job.Directory = []byte("/")
	return job, err
}

// awaitNodes returns the pilot's once all have joined, or nil if it has said why they will not.
func (t *trial) awaitNodes(ctx context.Context) ([]view.Node, error) {
	var lastNews string
	for {
		pilot, nodes, err := t.look(ctx)
		if err != nil {
			return nil, err
		}
		switch {
		case len(nodes) >= t.pool.Nodes:
			t.ok("start", "%s job %s has started", t.pool.System, pilot.BatchID)
			t.ok("connect", "%s connected to the server", text.Count(len(nodes), "node"))
			return nodes, nil
		case pilot.Finished != nil:
			t.explainFailure(pilot, len(nodes))
			return nil, nil
		case len(nodes) > 0 && time.Since(*nodes[0].Joined) > lateNodeTime:
			t.problem("connect", "only %d of %d nodes have joined\nSee %s, and leave out the nodes that it names.",
				len(nodes), t.pool.Nodes, t.dir.PilotLog(uint32(pilot.ID)))
			return nil, nil
		}
		if news := fmt.Sprintf("job %s is %s %s", pilot.BatchID, pilot.State, pilot.Reason); news != lastNews {
			lastNews = news
			if pilot.BatchID != "" {
				t.say("%s %s", t.pool.System, strings.TrimSpace(news))
			}
		}
		select {
		case <-time.After(trialPoll):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// look returns the trial's first pilot, if it has one yet, and that one's nodes.
func (t *trial) look(ctx context.Context) (pilot view.Pilot, nodes []view.Node, _ error) {
	pilots, err := t.client.Pilots(ctx)
	if err != nil {
		return pilot, nil, err
	}
	own := slices.IndexFunc(pilots, func(p view.Pilot) bool { return p.Pool == t.name && p.ID > t.earlier })
	if own < 0 {
		return pilot, nil, nil
	}
	pilot = pilots[own]
	nodes, err = t.client.Nodes(ctx)
	return pilot, slices.DeleteFunc(nodes, func(n view.Node) bool { return n.Pilot == nil || *n.Pilot != pilot.ID }), err
}

// cleanUp leaves no pool, job, pilot or file of the trial.
func (t *trial) cleanUp(background context.Context) error {
	if t.folder != "" {
		_ = os.RemoveAll(t.folder)
	}
	if !t.isAdded {
		return nil
	}
	ctx, cancel := context.WithTimeout(background, cleanUpTime)
	defer cancel()
	job := fmt.Sprint(t.job)
	if t.job != 0 {
		// If this fails, so does what follows.
		_, _ = t.client.Cancel(ctx, job)
	}
	err := t.client.RemovePool(ctx, t.name)
	if t.job != 0 && err == nil {
		_, _ = t.client.Wait(ctx, job)
		_, err = t.client.Forget(ctx, t.job)
	}
	if err != nil {
		return fmt.Errorf("cannot clear up after the trial: %w", err)
	}
	_, err = (&session.Session{Client: t.client}).AwaitGivenBack(ctx, []string{t.name}, cleanUpTime)
	return cmp.Or(context.Cause(ctx), err)
}
