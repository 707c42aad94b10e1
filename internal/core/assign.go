package core

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// assignNext may give a node fewer tasks than the plan has: one that is in doubt, or if a group's demands together have
// reached its --max-running.
func (c *Core) assignNext(planned sched.Assign) {
	q, n := c.queueOf(planned.Queue), c.nodeOf(planned.Node)
	for count := planned.Count; count > 0; {
		d := q.first()
		if d == nil {
			c.markChanged(n)
			return
		}
		g := d.group
		wanted := min(count, d.ready())
		slots := d.runnable.First(wanted)
		if planned.InDoubt && d == n.streak.demand {
			slots = n.streak.allowedTasks(wanted)
		}
		if len(slots) == 0 {
			d.noteChange()
			c.recount(g)
			return
		}
		c.assign(n, d, slots, d.class.numberOf(planned.As))
		if planned.IsBooked {
			for slot := range slots.All() {
				g.setBooked(g.job.ledger.at(slot), true)
			}
		}
		count -= slots.Len()
	}
}

func (c *Core) assign(n *node, d *demand, slots ranges.Set, alternative uint32) {
	j := d.group.job
	assigned := &pb.TasksAssigned{Node: n.id, Tasks: slots.Of(j.id), Alternative: alternative}
	c.emit(&pb.Fact{Kind: &pb.Fact_TasksAssigned{TasksAssigned: assigned}})
	c.sendContext(n, j)
	assignment := d.assignment(slots)
	if alternative > 0 {
		assignment.Alternative = alternative
		assignment.Template = proto.CloneOf(d.template)
		assignment.Template.Needs = d.template.Alternatives[alternative-1]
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

func (d *demand) assignment(slots ranges.Set) *pb.Assignment {
	g, j := d.group, d.group.job
	assignment := &pb.Assignment{Job: j.id, Template: d.template}
	if g.spec.Items != nil {
		assignment.Items = &pb.Items{Columns: g.spec.Items.Columns}
	}
	for slot := range slots.All() {
		attempt := j.ledger.peek(slot).attempts + 1
		assignment.Runs = extendRuns(assignment.Runs, slot, j.layout.OwnIndex(slot), attempt, g.continuation(slot))
		if assignment.Items != nil {
			assignment.Items.Rows = append(assignment.Items.Rows, j.layout.PackedRow(slot))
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
