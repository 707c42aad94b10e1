package core

import (
	"bytes"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// place gives the node up to count tasks from the head of the class's line, and returns how many it gave.
func (c *Core) place(class *class, n *node, count int, ahead bool) int {
	placed := 0
	for g := class.head(); g != nil && placed < count; g = class.head() {
		j := g.job
		take := min(count-placed, g.placeable(), j.headroom())
		if limit := int(j.spec.MaxFails); ahead && limit > 0 && j.tasks[failed] > 0 {
			// What is queued starts without asking, and would run past the limit on failures.
			if take = min(take, limit-int(j.tasks[failed])-j.held); take <= 0 {
				break
			}
		}
		slots := g.unplaced.First(take)
		if c.inDoubt(n, g) {
			if slots = n.streak.allowance(take); ahead || len(slots) == 0 {
				break
			}
		}
		c.assign(n, g, slots)
		placed += slots.Len()
	}
	return placed
}

func (c *Core) assign(n *node, g *group, slots ranges.Set) {
	j := g.job
	c.emit(&pb.Fact{Kind: &pb.Fact_TasksAssigned{TasksAssigned: &pb.TasksAssigned{Node: n.id, Tasks: slots.Of(j.id)}}})
	c.sendContext(n, j)
	c.order(n.session, &pb.Order{Kind: &pb.Order_Assign{Assign: g.assignment(slots)}})
}

func (c *Core) sendContext(n *node, j *job) {
	if n.contexts[j.id] {
		return
	}
	for _, id := range n.outdated {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Forget{Forget: id}})
	}
	context := &pb.JobContext{Job: j.id, Directory: j.spec.Directory, Wary: j.spec.MaxFails > 0, Umask: j.spec.Umask}
	context.SameEnvironment = len(n.environment) > 0 && slices.EqualFunc(n.environment, j.spec.Environment, bytes.Equal)
	if !context.SameEnvironment {
		context.Environment = j.spec.Environment
	}
	n.contexts[j.id], n.outdated, n.environment = true, n.outdated[:0], j.spec.Environment
	j.briefed = append(j.briefed, n)
	c.order(n.session, &pb.Order{Kind: &pb.Order_Context{Context: context}})
}

func (g *group) assignment(slots ranges.Set) *pb.Assignment {
	j := g.job
	assignment := &pb.Assignment{Job: j.id, Template: g.spec.Template}
	if g.spec.Items != nil {
		assignment.Items = &pb.Items{Columns: g.spec.Items.Columns}
	}
	for slot := range slots.All() {
		assignment.Runs = extendRuns(assignment.Runs, slot, j.layout.OwnIndex(slot), j.ledger.peek(slot).attempts+1, g.continuation(slot))
		if assignment.Items != nil {
			assignment.Items.Cells = append(assignment.Items.Cells, j.layout.Row(slot)...)
		}
	}
	return assignment
}

func extendRuns(runs []*pb.TaskRun, slot uint32, index int64, attempt uint32, continuation pb.Continuation) []*pb.TaskRun {
	if len(runs) > 0 {
		last := runs[len(runs)-1]
		if last.Count == 1 {
			last.Step = index - last.Index
		}
		alike := last.Attempt == attempt && last.Continuation == continuation
		if alike && last.Slot+last.Count == slot && last.Index+int64(last.Count)*last.Step == index {
			last.Count++
			return runs
		}
	}
	return append(runs, &pb.TaskRun{Slot: slot, Count: 1, Index: index, Attempt: attempt, Continuation: continuation})
}

// forgetContext leaves the order to go with the next context, which saves a message to each node.
func (c *Core) forgetContext(j *job) {
	for _, n := range j.briefed {
		if n.contexts[j.id] {
			delete(n.contexts, j.id)
			n.outdated = append(n.outdated, j.id)
		}
	}
	j.briefed = nil
}
