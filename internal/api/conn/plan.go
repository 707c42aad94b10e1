package conn

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A Plan is what a submission would run.
type Plan struct {
	// Resumes is the job that it would go on from, or 0.
	Resumes int
	// Reruns has the tasks that would run, by their reason.
	Reruns []*pb.Rerun
	job    *pb.JobSpec
}

// PlannedTask is a task that would run.
type PlannedTask struct {
	Index int64  `json:"index"`
	Name  string `json:"name"`
	// Commands has a line for a shell, or one for each member of a gang.
	Commands []string `json:"commands"`
	Reason   string   `json:"reason"`
}

// Plan says what a checked job would run, and changes nothing.
func (c *Client) Plan(ctx context.Context, request *pb.SubmitRequest) (Plan, error) {
	plan := Plan{job: request.Spec}
	if request.Resume && c.Dir.Exists() {
		request.Missing = spec.Missing(request.Spec).Of(0)
		answer, err := read(ctx, c, reader.PlanResume, request)
		if err != nil {
			return plan, err
		}
		plan.Resumes, plan.Reruns = int(answer.Job), answer.Reruns
	}
	if plan.Resumes == 0 {
		all := ranges.Set{{End: spec.NewLayout(request.Spec).Size()}}
		plan.Reruns = []*pb.Rerun{{Tasks: all.Of(0), Reason: "it is new"}}
	}
	return plan, nil
}

// Tasks yields those that would run, in order.
func (p Plan) Tasks() iter.Seq2[PlannedTask, error] {
	type run struct {
		*pb.SlotSpan
		reason string
	}
	var runs []run
	for _, rerun := range p.Reruns {
		for _, span := range rerun.Tasks.Spans {
			runs = append(runs, run{span, rerun.Reason})
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.Start, b.Start) })
	return func(yield func(PlannedTask, error) bool) {
		previews := spec.NewPreviews(p.job)
		for _, r := range runs {
			for slot := r.Start; slot < r.End; slot++ {
				commands, err := previews.Of(slot)
				task := PlannedTask{previews.Index(slot), text.Valid(previews.Name(slot)), commands, r.reason}
				if !yield(task, Invalid(err)) || err != nil {
					return
				}
			}
		}
	}
}
