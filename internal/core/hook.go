package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// A hook is how a job's --on-finish stands. Its start is stored before it runs, so no crash makes it run twice.
type hook struct {
	isOwed, isRunning bool
	problem           string
}

// A HookOrder has the server run a job's --on-finish, and then call HookEnded.
type HookOrder struct {
	Job  *pb.Job
	Spec *pb.JobSpec
}

func (c *Core) oweHook(j *job) {
	if len(j.spec.OnFinish) > 0 && j.replacedBy == 0 {
		j.hook.isOwed = true
		c.hooks[j] = true
	}
}

func (c *Core) dropHook(j *job) {
	j.hook.isOwed = false
	if !j.hook.isRunning {
		delete(c.hooks, j)
	}
}

// HasHooks reports whether StartHooks would return any.
func (c *Core) HasHooks() bool { return len(c.dueHooks()) > 0 }

func (c *Core) dueHooks() (jobs []*job) {
	for j := range c.hooks {
		if j.hook.isOwed && !j.hook.isRunning && c.runs(j) && !c.isOnHold() {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.id, b.id) })
	return jobs
}

// StartHooks returns those that are due. They may run once that is stored.
func (c *Core) StartHooks() (orders []HookOrder) {
	for _, j := range c.dueHooks() {
		c.emit(&pb.Fact{Kind: &pb.Fact_HookRan{HookRan: &pb.HookRan{Job: j.id}}})
		orders = append(orders, HookOrder{j.view(), j.spec})
	}
	return orders
}

// HookEnded takes "" for a success.
func (c *Core) HookEnded(id uint32, problem string) {
	if c.jobs[id-1].hook.isRunning {
		c.emit(&pb.Fact{Kind: &pb.Fact_HookRan{HookRan: &pb.HookRan{Job: id, Ended: true, Problem: problem}}})
	}
}

// HooksAreDone reports whether none is due, and none runs.
func (c *Core) HooksAreDone() bool {
	isRunning := func(j *job) bool { return j.hook.isRunning }
	return !c.HasHooks() && !slices.ContainsFunc(slices.Collect(maps.Keys(c.hooks)), isRunning)
}

// giveUpHooks is for a new server, which cannot learn how those of the one before have ended.
func (c *Core) giveUpHooks() {
	for _, j := range c.jobs {
		c.HookEnded(j.id, "the server ended while it ran")
	}
}

func (c *Core) applyHookRan(ran *pb.HookRan) error {
	j, err := numbered(c.jobs, "job", ran.Job)
	if err != nil {
		return err
	}
	j.hook = hook{isOwed: j.hook.isOwed && ran.Ended, isRunning: !ran.Ended, problem: ran.Problem}
	if !j.hook.isOwed && !j.hook.isRunning {
		delete(c.hooks, j)
	}
	return nil
}

// hookWarning returns "" if there is nothing to warn of.
func (j *job) hookWarning() string {
	if j.hook.problem == "" {
		return ""
	}
	return fmt.Sprint("its --on-finish failed: ", j.hook.problem)
}
