package provision

import (
	"math"

	"github.com/muster-hpc/muster/internal/core/sched"
)

// mostDemand bounds the tasks of one class that are counted.
const mostDemand = 1 << 24

// A want is tasks that could run now, and have no room. Gangs that span nodes are not among them.
type want struct {
	class *sched.Class
	tasks int
}

type demand []want

func (v View) demand() (wants demand) {
	nodes := make([]*sched.Node, len(v.Nodes))
	for i, n := range v.Nodes {
		nodes[i] = n.Node
	}
	ahead := sched.QueuedAhead(nodes)
	for _, class := range v.Classes {
		if tasks := class.Backlog(mostDemand) + ahead[class]; tasks > 0 && !class.Spans() {
			wants = append(wants, want{class, tasks})
		}
	}
	return wants
}

func anyClass(*sched.Class) bool { return true }

// cover takes off the demand what so many nodes would hold of some classes, and reports whether that is anything.
func (v View) cover(d demand, pool *Pool, shape *Shape, nodes int, isFor func(*sched.Class) bool) (isUseful bool) {
	const roundingSlack = 1e-6
	nodesLeft := float64(nodes)
	for i := 0; i < len(d) && nodesLeft > 0; i++ {
		w := &d[i]
		if w.tasks == 0 || !pool.canHold(shape, w.class, v.Now) || !isFor(w.class) {
			continue
		}
		perNode := float64(w.class.Capacity(shape.Offer))
		held := min(float64(w.tasks), math.Floor(nodesLeft*perNode+roundingSlack))
		w.tasks -= int(held)
		isUseful = isUseful || held > 0
		// A head shares its node with a worker.
		if !w.class.IsHead() {
			nodesLeft -= held / perNode
		}
	}
	return isUseful
}

// coverWorkers gives a node to the workers of a cluster whose head is starting.
func (d demand) coverWorkers(n *Node) (isUseful bool) {
	for i, w := range d {
		cluster := w.class.Cluster
		awaitsHead := cluster != nil && !cluster.IsHead && cluster.HeadIsPlaced && !cluster.HeadHasBegun
		if !awaitsHead || !w.class.AllowsPool(n.Pool) {
			continue
		}
		if held := min(w.tasks, w.class.Capacity(n.Offer)); held > 0 {
			d[i].tasks -= held
			return true
		}
	}
	return false
}
