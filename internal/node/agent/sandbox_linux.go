package agent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

// A sandbox is the folder of an attempt that stages files, or whose node lacks the job's folder. A gang has one on each node.
type sandbox struct {
	agent   *agent
	carrier carrier
	// abort is set while files are under way.
	abort context.CancelFunc
}

func (a *agent) newSandbox(job uint32, t runqueue.Task, template *pb.Template, items *pb.Items) (*sandbox, error) {
	// What a task writes to ../ lands in the outer folder, and is noticed there.
	outer, err := a.scratch.folder()
	folder := filepath.Join(outer, "sandbox")
	if err == nil {
		err = os.Mkdir(folder, 0o700)
	}
	if err == nil && a.inputs.Folder == "" {
		a.inputs.Folder, err = a.scratch.path()
	}
	if err != nil {
		return nil, err
	}
	values := placeholder.Values{Index: t.Index, Job: job, Attempt: t.Attempt, Row: t.Row}
	return &sandbox{agent: a, carrier: carrier{
		Staged: spec.Staged{Template: template, Items: items, Values: values}, config: a.config, cache: &a.inputs, turns: a.transfers,
		sandbox: folder, node: a.node, job: job, slot: t.Slot, members: []*pb.StagedFile{{}}, leads: true,
	}}, nil
}

// carry calls done on the agent's thread.
func (s *sandbox) carry(work func(*carrier, context.Context) error, done func(error)) {
	var ctx context.Context
	ctx, s.abort = context.WithCancel(context.Background())
	if s.agent.leaving != "" {
		time.AfterFunc(farewellTime, s.abort)
	}
	go func() {
		err := work(&s.carrier, ctx)
		s.agent.inbox.post(func() {
			s.interrupt()
			s.abort = nil
			done(err)
		})
	}()
}

// hasOutputs is false for an interpreter that names none, which sends its files with each call's result.
func (s *sandbox) hasOutputs() bool {
	return s.carrier.Template.Channel == nil || !spec.CarriesAll(s.carrier.Template)
}

// These four accept a nil sandbox.

// lostProgress names what a task that is meant to go on has saved where its next attempt cannot find it, or returns "".
func (s *sandbox) lostProgress() string {
	if s == nil || s.busy() || s.carrier.inputs == nil {
		return ""
	}
	made, changed, _ := s.carrier.news()
	if len(made)+len(changed) == 0 {
		return ""
	}
	return listNames(append(made, changed...)) + ": a sandbox does not outlive its attempt, so a task with --signal must save to an absolute path"
}

func (s *sandbox) busy() bool { return s != nil && s.abort != nil }

func (s *sandbox) interrupt() {
	if s.busy() {
		s.abort()
	}
}

func (s *sandbox) remove() {
	if s != nil {
		s.agent.removals.Go(func() { stage.Remove(filepath.Dir(s.carrier.sandbox)) })
	}
}

// folder is where the attempt's relative paths start.
func (at *attempt) folder() string {
	switch {
	case at.part == nil && at.sandbox != nil:
		return at.sandbox.carrier.sandbox
	case at.part == nil || at.part.sandbox == nil:
		return at.job.directory
	// mpiexec wants its folder on every node.
	case at.scaffold:
		return "/"
	}
	return at.part.sandbox.carrier.sandbox
}

// notOwnFault is true of what says nothing about the task, which then waits again.
func notOwnFault(err error) bool {
	return errors.Is(err, stage.ErrUnwanted) || errors.Is(err, errNoServer)
}

// startStaged is start for a task that is no gang. Its attempt begins with the inputs, and ends with the outputs.
func (a *agent) startStaged(at *attempt, items *pb.Items) {
	var err error
	at.started, a.running[at] = time.Now(), true
	if at.sandbox, err = a.newSandbox(at.job.id, at.task, at.template, items); err != nil {
		at.failToStart(err)
		return
	}
	a.track(at)
	at.sandbox.carry((*carrier).in, func(err error) {
		switch {
		case at.endedAs != 0 || notOwnFault(err):
			at.result = at.newResult(0, -1, time.Now())
			at.abandon(err)
			at.letGo()
			a.publish(at)
		case err != nil:
			at.failToStart(fmt.Errorf("cannot stage in %w", err))
		default:
			if at.process, err = at.launch(); err != nil {
				at.failToStart(err)
			}
			a.nextWarning = earliest(a.nextWarning, at.warnAt())
		}
	})
}

func (at *attempt) abandon(cause error) {
	if at.result.Outcome = at.endedAs; at.endedAs == 0 {
		at.result.Outcome, at.result.Detail = pb.Outcome_OUTCOME_LOST, cause.Error()
	}
}

// stageOut follows a success.
func (at *attempt) stageOut() {
	at.sandbox.carry((*carrier).out, func(err error) {
		switch at.result.Duration = int64(time.Since(at.started)); {
		case err == nil:
		case at.endedAs != 0 || notOwnFault(err):
			at.abandon(err)
		default:
			at.result.Outcome, at.result.Detail = pb.Outcome_OUTCOME_NOT_STAGED, text.Valid(err.Error())
		}
		at.letGo()
		at.agent.publish(at)
	})
}

// stageIn calls ready when the part's sandbox is filled, or has its obstacle.
func (p *part) stageIn(ready func()) {
	if p.sandbox, p.obstacle = p.agent.newSandbox(p.job.id, p.task, p.template, p.items); p.obstacle != nil {
		ready()
		return
	}
	c, roles := &p.sandbox.carrier, p.template.Gang.Roles
	first := slices.IndexFunc(roles, func(role *pb.Role) bool { return !role.Service && role.Size > 0 })
	c.members, c.leads = nil, p.counts[first] > 0 && p.firstRanks[first] == 0
	for role, count := range p.counts {
		for i := range count {
			c.members = append(c.members, &pb.StagedFile{Role: uint32(role), Rank: p.firstRanks[role] + i})
		}
	}
	p.sandbox.carry((*carrier).in, func(err error) {
		if err != nil {
			p.obstacle = fmt.Errorf("cannot stage in %w", err)
		}
		switch {
		case p.dismissed:
			p.leaveIfDone()
		case notOwnFault(err):
			p.dismiss(0)
		default:
			ready()
		}
	})
}

// stageOut is for a part that has been dismissed, and has no process left. Only the server knows if the gang has succeeded.
func (p *part) stageOut() {
	p.owesOutputs = false
	p.sandbox.carry((*carrier).out, func(err error) {
		switch {
		case err == nil:
			p.say(&pb.PartReport{Staged: true})
		case !notOwnFault(err) && !errors.Is(err, context.Canceled):
			detail := fmt.Sprintf("%v (from node %s)", err, p.agent.name)
			// Its time is the last, so that the server does not take it for the cause of a member's failure.
			p.say(&pb.PartReport{Failure: &pb.Result{Outcome: pb.Outcome_OUTCOME_NOT_STAGED, Started: math.MaxInt64, Detail: text.Valid(detail)}})
		}
		p.leaveIfDone()
	})
}

func (p *part) reportLostProgress() {
	if lost := p.sandbox.lostProgress(); lost != "" {
		p.say(&pb.PartReport{Failure: &pb.Result{Outcome: pb.Outcome_OUTCOME_NOT_STAGED, Started: math.MaxInt64, Detail: lost}})
	}
}
