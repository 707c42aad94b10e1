package query

import (
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

func TestATaskThatMovesOnIsJudgedAgain(t *testing.T) {
	state := core.New()
	apply := func(fact *pb.Fact) {
		if err := state.Apply(fact); err != nil {
			t.Fatal(err)
		}
	}
	job := &pb.JobSpec{Groups: []*pb.Group{{
		Template: &pb.Template{Command: [][]byte{[]byte("true")}, Needs: &pb.Resources{MilliCpus: 1}},
		Array:    []*pb.IndexRange{{First: 0, Last: 3, Step: 1}},
	}}}
	apply(&pb.Fact{Kind: &pb.Fact_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: 1, Spec: job}}})
	service := &Service{Source: fixedState{state}}
	where := &pb.Where{Target: "last", Constraint: `index < 2 ? state == "waiting" : state == "cancelled"`}
	choice, err := service.choose(t.Context(), &pb.ChangeRequest{Where: where})
	if err != nil {
		t.Fatal(err)
	}

	moved := &pb.TasksCancelled{Tasks: ranges.Set{{Start: 1, End: 3}}.Of(1)}
	apply(&pb.Fact{Kind: &pb.Fact_TasksCancelled{TasksCancelled: moved}})
	request := choice.Request(state)
	got := slices.Collect(ranges.From(request.Only).All())
	if !slices.Equal(got, []uint32{0, 2}) || request.Target != "1" {
		t.Errorf("got %v of %q", got, request.Target)
	}
}
