package core

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A graph has at most so many of the job's own steps, and so many jobs on either side.
const (
	mostSteps      = 60
	mostNeighbours = 12
)

const (
	afterAll  = pb.DependencyKind_DEPENDENCY_KIND_AFTER
	afterEach = pb.DependencyKind_DEPENDENCY_KIND_AFTER_EACH
	afterAny  = pb.DependencyKind_DEPENDENCY_KIND_AFTER_ANY
)

// A neighbour is a job that another comes directly before or after.
type neighbour struct {
	job  *job
	kind pb.DependencyKind
}

// StepGraph describes the steps of the target's job, and the jobs that it comes directly before and after.
func (c *Core) StepGraph(t Target) *pb.StepGraph {
	j := t.job
	shown := j.groups[:min(len(j.groups), mostSteps)]
	graph := &pb.StepGraph{MoreSteps: uint32(len(j.groups) - len(shown))}
	for _, g := range shown {
		graph.Steps = append(graph.Steps, g.step())
	}
	if g := t.wholeStep(); g != nil {
		graph.Named = g.step()
	}
	first, last := connectSteps(graph.Steps, shown)
	add := func(neighbours []neighbour, connect func(position uint32, kind pb.DependencyKind)) {
		for i, other := range neighbours {
			if i >= mostNeighbours {
				graph.MoreJobs++
				continue
			}
			graph.Steps = append(graph.Steps, other.job.asStep())
			connect(uint32(len(graph.Steps)-1), other.kind)
		}
	}
	add(c.earlierJobs(j), func(position uint32, kind pb.DependencyKind) {
		for _, own := range first {
			addDependency(graph.Steps[own], position, kind)
		}
	})
	add(j.laterJobs(), func(position uint32, kind pb.DependencyKind) {
		for _, own := range last {
			addDependency(graph.Steps[position], own, kind)
		}
	})
	return graph
}

// wholeStep returns nil unless the target names one of several.
func (t Target) wholeStep() *group {
	if t.isWholeJob() || len(t.job.groups) == 1 || t.span.Len() == 0 {
		return nil
	}
	if g := t.job.groupOf(t.span.Start); g.spec.Name == t.suffix {
		return g
	}
	return nil
}

func addDependency(later *pb.Step, earlier uint32, kind pb.DependencyKind) {
	later.After = append(later.After, &pb.Dependency{Earlier: earlier, Kind: kind})
}

// connectSteps takes a step for each group. It returns the positions of those that follow none, and that none follows.
func connectSteps(steps []*pb.Step, groups []*group) (first, last []uint32) {
	for position, g := range groups {
		isFollowed := false
		connect := func(later *group, kind pb.DependencyKind) {
			if i := slices.Index(groups, later); i >= 0 {
				addDependency(steps[i], uint32(position), kind)
				isFollowed = true
			}
		}
		for _, later := range g.dependents {
			connect(later, afterAll)
		}
		for _, l := range g.links {
			connect(l.later, afterEach)
		}
		for _, later := range g.followers {
			connect(later, afterAny)
		}
		if !isFollowed {
			last = append(last, uint32(position))
		}
	}
	for position, step := range steps {
		if len(step.After) == 0 {
			first = append(first, uint32(position))
		}
	}
	return first, last
}

func (c *Core) earlierJobs(j *job) []neighbour {
	return neighbours(c.jobsNumbered(j.awaits), c.jobsNumbered(j.awaitsEach), c.jobsNumbered(j.awaitsAny))
}

func (j *job) laterJobs() []neighbour {
	later := neighbours(j.dependents, j.laterSteps(), j.followers)
	return slices.DeleteFunc(later, func(other neighbour) bool { return other.job.replacedBy != 0 })
}

// neighbours lists each job once, by number, with the first way in which it is tied.
func neighbours(all, each, anyEnd []*job) (list []neighbour) {
	kinds := []pb.DependencyKind{afterAll, afterEach, afterAny}
	for i, jobs := range [][]*job{all, each, anyEnd} {
		for _, other := range jobs {
			if !other.isForgotten {
				list = append(list, neighbour{other, kinds[i]})
			}
		}
	}
	slices.SortStableFunc(list, func(a, b neighbour) int { return cmp.Compare(a.job.id, b.job.id) })
	return slices.CompactFunc(list, func(a, b neighbour) bool { return a.job == b.job })
}

func (g *group) step() *pb.Step {
	template := spec.Templates(g.spec.Template)[0]
	return &pb.Step{
		Job:       g.job.id,
		Name:      g.spec.Name,
		State:     g.tasks.state(),
		Tasks:     g.tasks.view(),
		Command:   g.command(),
		Stdout:    template.Stdout.GetPath(),
		Stderr:    template.Stderr.GetPath(),
		FirstSlot: g.span.Start,
	}
}

func (j *job) asStep() *pb.Step {
	return &pb.Step{Job: j.id, Name: j.spec.Name, IsOtherJob: true, State: j.shownState(), Tasks: j.tasks.view()}
}
