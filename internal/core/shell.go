package core

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A shell lasts only as long as its client's connection, so it is no job and leaves no fact. To the scheduler and to
// pools it is a queue of one task, and then a load on its node.

// shellJob is the number of the job that the scheduler sees for any shell.
const shellJob = 0

type shell struct {
	name  string
	spec  *pb.Shell
	class *class
	queue sched.Queue
	// node is nil while it waits, and load is nil unless it has room of its own there.
	node *node
	load *load
}

// PlanShell describes the surroundings of a target of one task, or of one member of that.
func (c *Core) PlanShell(t Target, memberName string) (*pb.Shell, error) {
	if err := t.checkOneTask("shell"); err != nil {
		return nil, err
	}
	title := fmt.Sprintf("%d.%d", t.job.id, t.layout.Index(t.span.Start))
	r := c.latestRun(t.job, t.span.Start)
	j := r.job
	if j.cluster != nil && r.record.phase != phaseRunning {
		return nil, fmt.Errorf("task %s is part of a cluster, which can have a shell only while it runs", title)
	}
	planned := &pb.Shell{
		Job: j.id, Slot: r.slot, Title: title, Index: j.layout.OwnIndex(r.slot), Attempt: r.record.attempts,
		Template: r.demand.template, Environment: j.spec.Environment, Directory: j.spec.Directory, Umask: j.spec.Umask,
	}
	if items := r.demand.group.spec.Items; items != nil {
		planned.Items = &pb.Items{Columns: items.Columns, Rows: [][]byte{j.layout.PackedRow(r.slot)}}
	}
	whole := planned.Template.Gang
	if whole == nil && memberName != "" {
		return nil, fmt.Errorf("task %s is no gang, so it has no members", title)
	}
	if whole == nil {
		return planned, nil
	}
	for _, member := range r.members() {
		role := whole.Roles[member.Role]
		isDefault := memberName == "" && !role.Service
		if isDefault || memberName == role.Name || memberName == gang.Name(whole, member.Number) {
			planned.Member, planned.Role, planned.Rank = uint32(member.Number+1), uint32(member.Role), uint32(member.Rank)
			return planned, nil
		}
	}
	return nil, fmt.Errorf("task %s has no member %q: `muster show %[1]s` lists them", title, memberName)
}

// OpenShell takes what PlanShell has given, perhaps in another workspace. name must not be one that a node can guess.
func (c *Core) OpenShell(name string, opened *pb.Shell) error {
	task := opened.Template
	if task == nil || int(opened.Role) >= len(spec.Templates(task)) {
		return errors.New("the shell is for no task")
	}
	// It has no time limit, and needs no more time left than any task.
	s := &shell{name: name, spec: opened, class: newClass(&pb.Template{
		Needs:        spec.Templates(task)[opened.Role].GetNeeds(),
		Alternatives: task.Alternatives,
		Pool:         task.Pool,
		Require:      task.Require,
		Priority:     task.Priority,
	})}
	s.queue = sched.Queue{Job: &sched.Job{ID: shellJob, Headroom: 1}, Class: &s.class.Class}
	if c.shells == nil {
		c.shells = map[string]*shell{}
	}
	c.shells[name] = s
	if !c.placeBeside(s) {
		c.setShellReady(s, 1)
		c.activate(s.class)
	}
	return nil
}

func (c *Core) setShellReady(s *shell, ready int) {
	if s.queue.Ready != ready {
		s.queue.Ready, s.queue.Next.Count, s.class.ready = ready, ready, ready
		c.changedShells = append(c.changedShells, &s.queue)
	}
}

// nodeOfTask returns where the shell's task runs, or nil.
func (c *Core) nodeOfTask(opened *pb.Shell) *node {
	j, err := numbered(c.jobs, "job", opened.Job)
	if opened.Apart || err != nil || j.ledger.peek(opened.Slot).phase != phaseRunning {
		return nil
	}
	r := c.latestRun(j, opened.Slot)
	members := r.members()
	number := max(1, int(opened.Member)) - 1
	if number >= len(members) {
		return nil
	}
	return c.nodes[r.nodeOf(members[number])-1]
}

func (c *Core) placeBeside(s *shell) bool {
	n := c.nodeOfTask(s.spec)
	if n == nil || !n.isReconciled {
		return false
	}
	c.orderShell(s, n, &pb.ShellOrder{Beside: true})
	return true
}

func (c *Core) placeShell(planned sched.Assign) {
	for _, s := range c.shells {
		if &s.queue != planned.Queue {
			continue
		}
		n := c.nodeOf(planned.Node)
		s.load = &load{class: planned.As, running: 1, moved: c.now}
		n.loads = append(n.loads, s.load)
		n.shells = append(n.shells, sched.Running{Started: c.now, Need: planned.As.Need})
		c.orderShell(s, n, &pb.ShellOrder{Needs: planned.As.Need.Proto(), Alternative: s.class.numberOf(planned.As)})
	}
}

func (c *Core) orderShell(s *shell, n *node, order *pb.ShellOrder) {
	s.node = n
	c.setShellReady(s, 0)
	order.Name, order.Shell = s.name, s.spec
	c.order(n.session, &pb.Order{Kind: &pb.Order_Shell{Shell: order}})
}

var errShellLost = errors.New("the server has dropped the shell, as its workspace cannot be written")

// ReviewShell returns the node that has been told to start a shell, or else what that waits for. An error means that
// there is no point in waiting.
func (c *Core) ReviewShell(name string) (node, waitsFor string, _ error) {
	s := c.shells[name]
	switch {
	case s == nil:
		return "", "", errShellLost
	case s.node != nil || c.placeBeside(s):
		return s.node.name(), "", nil
	case c.isStopping():
		return "", "", errStopping
	case c.isOnHold():
		return "", c.holdReason, nil
	}
	if err := c.checkFit(s.class); err != nil && c.settings.Temporary {
		return "", "", err
	} else if err != nil {
		return "", err.Error(), nil
	}
	reasons := []string{"it needs " + s.class.describeNeed(), c.whatItWaitsFor(s.class, sched.Outlook{})}
	return "", strings.Join(reasons, ", and "), nil
}

// CloseShell frees a shell's room, or its place in the line.
func (c *Core) CloseShell(name string) {
	s := c.shells[name]
	if s == nil {
		return
	}
	delete(c.shells, name)
	c.setShellReady(s, 0)
	if s.load == nil {
		return
	}
	n := s.node
	n.loads = without(n.loads, s.load)
	i := slices.IndexFunc(n.shells, func(r sched.Running) bool {
		return r.Started == s.load.moved && r.Need.Equal(s.load.class.Need)
	})
	n.shells = slices.Delete(n.shells, i, i+1)
	if n.pilot != nil {
		n.pilot.idleSince = c.now
	}
	c.markChanged(n)
}

// HoldsShell reports whether a node has been told to start a shell. pilotID is as for Join.
func (c *Core) HoldsShell(pilotID, node uint32, name string) bool {
	s := c.shells[name]
	if s == nil || s.node == nil || s.node.id != node {
		return false
	}
	return pilotID == 0 || s.node.snapshot.Pilot == pilotID
}

// shellStaging is Staging for a shell, which gets its task's inputs and sends nothing back.
func (c *Core) shellStaging(pilotID uint32, request *pb.StageRequest) (_ spec.Staged, folder string, isWanted bool) {
	if request.Out || !c.HoldsShell(pilotID, request.Node, request.Shell) {
		return spec.Staged{}, "", false
	}
	s := c.shells[request.Shell].spec
	values := placeholder.Values{Index: s.Index, Job: s.Job, Attempt: s.Attempt, Row: spec.Row(s.Items, 0)}
	return spec.Staged{Template: s.Template, Items: s.Items, Values: values}, string(s.Directory), true
}

// workOf names a job of the scheduler's in a sentence.
func workOf(j *sched.Job) string {
	if j.ID == shellJob {
		return "a `muster shell`"
	}
	return fmt.Sprintf("job %d", j.ID)
}
