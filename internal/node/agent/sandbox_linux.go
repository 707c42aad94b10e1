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
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

// A sandbox is the folder of an attempt that stages files, or whose node lacks the job's folder. A gang has one on each
// node. It belongs to the loop, and its stager does the work on another goroutine.
type sandbox struct {
	agent  *agent
	stager stager
	// abort is set while files are under way.
	abort context.CancelFunc
}

func (a *agent) newSandbox(job uint32, task runqueue.Task, template *pb.Template, items *pb.Items) (*sandbox, error) {
	// What a task writes to ../ lands in the outer folder, and is noticed there.
	outer, err := a.scratch.newFolder()
	if err != nil {
		return nil, err
	}
	folder := filepath.Join(outer, "sandbox")
	if err := os.Mkdir(folder, 0o700); err != nil {
		return nil, err
	}
	if a.inputCache.Folder == "" {
		a.inputCache.Folder, err = a.scratch.newPath()
		if err != nil {
			return nil, err
		}
	}
	return &sandbox{agent: a, stager: stager{
		Staged:  spec.Staged{Template: template, Items: items, Values: placeholderValues(job, task)},
		config:  a.config,
		cache:   &a.inputCache,
		slots:   a.transferSlots,
		folder:  folder,
		node:    a.node,
		job:     job,
		slot:    task.Slot,
		members: []*pb.StagedFile{{}},
		leads:   true,
	}}, nil
}

// transfer runs work on another goroutine, and then calls done on the loop's.
func (s *sandbox) transfer(work func(context.Context) error, done func(error)) {
	ctx, abort := context.WithCancel(context.Background())
	s.abort = abort
	if s.agent.leaving != "" {
		time.AfterFunc(leaveTimeout, abort)
	}
	go func() {
		err := work(ctx)
		s.agent.inbox.post(func() {
			abort()
			s.abort = nil
			done(err)
		})
	}()
}

// The following methods of a sandbox accept a nil one.

func (s *sandbox) hasOutputs() bool {
	if s == nil {
		return false
	}
	// An interpreter that names no outputs sends its files with each call's result.
	sendsItsOwn := s.stager.Template.Channel != nil && spec.StagesOutAll(s.stager.Template)
	return !sendsItsOwn
}

// lostProgress names what a task that is meant to go on has saved where its next attempt cannot find it, or returns "".
func (s *sandbox) lostProgress() string {
	if s == nil || s.busy() {
		return ""
	}
	if s.stager.inputs == nil {
		return ""
	}
	made, changed, _ := s.stager.changes()
	if len(made)+len(changed) == 0 {
		return ""
	}
	const advice = "a sandbox does not outlive its attempt, so a task with --signal must save to an absolute path"
	return listNames(slices.Concat(made, changed)) + ": " + advice
}

func (s *sandbox) busy() bool { return s != nil && s.abort != nil }

func (s *sandbox) interrupt() {
	if s.busy() {
		s.abort()
	}
}

func (s *sandbox) remove() {
	if s != nil {
		s.agent.sandboxRemovals.Go(func() { stage.Remove(filepath.Dir(s.stager.folder)) })
	}
}

// folder is where the attempt's relative paths start.
func (at *attempt) folder() string {
	switch {
	case at.sandbox != nil:
		return at.sandbox.stager.folder
	case at.part == nil || at.part.sandbox == nil:
		return at.job.directory
	case at.mpiHelper:
		// mpiexec wants its folder on every node.
		return "/"
	}
	return at.part.sandbox.stager.folder
}

func (at *attempt) isSandboxed() bool { return at.folder() != at.job.directory }

// notOwnFault is true of an error that says nothing about the task, which then waits again.
func notOwnFault(err error) bool {
	return errors.Is(err, stage.ErrUnwanted) || errors.Is(err, errNoServer)
}

// startStaged is start for a task that is no gang. Its attempt begins with the inputs, and ends with the outputs.
func (at *attempt) startStaged(items *pb.Items) {
	at.begin()
	box, err := at.agent.newSandbox(at.job.id, at.task, at.template, items)
	if err != nil {
		at.failToStart(err)
		return
	}
	at.sandbox = box
	at.agent.pending.addStarted(at)
	box.transfer(box.stager.stageIn, func(err error) {
		switch {
		case at.wasEnded() || notOwnFault(err):
			at.result = at.newResult(0, -1, time.Now())
			at.abandon(err)
			at.finish()
		case err != nil:
			at.failToStart(fmt.Errorf("cannot stage in %w", err))
		default:
			at.startProcess(at.launch)
		}
	})
}

// abandon sets the outcome of an attempt whose staging was cut short, by the agent or else by the cause.
func (at *attempt) abandon(cause error) {
	if at.wasEnded() {
		at.result.Outcome = at.endedAs
		return
	}
	at.result.Outcome = pb.Outcome_OUTCOME_LOST
	at.result.Detail = cause.Error()
}

// stageOut follows a success.
func (at *attempt) stageOut() {
	at.sandbox.transfer(at.sandbox.stager.stageOut, func(err error) {
		at.result.Duration = int64(time.Since(at.started))
		switch {
		case err == nil:
		case at.wasEnded() || notOwnFault(err):
			at.abandon(err)
		default:
			at.result.Outcome = pb.Outcome_OUTCOME_NOT_STAGED
			at.result.Detail = text.Valid(err.Error())
		}
		at.finish()
	})
}

// stageIn calls ready when the part's sandbox is filled, or its startErr says why not.
func (p *part) stageIn(ready func()) {
	p.sandbox, p.startErr = p.agent.newSandbox(p.job.id, p.task, p.template, p.items)
	if p.startErr != nil {
		ready()
		return
	}
	s := &p.sandbox.stager
	s.members = p.stagedMembers()
	s.leads = p.hasLeader()
	p.sandbox.transfer(s.stageIn, func(err error) {
		if err != nil {
			p.startErr = fmt.Errorf("cannot stage in %w", err)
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

func (p *part) stagedMembers() (members []*pb.StagedFile) {
	for role, count := range p.counts {
		for i := range count {
			members = append(members, &pb.StagedFile{Role: uint32(role), Rank: p.firstRanks[role] + i})
		}
	}
	return members
}

// hasLeader reports whether the gang's first member that is no service is in this part.
func (p *part) hasLeader() bool {
	first := slices.IndexFunc(p.template.Gang.Roles, func(role *pb.Role) bool { return !role.Service && role.Size > 0 })
	return p.counts[first] > 0 && p.firstRanks[first] == 0
}

// stageOut is for a part that has been dismissed, and has no process left. Only the server knows if the gang has
// succeeded, and so whether it wants the outputs.
func (p *part) stageOut() {
	p.owesOutputs = false
	p.sandbox.transfer(p.sandbox.stager.stageOut, func(err error) {
		switch {
		case err == nil:
			p.report(&pb.PartReport{Staged: true})
		case !notOwnFault(err) && !errors.Is(err, context.Canceled):
			p.reportNotStaged(text.Valid(fmt.Sprintf("%v (from node %s)", err, p.agent.name)))
		}
		p.leaveIfDone()
	})
}

func (p *part) reportLostProgress() {
	if lost := p.sandbox.lostProgress(); lost != "" {
		p.reportNotStaged(lost)
	}
}

func (p *part) reportNotStaged(detail string) {
	// Its time is the last, so that the server does not take it for the cause of a member's failure.
	failure := &pb.Result{Outcome: pb.Outcome_OUTCOME_NOT_STAGED, Started: math.MaxInt64, Detail: detail}
	p.report(&pb.PartReport{Failure: failure})
}
