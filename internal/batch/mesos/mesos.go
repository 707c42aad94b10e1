// Package mesos gets pilots from Mesos, through its v1 scheduler HTTP API. A pilot is a framework, with a task for each
// node. Mesos has no queue, so a pilot gets offers only while the process that submitted or queried it lives.
package mesos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// System implements batch.System. A job's id is its framework's.
type System struct{}

var (
	_ batch.Prompt    = System{}
	_ batch.Contained = System{}
)

// sessions holds each pilot from Submit, or from the first Query after a restart, until Cancel succeeds.
var sessions = struct {
	sync.Mutex
	byKey map[key]*session
}{byKey: map[key]*session{}}

type key struct{ id, tag string }

func (System) Name() string { return "mesos" }

func (System) Prompt() {}

func (System) InImage(pool *pb.PoolSpec) bool {
	o, _ := parse(pool)
	return o.image != ""
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	if _, err := parse(pool); err != nil {
		return nil, err
	}
	if err := batch.NeedsTime.Check("Mesos", pool); err != nil {
		return nil, err
	}
	return batch.RequestedOrDefault(pool), nil
}

// NodeSettings has the time limit, because Mesos sets none.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return batch.RequestedOrDefault(pool), time.Duration(pool.TimeLimit)
}

func (System) Preview(launch batch.Launch) string {
	o, err := parse(launch.Pool)
	if err != nil {
		return comment("%v", err)
	}
	need := needs(launch.Pool)
	var resources []object
	for _, name := range resourceNames {
		if need[name] > 0 {
			scalar := object{"value": units.FromMilli(need[name])}
			resources = append(resources, object{"name": name, "type": "SCALAR", "scalar": scalar})
		}
	}
	var out strings.Builder
	out.WriteString(comment("Subscribe to the Mesos master at %s as framework %s, in role %s.",
		o.master.shown, cmp.Or(o.name, launch.Tag), o.role))
	out.WriteString(comment("Launch %s like this, each on an offer of %s:", text.Count(launch.Pool.Nodes, "task"), need))
	out.WriteString("cat <<'END'\n")
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(o.taskInfo(launch, taskID(launch.Tag, 0), resources))
	return out.String() + "END\n"
}

func comment(format string, values ...any) string {
	return "# " + text.Printable(fmt.Sprintf(format, values...)) + "\n"
}

// Submit records the id before anything is launched, so a pilot with neither an id nor a record has no tasks.
func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	s, err := newSession(launch)
	if err != nil {
		return "", err
	}
	if err := s.checkPaths(launch.Files); err != nil {
		return "", err
	}
	c, err := s.subscribe(ctx)
	if err != nil {
		return "", s.master.wrapError(err)
	}
	s.id = c.framework
	if err := s.record.start(s.id); err != nil {
		_ = c.send(ctx, "TEARDOWN", nil)
		c.close()
		return "", err
	}
	sessions.Lock()
	defer sessions.Unlock()
	s.start(c)
	sessions.byKey[key{s.id, launch.Tag}] = s
	return s.id, nil
}

func (System) Query(_ context.Context, jobs []batch.Job) ([]batch.Status, error) {
	statuses := make([]batch.Status, len(jobs))
	for i, job := range jobs {
		s, err := find(job, true)
		switch {
		case err != nil:
			statuses[i] = batch.Status{ID: job.ID, Detail: err.Error()}
		case s == nil:
			statuses[i] = batch.Status{State: batch.Ended, Detail: "it never launched a task"}
		default:
			statuses[i] = s.status()
		}
	}
	return statuses, nil
}

func (System) Cancel(ctx context.Context, job batch.Job) error {
	s, err := find(job, false)
	if s == nil {
		return err
	}
	if err := s.tearDown(ctx); err != nil {
		return err
	}
	sessions.Lock()
	defer sessions.Unlock()
	delete(sessions.byKey, key{s.id, s.launch.Tag})
	return nil
}

// find returns a job's session, or nil if it has no framework. One that an earlier server left is set up again, and
// subscribes if resume is set.
func find(job batch.Job, resume bool) (*session, error) {
	if job.ID == "" {
		job.ID, _ = recordOf(job.Files, job.Tag).read()
	}
	if job.ID == "" {
		return nil, nil
	}
	sessions.Lock()
	defer sessions.Unlock()
	if s := sessions.byKey[key{job.ID, job.Tag}]; s != nil {
		return s, nil
	}
	if job.Pool == nil {
		for k, s := range sessions.byKey {
			if k.id == job.ID {
				return s, nil
			}
		}
		return nil, fmt.Errorf("another process started Mesos framework %s, and its master is not known here", job.ID)
	}
	s, err := newSession(batch.Launch{Pool: job.Pool, Tag: job.Tag, Files: job.Files})
	if err != nil {
		return nil, err
	}
	s.id = job.ID
	recordedID, updates := s.record.read()
	s.framework.restore(updates, recordedID == job.ID)
	sessions.byKey[key{job.ID, job.Tag}] = s
	if resume {
		s.start(nil)
	}
	return s, nil
}
