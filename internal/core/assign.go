package core

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// assignNext may give a node that is in doubt fewer tasks than the plan has.
func (c *Core) assignNext(planned sched.Assign) {
	q, n := c.queueOf(planned.Queue), c.nodeOf(planned.Node)
	for count := planned.Count; count > 0; {
		g := q.first()
		wanted := min(count, g.ready())
		slots := g.runnable().First(wanted)
		if planned.InDoubt && g == n.streak.group {
			slots = n.streak.allowedTasks(wanted)
		}
		if len(slots) == 0 {
			c.recount(g)
			return
		}
		c.assign(n, g, slots, g.class.numberOf(planned.As))
		if planned.IsBooked {
			for slot := range slots.All() {
				g.setBooked(g.job.ledger.at(slot), true)
			}
		}
		count -= slots.Len()
	}
}

func (c *Core) assign(n *node, g *group, slots ranges.Set, alternative uint32) {
	assigned := &pb.TasksAssigned{Node: n.id, Tasks: slots.Of(g.job.id), Alternative: alternative}
	c.emit(&pb.Fact{Kind: &pb.Fact_TasksAssigned{TasksAssigned: assigned}})
	c.sendContext(n, g.job)
	assignment := g.assignment(slots)
	if alternative > 0 {
		assignment.Alternative = alternative
		assignment.Template = proto.CloneOf(g.spec.Template)
		assignment.Template.Needs = g.spec.Template.Alternatives[alternative-1]
	}
	c.order(n.session, &pb.Order{Kind: &pb.Order_Assign{Assign: assignment}})
}

// recall asks for the last of the node's queued tasks, which are the least likely to have started meanwhile.
func (c *Core) recall(n *node, class *sched.Class, count int) {
	queued := n.heldInOrder(func(task taskKey, g *group) bool {
		return isQueued(task, g) && g.classOf(g.job.ledger.at(task.slot)) == class
	})
	c.orderRecall(n, asSet(queued[max(0, len(queued)-count):]))
}

func (c *Core) orderRecall(n *node, tasks ranges.Tasks) {
	for _, slots := range tasks.List() {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Recall{Recall: slots}})
	}
}

// sendContext tells a node, once, what a job's tasks have in common.
func (c *Core) sendContext(n *node, j *job) {
	if n.contexts[j.id] {
		return
	}
	for _, id := range n.outdatedContexts {
		c.order(n.session, &pb.Order{Kind: &pb.Order_Forget{Forget: id}})
	}
	n.outdatedContexts = n.outdatedContexts[:0]
	context := &pb.JobContext{Job: j.id, Directory: j.spec.Directory, Umask: j.spec.Umask}
	context.LimitsFailures = j.spec.MaxFails > 0
	context.SameEnvironment = len(n.environment) > 0 && slices.EqualFunc(n.environment, j.spec.Environment, bytes.Equal)
	if !context.SameEnvironment {
		context.Environment = j.spec.Environment
	}
	n.contexts[j.id] = true
	n.environment = j.spec.Environment
	j.nodesWithContext = append(j.nodesWithContext, n)
	c.order(n.session, &pb.Order{Kind: &pb.Order_Context{Context: context}})
}

// forgetContext leaves the order to go with the next context, which saves a message to each node.
func (c *Core) forgetContext(j *job) {
	for _, n := range j.nodesWithContext {
		if n.contexts[j.id] {
			delete(n.contexts, j.id)
			n.outdatedContexts = append(n.outdatedContexts, j.id)
		}
	}
	j.nodesWithContext = nil
}

func (g *group) assignment(slots ranges.Set) *pb.Assignment {
	j := g.job
	assignment := &pb.Assignment{Job: j.id, Template: g.spec.Template}
	if g.spec.Items != nil {
		assignment.Items = &pb.Items{Columns: g.spec.Items.Columns}
	}
	for slot := range slots.All() {
		attempt := j.ledger.peek(slot).attempts + 1
		assignment.Runs = extendRuns(assignment.Runs, slot, j.layout.OwnIndex(slot), attempt, g.continuation(slot))
		if assignment.Items != nil {
			assignment.Items.Cells = append(assignment.Items.Cells, j.layout.Row(slot)...)
		}
	}
	return assignment
}

// extendRuns adds a task to the last run if it continues that, and else starts a new one.
func extendRuns(runs []*pb.TaskRun, slot uint32, index int64, attempt uint32, how pb.Continuation) []*pb.TaskRun {
	if len(runs) > 0 {
		last := runs[len(runs)-1]
		if last.Count == 1 {
			last.Step = index - last.Index
		}
		isAlike := last.Attempt == attempt && last.Continuation == how
		isNext := last.Slot+last.Count == slot && last.Index+int64(last.Count)*last.Step == index
		if isAlike && isNext {
			last.Count++
			return runs
		}
	}
	return append(runs, &pb.TaskRun{Slot: slot, Count: 1, Index: index, Attempt: attempt, Continuation: how})
}
