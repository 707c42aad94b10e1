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
	return nil, fmt.Errorf("there is no cluster %q: `muster clusters` lists them, "+
		"and `muster cluster start` makes one", name)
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
	view := &pb.ClusterView{
		Job:       cl.job.view(),
		Framework: cl.spec.Framework,
		Notice:    cl.notice,
		State:     cl.stateName(),
		Ready:     cl.readyAt,
		Wanted:    uint32(cl.wantedWorkers().Len()),
	}
	if head := cl.job.ledger.peek(headSlot); head.attempts > 0 && head.node != 0 {
		view.Node = c.nodes[head.node-1].name()
	}
	if cl.isOver() {
		view.Reason = c.whyOver(cl)
	}
	return view
}

func (cl *cluster) stateName() string {
	switch {
	case cl.isOver() && cl.outcome() == failed:
		return "failed"
	case cl.isOver():
		return "ended"
	case cl.isReady():
		return "ready"
	case cl.job.started != 0:
		return "starting"
	}
	return "waiting"
}

func (c *Core) whyOver(cl *cluster) string {
	head := c.task(cl.job, headSlot)
	switch {
	case cl.hasFailed():
		return cl.failure
	case head.State == succeeded && len(cl.spec.Driver) > 0:
		return "its command has succeeded"
	case head.State == succeeded:
		return "its head has exited"
	case head.State != failed:
		return "it was stopped"
	}
	// The driver is the second member.
	last := head.Attempts[len(head.Attempts)-1]
	if last.Member > 1 {
		return head.Reason
	}
	return fmt.Sprintf("its head on node %s has ended: %s", last.Node, head.Reason)
}
