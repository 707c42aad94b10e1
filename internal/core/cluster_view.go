package core

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// findCluster reads a name, which means the newest cluster that has it, or a job's number.
func (c *Core) findCluster(name string) (*cluster, error) {
	var names []string
	for _, cl := range slices.Backward(c.clusters) {
		if cl.job.spec.Name == name || fmt.Sprint(cl.job.id) == name {
			return cl, nil
		}
		names = append(names, cl.job.spec.Name)
	}
	if hint := text.Suggest(name, names); hint != "" {
		return nil, fmt.Errorf("there is no cluster %q%s", name, hint)
	}
	return nil, fmt.Errorf("there is no cluster %q: `muster clusters` lists them, and `muster cluster start` makes one", name)
}

// Clusters lists all, ended ones too.
func (c *Core) Clusters() []*pb.ClusterView {
	views := make([]*pb.ClusterView, len(c.clusters))
	for i, cl := range c.clusters {
		views[i] = c.clusterView(cl)
	}
	return views
}

// Cluster describes one, with its secret.
func (c *Core) Cluster(name string) (*pb.ClusterView, error) {
	cl, err := c.findCluster(name)
	if err != nil {
		return nil, err
	}
	view := c.clusterView(cl)
	view.Secret = cl.spec.Secret
	return view, nil
}

func (c *Core) clusterView(cl *cluster) *pb.ClusterView {
	view := &pb.ClusterView{Job: cl.job.view(), Framework: cl.spec.Framework, Notice: cl.notice, State: "waiting", Ready: cl.readyAt}
	view.Wanted = uint32(cl.wanted().Len())
	if head := cl.job.ledger.peek(0); head.attempts > 0 {
		view.Node = c.nodes[head.node-1].info.GetName()
	}
	switch {
	case cl.over() && cl.outcome() == failed:
		view.State, view.Reason = "failed", cl.reason(c)
	case cl.over():
		view.State, view.Reason = "ended", cl.reason(c)
	case cl.notice.GetReady():
		view.State = "ready"
	case cl.job.started != 0:
		view.State = "starting"
	}
	return view
}

// outcome is that of the head, however its workers have ended.
func (cl *cluster) outcome() pb.TaskState {
	if cl.failure != "" {
		return failed
	}
	return cl.head().tasks.state()
}

func (cl *cluster) reason(c *Core) string {
	head := c.task(cl.job, 0)
	switch {
	case cl.failure != "":
		return cl.failure
	case head.State == succeeded && len(cl.spec.Driver) > 0:
		return "its command has succeeded"
	case head.State == succeeded:
		return "its head has exited"
	case head.State != failed:
		return "it was stopped"
	}
	if last := head.Attempts[len(head.Attempts)-1]; last.Member <= 1 {
		return fmt.Sprintf("its head on node %s has ended: %s", last.Node, head.Reason)
	}
	return head.Reason
}
