package monitor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A graph runs from left to right if it has at most so many levels, and so many steps in each. Otherwise it runs down.
const (
	mostLevelsAcross = 5
	mostStepsAcross  = 6
)

// stepGraph is a job's steps, and the jobs before and after it. static/edges.js draws the lines between them.
type stepGraph struct {
	// Each step is in the level after the last of those that it comes after.
	Levels [][]step
	// An edge is two steps' positions, and the class of its line.
	Edges               [][]any
	RunsDown            bool
	MoreSteps, MoreJobs uint32
}

type step struct {
	Position    int
	Label, Link string
	State       view.State
	view.Counts
	Command []string
	// After says in words what the lines show.
	After string
	// IsCurrent is set if the page is about just this step.
	IsOtherJob, IsCurrent bool
}

var dependencyWords = map[pb.DependencyKind]struct{ class, words string }{
	pb.DependencyKind_DEPENDENCY_KIND_AFTER:      {"all", "after "},
	pb.DependencyKind_DEPENDENCY_KIND_AFTER_EACH: {"each", "after each of "},
	pb.DependencyKind_DEPENDENCY_KIND_AFTER_ANY:  {"any", "after any end of "},
}

// newStepGraph returns nil for a job of one step that stands alone.
func newStepGraph(answer *pb.StepGraph, job view.Job) *stepGraph {
	if len(answer.Steps) < 2 {
		return nil
	}
	graph := &stepGraph{Edges: [][]any{}, MoreSteps: answer.MoreSteps, MoreJobs: answer.MoreJobs}
	steps := view.All(answer.Steps, stepOf)
	if !hasSeveralSteps(answer) {
		steps[0].Label, steps[0].Link = jobTitle(job), fmt.Sprint("/jobs/", job.ID)
		steps[0].State, steps[0].IsCurrent = job.State, true
	}
	for position, level := range levelsOf(answer.Steps) {
		s := steps[position]
		s.Position = position
		s.IsCurrent = s.IsCurrent || answer.Named != nil && s.Link == stepOf(answer.Named).Link
		var after []string
		for _, dependency := range answer.Steps[position].After {
			kind := dependencyWords[dependency.Kind]
			after = append(after, kind.words+steps[dependency.Earlier].Label)
			graph.Edges = append(graph.Edges, []any{dependency.Earlier, position, kind.class})
		}
		s.After = strings.Join(after, ", ")
		for len(graph.Levels) <= level {
			graph.Levels = append(graph.Levels, nil)
		}
		graph.Levels[level] = append(graph.Levels[level], secret.MaskFields(s))
	}
	isCrowded := func(level []step) bool { return len(level) > mostStepsAcross }
	graph.RunsDown = len(graph.Levels) > mostLevelsAcross || slices.ContainsFunc(graph.Levels, isCrowded)
	return graph
}

// hasSeveralSteps goes by the job's own, which come first.
func hasSeveralSteps(graph *pb.StepGraph) bool {
	return len(graph.Steps) > 1 && !graph.Steps[1].IsOtherJob
}

func stepOf(s *pb.Step) step {
	shown := step{
		Label: s.Name, Link: fmt.Sprintf("/jobs/%d.%s", s.Job, s.Name), IsOtherJob: s.IsOtherJob,
		State: view.StateOf(s.State), Counts: view.CountsOf(s.Tasks), Command: text.Strings(s.Command),
	}
	if s.IsOtherJob {
		shown.Label, shown.Link = jobTitle(view.Job{ID: int(s.Job), Name: s.Name}), fmt.Sprint("/jobs/", s.Job)
	}
	return shown
}

// levelsOf takes steps that form no cycle.
func levelsOf(steps []*pb.Step) []int {
	levels := make([]int, len(steps))
	for hasChanged := true; hasChanged; {
		hasChanged = false
		for position, s := range steps {
			for _, dependency := range s.After {
				if levels[position] <= levels[dependency.Earlier] {
					levels[position] = levels[dependency.Earlier] + 1
					hasChanged = true
				}
			}
		}
	}
	return levels
}
