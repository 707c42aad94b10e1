package core

import (
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	mostTasksShown = 100
	// recentWriters is how many of the tasks that wrote last a job remembers.
	recentWriters = 256
)

// Workers lists nodes with their readings.
func (c *Core) Workers(request *pb.ListWorkersRequest) (workers []*pb.Worker) {
	add := func(n *node) *pb.Worker {
		worker := &pb.Worker{Node: n.view(), Readings: n.gauges.Last(request.Readings)}
		worker.Node.Reason, workers = c.noteOn(n), append(workers, worker)
		return worker
	}
	for _, id := range request.Nodes {
		if n, err := numbered(c.nodes, "node", id); err == nil && len(request.Nodes) == 1 {
			add(n).Tasks = c.runningOn(n)
		} else if err == nil {
			add(n)
		}
	}
	if nodes := c.liveNodes; len(request.Nodes) == 0 {
		if request.Gone {
			nodes = c.nodes
		}
		for _, n := range nodes {
			add(n)
		}
	}
	return workers
}

func (c *Core) runningOn(n *node) (tasks []*pb.Task) {
	keys := slices.SortedFunc(maps.Keys(n.parts), taskKey.compare)
	keys = append(keys, n.heldInOrder(func(task taskKey, g *group) bool { return g.job.stateOf(task.slot) == running })...)
	for _, key := range keys[:min(len(keys), mostTasksShown)] {
		tasks = append(tasks, c.task(c.jobs[key.job-1], key.slot))
	}
	return tasks
}

// Clients lists those that have unfinished jobs.
func (c *Core) Clients() (clients []*pb.Client) {
	type identity struct {
		host, script string
		pid          int32
	}
	known := map[identity]*pb.Client{}
	for _, j := range c.jobs {
		if j.tasks.unfinished() == 0 {
			continue
		}
		id := identity{j.spec.Origin.GetHost(), j.spec.Origin.GetScript(), j.spec.Origin.GetPid()}
		client := known[id]
		if client == nil {
			client = &pb.Client{Origin: j.spec.Origin, Since: j.submitted, Tasks: &pb.TaskCounts{}}
			known[id], clients = client, append(clients, client)
		}
		if j.groups[0].spec.Template.Channel.GetActor() && j.tasks[running] > 0 {
			client.Actors = append(client.Actors, j.spec.Name)
		}
		sum := client.Tasks
		client.Jobs, sum.Waiting, sum.Running = append(client.Jobs, j.id), sum.Waiting+j.tasks[waiting], sum.Running+j.tasks[running]
		sum.Succeeded, sum.Failed, sum.Cancelled = sum.Succeeded+j.tasks[succeeded], sum.Failed+j.tasks[failed], sum.Cancelled+j.tasks[cancelled]
	}
	return clients
}

// writers is a ring of the slots that have written last.
type writers struct {
	slots []uint32
	count int
}

func (w *writers) add(slot uint32) {
	if w.count > 0 && w.slots[(w.count-1)%recentWriters] == slot {
		return
	}
	if len(w.slots) < recentWriters {
		w.slots = append(w.slots, 0)
	}
	w.slots[w.count%recentWriters] = slot
	w.count++
}

// LastOutput returns the last block of each attempt that has written lately, and whether others have written before.
func (t Target) LastOutput() (positions []int64, more bool) {
	slots := t.job.writers.slots
	if more = t.job.writers.count > recentWriters; t.span.Len() == 1 {
		slots, more = []uint32{t.span.Start}, false
	}
	for _, slot := range slices.Compact(slices.Sorted(slices.Values(slots))) {
		position := t.job.ledger.peek(slot).output
		if earlier := t.job.ledger.earlier[slot]; len(earlier) > 0 && t.job.stateOf(slot) == waiting {
			position = earlier[len(earlier)-1].output
		}
		if position != 0 && t.Includes(t.job.id, slot) {
			positions = append(positions, position)
		}
	}
	return positions, more
}
