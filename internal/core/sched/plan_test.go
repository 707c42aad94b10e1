package sched

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const now = int64(1000 * time.Hour)

func cpus(n int64) resource.Amount { return resource.Amount{MilliCPUs: 1000 * n} }

// tasks are so many of one job.
type tasks struct {
	job   Job
	count int
}

func (t *tasks) Job() Job      { return t.job }
func (t *tasks) Ready(int) int { return t.count }

func of(job uint32, count int) *tasks {
	return &tasks{Job{ID: job, Headroom: resource.Unlimited, QueueHeadroom: resource.Unlimited}, count}
}

func with[T any](value *T, change func(*T)) *T {
	change(value)
	return value
}

func class(size int64, waiting ...Waiting) *Class { return &Class{Need: cpus(size), Waiting: waiting} }

func gangs(members uint32, waiting ...Waiting) *Class {
	shape := &gang.Shape{Needs: []resource.Amount{cpus(1)}, Sizes: []uint32{members}}
	return &Class{Need: cpus(1), Gang: shape, Waiting: waiting}
}

// node has so many CPUs. Its running tasks began an hour ago.
func node(size int64, loads ...Load) *Node {
	n := &Node{Offer: cpus(size), Loads: loads}
	n.Running = func(yield func(int64, resource.Amount) bool) {
		for _, l := range n.Loads {
			if !yield(now-int64(time.Hour), resource.Amount{}.Plus(l.Running, l.Class.Need)) {
				return
			}
		}
	}
	n.Ad = func() classad.Ad { return attribute.Fixed(&pb.Node{Offer: &pb.Offer{Name: fmt.Sprint("n", n.ID)}}) }
	return n
}

func quick(n *Node) { n.Pace = Pace{Mean: 100 * time.Millisecond, Samples: 100, Updated: now} }

func viewOf(classes []*Class, nodes []*Node) View {
	for i, n := range nodes {
		n.ID = uint32(i + 1)
		n.Host = fmt.Sprint("host", n.ID)
		for _, l := range n.Loads {
			l.Class.Queued += l.Queued
		}
	}
	return View{
		Now: now, RoundTrip: 40 * time.Millisecond, Classes: classes, Nodes: nodes, NodeCount: len(nodes),
		Queuing: func(*Class) iter.Seq[*Node] { return slices.Values(nodes) },
	}
}

func describePlaces(places []Place) (s string) {
	for _, place := range places {
		s += fmt.Sprintf(" n%d:%d", place.Node.ID, place.Counts[0])
		if place.Need != nil {
			s += fmt.Sprintf("(%d)", place.Need.MilliCpus)
		}
	}
	return s
}

func describe(actions []Action) string {
	var lines []string
	for _, action := range actions {
		switch a := action.(type) {
		case Assign:
			lines = append(lines, fmt.Sprintf("%d of job %d to n%d", a.Count, a.Tasks.Job().ID, a.Node.ID))
		case AssignGang:
			lines = append(lines, fmt.Sprintf("job %d to%s", a.Tasks.Job().ID, describePlaces(a.Places)))
		case Recall:
			lines = append(lines, fmt.Sprintf("recall %d from n%d", a.Count, a.Node.ID))
		case Reserve:
			lines = append(lines, "reserve"+describePlaces(a.Reservation.Places))
		}
	}
	return strings.Join(lines, "; ")
}

type row struct {
	classes []*Class
	nodes   []*Node
	want    string
}

func checkRows(t *testing.T, rows map[string]row) {
	for name, r := range rows {
		view := viewOf(r.classes, r.nodes)
		// The second plan shows that the first has changed nothing.
		for range 2 {
			if got := describe(Plan(view)); got != r.want {
				t.Errorf("%s:\n got %s\nwant %s", name, got, r.want)
			}
		}
	}
}

func TestSingleTasks(t *testing.T) {
	other := class(1)
	limited := with(of(1, 9), func(t *tasks) { t.job.Headroom = 3 })
	failing := of(1, 5)
	inDoubt := func(n *Node) { n.Doubt = &Doubt{About: failing, Allowed: 1} }
	checkRows(t, map[string]row{
		"nodes are packed in order": {
			[]*Class{class(1, of(1, 5))}, []*Node{node(4), node(4)},
			"4 of job 1 to n1; 1 of job 1 to n2",
		},
		"the older job goes first": {
			[]*Class{class(2, of(2, 9)), class(1, of(1, 2), of(3, 0))}, []*Node{node(4)},
			"2 of job 1 to n1; 1 of job 2 to n1",
		},
		"a smaller task uses what an older one cannot": {
			[]*Class{class(4, of(1, 1)), class(1, of(2, 9))}, []*Node{node(4, Load{Class: other, Running: 1})},
			"3 of job 2 to n1",
		},
		"a higher priority holds the room that it waits for": {
			[]*Class{with(class(4, of(2, 1)), func(c *Class) { c.Priority = 1 }), class(1, of(1, 9))},
			[]*Node{node(4, Load{Class: other, Running: 1}), node(2)},
			"2 of job 1 to n2",
		},
		"a job's classes share its limit": {
			[]*Class{class(1, with(of(1, 2), func(t *tasks) { t.job.Headroom = 3 })), class(2, limited)}, []*Node{node(64)},
			"2 of job 1 to n1; 1 of job 1 to n1",
		},
		"a pool": {
			[]*Class{with(class(1, of(1, 1)), func(c *Class) { c.Pool = "p" })},
			[]*Node{node(1), with(node(1), func(n *Node) { n.Pool = "p" })},
			"1 of job 1 to n2",
		},
		"time left": {
			[]*Class{with(class(1, of(1, 1)), func(c *Class) { c.MinTime = time.Hour })},
			[]*Node{with(node(1), func(n *Node) { n.Ends = now + int64(time.Minute) }), node(1)},
			"1 of job 1 to n2",
		},
		"a requirement": {
			[]*Class{with(class(1, of(1, 2)), func(c *Class) { c.Requirement = NewRequirement(`name == "n2"`) })},
			[]*Node{node(1), node(1)},
			"1 of job 1 to n2",
		},
		"a fraction of a GPU comes from one device": {
			[]*Class{with(class(1, of(1, 1)), func(c *Class) { c.Need.MilliGPUs = 600 })},
			[]*Node{with(node(4), func(n *Node) { n.Offer.MilliGPUs, n.FreeGPUs = 2000, resource.GPUs{500, 500} })},
			"",
		},
		"a node in doubt gets few while another can try": {
			[]*Class{class(1, failing)}, []*Node{with(node(4), inDoubt), node(2)},
			"1 of job 1 to n1; 2 of job 1 to n2",
		},
		"alone, it gets all": {
			[]*Class{class(1, failing)}, []*Node{with(node(4), inDoubt)},
			"4 of job 1 to n1",
		},
	})
}

func TestQueuesOnNodes(t *testing.T) {
	short, once, last, lately := class(1, of(1, 99)), class(1, of(1, 99)), class(1), class(1)
	once.AtMostOnce = true
	lately.RecalledAt = now - int64(time.Millisecond)
	checkRows(t, map[string]row{
		"short tasks are queued for four round trips": {
			[]*Class{short}, []*Node{with(node(2, Load{Class: short, Running: 2}), quick)},
			"4 of job 1 to n1",
		},
		"tasks of unknown length are not": {
			[]*Class{short}, []*Node{node(2, Load{Class: short, Running: 2})},
			"",
		},
		"nor those that must not run twice": {
			[]*Class{once}, []*Node{with(node(2, Load{Class: once, Running: 2}), quick)},
			"",
		},
		"queued tasks are recalled for an idle node": {
			[]*Class{last}, []*Node{node(1, Load{Class: last, Running: 1, Queued: 10}), node(2)},
			"recall 5 from n1",
		},
		"but not again at once": {
			[]*Class{lately}, []*Node{node(1, Load{Class: lately, Running: 1, Queued: 10}), node(2)},
			"",
		},
	})
}

func TestGangs(t *testing.T) {
	other, queued := class(1), class(1)
	ofPilot := func(pilot uint32) *Node { return with(node(2), func(n *Node) { n.Pilot = pilot }) }
	checkRows(t, map[string]row{
		"a gang takes all its room at once": {
			[]*Class{gangs(3, of(1, 1))}, []*Node{node(2), node(2)},
			"job 1 to n1:2 n2:1",
		},
		"it prefers one pilot": {
			[]*Class{gangs(4, of(1, 1))}, []*Node{ofPilot(1), ofPilot(2), ofPilot(2)},
			"job 1 to n2:2 n3:2",
		},
		"it holds room against an older array": {
			[]*Class{class(1, of(1, 9)), gangs(4, of(2, 1))}, []*Node{node(4, Load{Class: other, Running: 1})},
			"reserve n1:4",
		},
		"and empties that node's queue": {
			[]*Class{queued, gangs(2, of(2, 1))}, []*Node{node(2, Load{Class: queued, Running: 2, Queued: 3})},
			"reserve n1:2; recall 3 from n1",
		},
		"one that can never fit holds none": {
			[]*Class{gangs(5, of(1, 1)), class(1, of(2, 9))}, []*Node{node(4)},
			"4 of job 2 to n1",
		},
		"only one of a priority holds room": {
			[]*Class{gangs(4, of(1, 1)), gangs(3, of(2, 1))}, []*Node{node(4, Load{Class: other, Running: 2})},
			"reserve n1:4",
		},
	})
}

func TestClusters(t *testing.T) {
	spec := &pb.Cluster{PerNode: 1, Head: &pb.Resources{MilliCpus: 1000}}
	ofCluster := func(count int, cluster Cluster) []*Class {
		cluster.Job, cluster.Spec = 1, spec
		return []*Class{with(gangs(1, of(1, count)), func(c *Class) { c.Cluster = &cluster })}
	}
	withHead := func(n *Node) { n.Parts = []Part{{Need: cpus(1), IsBooked: true, Cluster: 1, IsHead: true}} }
	checkRows(t, map[string]row{
		"the head goes where it lasts longest": {
			ofCluster(1, Cluster{IsHead: true}),
			[]*Node{with(node(8), func(n *Node) { n.Ends = now + int64(time.Hour) }), node(8)},
			"job 1 to n2:1(1000)",
		},
		"workers wait for it": {
			ofCluster(2, Cluster{}), []*Node{node(8)},
			"",
		},
		"and then take what it leaves, but no node that has failed them": {
			ofCluster(3, Cluster{HeadHasBegun: true, Avoid: map[uint32]bool{3: true}}),
			[]*Node{with(node(8), withHead), node(8), node(8)},
			"job 1 to n2:1(8000); job 1 to n1:1(7000)",
		},
	})
}
