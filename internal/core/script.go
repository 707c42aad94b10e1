package core

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A script is a job that has an alias. Its aliases reach from its own to that of its last task.
type script struct {
	job     *job
	aliases ranges.Span
}

// scripts are in the order of their aliases.
type scripts []script

func aliasesOf(job *pb.JobSpec) ranges.Span {
	aliases := ranges.One(job.Alias)
	if len(job.Groups[0].Array) > 0 {
		aliases.End += spec.NewLayout(job).Size()
	}
	return aliases
}

// firstFrom returns the position of the script that has an alias, or else of the next.
func (s scripts) firstFrom(alias uint32) int {
	i, _ := slices.BinarySearchFunc(s, alias, func(one script, alias uint32) int {
		return cmp.Compare(one.aliases.End-1, alias)
	})
	return i
}

func (s scripts) checkAlias(job *pb.JobSpec) error {
	if job.Alias == 0 {
		return nil
	}
	aliases := aliasesOf(job)
	if len(job.Groups) > 1 || aliases.Len() <= 0 || spec.ScriptOf(job.Groups[0].Template) == nil {
		return errors.New("only a batch script can have an alias")
	}
	if i := s.firstFrom(aliases.Start); i < len(s) && s[i].aliases.Start < aliases.End {
		return fmt.Errorf("%w: job %d has it", spec.ErrAliasTaken, s[i].job.id)
	}
	return nil
}

func (s *scripts) add(j *job) {
	if j.spec.Alias != 0 {
		*s = slices.Insert(*s, s.firstFrom(j.spec.Alias), script{j, aliasesOf(j.spec)})
	}
}

// named returns the tasks that some targets stand for, by their script's position.
func (s scripts) named(targets []*pb.ScriptTarget) (map[int]ranges.Set, error) {
	named := map[int]ranges.Set{}
	for _, target := range targets {
		i := s.firstFrom(target.Alias)
		if i == len(s) || s[i].aliases.Start > target.Alias {
			continue
		}
		slots, err := s[i].slotsOf(target)
		if err != nil {
			return nil, err
		}
		slots.AddAll(named[i])
		named[i] = slots
	}
	return named, nil
}

func (s script) slotsOf(target *pb.ScriptTarget) (ranges.Set, error) {
	switch {
	case target.Alias != s.aliases.Start:
		return ranges.Set{ranges.One(target.Alias - s.aliases.Start - 1)}, nil
	case len(target.Indices) == 0:
		return s.job.allSlots(), nil
	case s.aliases.Len() == 1:
		return nil, nil
	}
	return s.job.layout.SlotsOf(target.Indices)
}

// Scripts returns a page of them. The query's names also let through jobs whose own could not be stored as a name.
func (c *Core) Scripts(query *pb.ScriptQuery) (*pb.ScriptList, error) {
	named, err := c.scripts.named(query.Targets)
	if err != nil {
		return nil, err
	}
	positions := slices.Sorted(maps.Keys(named))
	for i := 0; i < len(c.scripts) && len(query.Targets) == 0; i++ {
		positions = append(positions, i)
	}
	list := &pb.ScriptList{}
	size := 0
	for _, i := range positions {
		j := c.scripts[i].job
		isTooOld := j.tasks.areFinished() && j.finished < query.EndedFrom
		hasOtherName := len(query.Names) > 0 && j.spec.Name != "" && !slices.Contains(query.Names, j.spec.Name)
		if j.spec.Alias < query.Cursor || isTooOld || hasOtherName {
			continue
		}
		if size >= pageTasks {
			list.Cursor = j.spec.Alias
			break
		}
		slots, isNamed := named[i]
		if !isNamed {
			slots = j.allSlots()
		}
		listed := j.asScript()
		if !query.NoTasks {
			c.addScriptTasks(listed, j, slots, query.EndedFrom)
		}
		list.Jobs = append(list.Jobs, listed)
		size += max(1, len(listed.Tasks))
	}
	return list, nil
}

func (j *job) asScript() *pb.ScriptJob {
	group := j.groups[0].spec
	return &pb.ScriptJob{
		Job: j.view(), Script: spec.ScriptOf(group.Template), Array: group.Array, MaxRunning: group.MaxRunning,
		Needs: group.Template.Needs, AtMostOnce: group.Template.AtMostOnce,
	}
}

func (c *Core) addScriptTasks(listed *pb.ScriptJob, j *job, slots ranges.Set, endedFrom int64) {
	waiting := j.unplacedAmong(slots)
	var withdrawn, ending ranges.Set
	others := slices.Clone(slots)
	others.RemoveAll(waiting)
	for slot := range others.All() {
		r := j.ledger.peek(slot)
		switch {
		case r.phase == phaseUnplaced || r.phase == phaseQueued && r.isCancelling():
			withdrawn.Add(ranges.One(slot))
		case r.phase == phaseQueued:
			waiting.Add(ranges.One(slot))
		case r.phase.isFinal() && cmp.Or(r.started, c.now)+r.duration < endedFrom:
		default:
			listed.Tasks = append(listed.Tasks, c.task(j, slot))
			if r.isCancelling() {
				ending.Add(ranges.One(slot))
			}
		}
	}
	listed.Waiting, listed.Withdrawn, listed.Ending = waiting.Of(j.id), withdrawn.Of(j.id), ending.Of(j.id)
	listed.Blocked = c.awaitsOtherJobs(j)
}

// OrderScripts passes a signal, or an eviction, on to those of the tasks that run.
func (c *Core) OrderScripts(request *pb.OrderScriptsRequest) (*pb.ChangeResponse, error) {
	j, err := numbered(c.jobs, "job", request.Tasks.GetJob())
	if err != nil || j.spec.Alias == 0 {
		return nil, fmt.Errorf("job %d is no batch script", request.Tasks.GetJob())
	}
	response := &pb.ChangeResponse{Job: j.id}
	for slot := range ranges.From(request.Tasks).Within(j.span()).All() {
		r := j.ledger.peek(slot)
		isMeant := request.Attempt == 0 || request.Attempt == r.currentAttempt()
		if !r.phase.isOnNode() || !isMeant {
			continue
		}
		nodes := []*node{c.nodes[r.node-1]}
		if placed := j.gangs[slot]; placed != nil {
			nodes = placed.nodes()
		}
		order := &pb.ScriptOrder{Tasks: ranges.Set{ranges.One(slot)}.Of(j.id), Signal: request.Signal}
		for _, n := range nodes {
			c.order(n.session, &pb.Order{Kind: &pb.Order_Script{Script: order}})
		}
		if !slices.ContainsFunc(nodes, func(n *node) bool { return n.session == 0 }) {
			response.Tasks++
		}
	}
	return response, nil
}
