package query

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Reach is all the tasks that a cancel or a retry changes, in the end.
type Reach = core.Reach

// A Change is a cancel or a retry.
type Change struct {
	Request *pb.ChangeRequest
	IsRetry bool
}

// ChooseFor finds the tasks that a change is for. It accepts one with no constraint.
func (s *Service) ChooseFor(ctx context.Context, change Change) (*Choice, error) {
	// A task that is cancelled for another's sake is chosen by a cancel too, so that it does not come back with that one.
	states := []pb.TaskState{pb.TaskState_TASK_STATE_CANCELLED}
	switch {
	case !change.IsRetry:
		states = append(states, pb.TaskState_TASK_STATE_WAITING, pb.TaskState_TASK_STATE_RUNNING)
	case change.Request.Succeeded:
		states = append(states, pb.TaskState_TASK_STATE_FAILED, pb.TaskState_TASK_STATE_SUCCEEDED)
	default:
		states = append(states, pb.TaskState_TASK_STATE_FAILED)
	}
	return s.choose(ctx, change.Request, states...)
}

var errReached = errors.New("the journal has the request")

// Rehearse makes a change on a private copy of the workspace's state. If the server has already made it, the copy is
// of the state just before. It takes as long as a restart of the server does, and costs the server nothing.
func Rehearse(ctx context.Context, dir workspace.Dir, change Change) (Reach, error) {
	state := core.New()
	err := journal.Replay(dir.Journal(), func(fact *pb.Fact) error {
		if fact.Request != "" && fact.Request == change.Request.Request {
			return errReached
		}
		return errors.Join(ctx.Err(), state.Apply(fact))
	})
	if err != nil && !errors.Is(err, errReached) {
		return Reach{}, err
	}
	state.SetTime(time.Now())
	choice, err := (&Service{Source: fixedState{state}}).ChooseFor(ctx, change)
	if err != nil {
		return Reach{}, err
	}
	rehearse := state.RehearseCancel
	if change.IsRetry {
		rehearse = state.RehearseRetry
	}
	reach, err := rehearse(choice.Request(state))
	return reach, Refusal(err)
}

// fixedState is one that nothing else uses.
type fixedState struct{ state *core.Core }

func (s fixedState) Read(_ context.Context, look func(*core.Core)) error {
	look(s.state)
	return nil
}

func (fixedState) Await(context.Context, func(*core.Core) bool) {}
