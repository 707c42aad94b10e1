package sched

import (
	"cmp"
	"fmt"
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

func of(job uint32, count int) *Queue {
	return &Queue{Job: &Job{ID: job, Headroom: resource.Unlimited, QueueHeadroom: resource.Unlimited}, Ready: count}
}

// having gives the queue's job so many CPUs already, in tasks of its class.
func having(count int64) func(*Queue) {
	return func(q *Queue) { q.Job.Booked, q.OnNodes = cpus(count), 1 }
}

func taking(d time.Duration) func(*Queue) {
	return func(q *Queue) { q.Next = Next{Count: q.Ready, Typical: d, Longest: d} }
}

func with[T any](value *T, change func(*T)) *T {
	change(value)
	return value
}

// waiting is a class and its queues.
type waiting struct {
	*Class
	queues []*Queue
}

func class(size int64, queues ...*Queue) waiting { return waiting{&Class{Need: cpus(size)}, queues} }

func (w waiting) but(changes ...func(*Class)) waiting {
	for _, change := range changes {
		change(w.Class)
	}
	return w
}

func priority(p int32) func(*Class)      { return func(c *Class) { c.Priority = p } }
func limit(d time.Duration) func(*Class) { return func(c *Class) { c.Limit = d } }
func gpus(milli int64) func(*Class)      { return func(c *Class) { c.Need.MilliGPUs = milli } }
func memory(mib int64) func(*Class)      { return func(c *Class) { c.Need.MemoryMiB = mib } }
func orCPUs(count int64) func(*Class) {
	return func(c *Class) { c.Or = &Class{Need: cpus(count), Main: c} }
}
func running(count int, w waiting) Load { return Load{Class: w.Class, Running: count} }

func gangs(members uint32, queues ...*Queue) waiting {
	shape := &gang.Shape{Needs: []resource.Amount{cpus(1)}, Sizes: []uint32{members}}
	return class(1, queues...).but(func(c *Class) { c.Gang = shape })
}

// node has so many CPUs. Its running tasks began an hour ago.
func node(size int64, loads ...Load) *Node {
	n := &Node{Offer: cpus(size), Loads: loads, Refresh: func() bool { return true }}
	n.Running = func(yield func(Running) bool) {
		for _, l := range n.Loads {
			for range l.Running {
				if !yield(Running{Started: now - int64(time.Hour), Need: l.Class.Need, Limit: l.Class.Limit}) {
					return
				}
			}
		}
	}
	n.Ad = func() classad.Ad { return attribute.Fixed(&pb.Node{Offer: &pb.Offer{Name: fmt.Sprint("n", n.ID)}}) }
	return n
}

// withGPUs takes the thousandths that are free on each.
func withGPUs(free ...int64) func(*Node) {
	return func(n *Node) { n.Offer.MilliGPUs, n.FreeGPUs = 1000*int64(len(free)), free }
}

func withMemory(mib int64) func(*Node) { return func(n *Node) { n.Offer.MemoryMiB = mib } }

func quick(n *Node) { n.Pace = Pace{Mean: 100 * time.Millisecond, Samples: 100, Updated: now} }

func viewOf(classes []waiting, nodes []*Node) View {
	view := View{
		Now: now, RoundTrip: 40 * time.Millisecond, Nodes: nodes, AllNodes: slices.Values(nodes), NodeCount: len(nodes),
	}
	for i, n := range nodes {
		n.ID = uint32(i + 1)
		n.Host = fmt.Sprint("host", n.ID)
		view.Total = view.Total.Plus(1, n.Offer)
	}
	for _, w := range classes {
		for _, q := range w.queues {
			q.Class = w.Class
			view.Queues = append(view.Queues, q)
		}
	}
	slices.SortStableFunc(view.Queues, func(a, b *Queue) int { return cmp.Compare(a.Job.ID, b.Job.ID) })
	return view
}

func describePlaces(places []Place) (s string) {
	for _, place := range places {
		s += fmt.Sprint(" n", place.Node.ID)
		if place.Counts != nil {
			s += fmt.Sprint(":", place.Counts[0])
		}
		if place.Need != nil {
			s += fmt.Sprintf("(%d)", place.Need.MilliCpus)
		}
	}
	return s
}

func describe(s *Scheduler, actions []Action) string {
	var lines []string
	for _, action := range actions {
		switch a := action.(type) {
		case Assign:
			line := fmt.Sprintf("%d of job %d to n%d", a.Count, a.Queue.Job.ID, a.Node.ID)
			if a.As.Or != nil || a.As.Main != nil {
				line += " as " + a.As.Need.String()
			}
			lines = append(lines, line)
		case AssignGang:
			lines = append(lines, fmt.Sprintf("job %d to%s", a.Queue.Job.ID, describePlaces(a.Places)))
		case Recall:
			lines = append(lines, fmt.Sprintf("recall %d from n%d", a.Count, a.Node.ID))
		}
	}
	for _, c := range s.holders {
		for _, h := range c.holds {
			lines = append(lines, fmt.Sprintf("job %d holds%s", c.First().Job.ID, describePlaces(h.Places)))
		}
	}
	return strings.Join(lines, "; ")
}

type row struct {
	classes []waiting
	nodes   []*Node
	want    string
}

func checkRows(t *testing.T, rows map[string]row) {
	for name, r := range rows {
		var s Scheduler
		if got := describe(&s, s.Plan(viewOf(r.classes, r.nodes))); got != r.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, r.want)
		}
	}
}

func TestWhichNodesSuit(t *testing.T) {
	failing, failingAlone := of(1, 5), of(1, 5)
	inDoubt := func(q *Queue) func(*Node) { return func(n *Node) { n.Doubt = &Doubt{About: q, Allowed: 1} } }
	checkRows(t, map[string]row{
		"a pool": {
			[]waiting{class(1, of(1, 1)).but(func(c *Class) { c.Pool = "p" })},
			[]*Node{node(1), with(node(1), func(n *Node) { n.Pool = "p" })},
			"1 of job 1 to n2",
		},
		"time left": {
			[]waiting{class(1, of(1, 1)).but(func(c *Class) { c.MinTime = time.Hour })},
			[]*Node{with(node(1), func(n *Node) { n.Ends = now + int64(time.Minute) }), node(1)},
			"1 of job 1 to n2",
		},
		"a requirement": {
			[]waiting{class(1, of(1, 2)).but(func(c *Class) { c.Requirement = NewRequirement(`name == "n2"`) })},
			[]*Node{node(1), node(1)},
			"1 of job 1 to n2",
		},
		"a fraction of a GPU comes from one device": {
			[]waiting{class(1, of(1, 1)).but(gpus(600))}, []*Node{with(node(4), withGPUs(500, 500))},
			"job 1 holds n1",
		},
		"a node in doubt gets few while another can try": {
			[]waiting{class(1, failing)}, []*Node{with(node(2), inDoubt(failing)), node(2)},
			"1 of job 1 to n1; 2 of job 1 to n2",
		},
		"alone, it gets all": {
			[]waiting{class(1, failingAlone)}, []*Node{with(node(4), inDoubt(failingAlone))},
			"4 of job 1 to n1",
		},
	})
}

// ofOneJob makes the queues share the first one's job.
func ofOneJob(classes ...waiting) []waiting {
	for _, w := range classes {
		w.queues[0].Job = classes[0].queues[0].Job
	}
	return classes
}

func TestOrder(t *testing.T) {
	limited := with(of(1, 2), func(q *Queue) { q.Job.Headroom = 3 })
	longPath := with(of(1, 1), func(q *Queue) { q.Next.Path = time.Hour })
	checkRows(t, map[string]row{
		"a higher priority goes first": {
			[]waiting{class(1, of(1, 9)), class(1, of(2, 9)).but(priority(1))}, []*Node{node(4)},
			"4 of job 2 to n1",
		},
		"jobs share equally": {
			[]waiting{class(1, of(1, 9), of(2, 9))}, []*Node{node(4)},
			"2 of job 1 to n1; 2 of job 2 to n1",
		},
		"the job that has less catches up": {
			[]waiting{class(1, with(of(1, 9), having(4)), of(2, 9))}, []*Node{node(8, running(4, class(1)))},
			"4 of job 2 to n1",
		},
		"a share is that of the resource of which a job has most": {
			[]waiting{class(1, of(1, 9)).but(memory(250)), class(1, of(2, 9))}, []*Node{with(node(6), withMemory(500))},
			"1 of job 1 to n1; 3 of job 2 to n1; 1 of job 1 to n1; 1 of job 2 to n1",
		},
		"a job's larger tasks go first, and its classes share its limit": {
			ofOneJob(class(1, limited), class(2, of(1, 2))), []*Node{node(4), node(4)},
			"2 of job 1 to n1; 1 of job 1 to n2",
		},
		"but not before a longer path": {
			ofOneJob(class(2, of(1, 1)), class(1, longPath)), []*Node{node(2), node(3)},
			"1 of job 1 to n1; 1 of job 1 to n2",
		},
	})
}

func TestWaste(t *testing.T) {
	licensed := func(n *Node) { n.Offer.Named = map[string]int64{"licence": 1} }
	busy := func() *Node { return node(4, running(4, class(1))) }
	checkRows(t, map[string]row{
		"the fullest node is filled first": {
			[]waiting{class(1, of(1, 3))}, []*Node{node(4), node(4, running(2, class(1)))},
			"2 of job 1 to n2; 1 of job 1 to n1",
		},
		"large memory, named resources and GPUs are used last": {
			[]waiting{class(1, of(1, 4))},
			[]*Node{with(node(1), withGPUs(1000)), with(node(1), licensed), with(node(1), withMemory(1<<20)), node(1)},
			"1 of job 1 to n4; 1 of job 1 to n3; 1 of job 1 to n2; 1 of job 1 to n1",
		},
		"a gang keeps off them too": {
			[]waiting{gangs(4, of(1, 1))}, []*Node{with(node(4), withGPUs(1000)), node(2), node(2)},
			"job 1 to n2:2 n3:2",
		},
		"a task that needs a free GPU goes first on its node": {
			[]waiting{class(1, of(1, 9)), class(3, with(of(2, 9), having(4))).but(gpus(1000))},
			[]*Node{with(node(4), withGPUs(1000)), busy()},
			"1 of job 2 to n1; 1 of job 1 to n1",
		},
		"and so does one that needs large memory": {
			[]waiting{class(1, of(1, 9)), class(1, with(of(2, 9), having(4))).but(memory(4000))},
			[]*Node{with(node(2), withMemory(9000)), with(busy(), withMemory(1000))},
			"2 of job 2 to n1",
		},
		"but a job that has no other node gets its turn": {
			[]waiting{class(1, of(1, 1)), class(1, with(of(2, 9), having(4))).but(gpus(1000))},
			[]*Node{with(node(2), withGPUs(1000, 1000))},
			"1 of job 1 to n1; 1 of job 2 to n1",
		},
		"an alternative is for when the first choice fits nowhere": {
			[]waiting{class(1, of(1, 2)).but(gpus(1000), orCPUs(4))}, []*Node{node(8), with(node(2), withGPUs(1000))},
			"1 of job 1 to n2 as 1 CPU, 1 GPU; 1 of job 1 to n1 as 4 CPUs",
		},
	})
}

func TestHeldRoom(t *testing.T) {
	one := func() Load { return running(1, class(1)) }
	// endingIn has so long left of its --time.
	endingIn := func(left time.Duration, size int64) Load { return running(1, class(size).but(limit(time.Hour+left))) }
	onGPU := class(2, with(of(1, 9), having(2))).but(gpus(1000), priority(1))
	checkRows(t, map[string]row{
		"the first in line holds room": {
			[]waiting{class(4, of(1, 1)), class(1, of(2, 9))}, []*Node{node(4, one()), node(2)},
			"2 of job 2 to n2; job 1 holds n1",
		},
		"on the node where it will be free soonest": {
			[]waiting{class(4, of(1, 1)), class(1, of(2, 9))},
			[]*Node{node(4, endingIn(time.Hour, 1)), node(4, endingIn(time.Minute, 3))},
			"3 of job 2 to n1; job 1 holds n2",
		},
		"the second does not": {
			[]waiting{class(4, of(1, 1)), class(4, of(2, 1)), class(1, of(3, 9))}, []*Node{node(4, one()), node(4, one())},
			"3 of job 3 to n2; job 1 holds n1",
		},
		"except against a lower priority": {
			[]waiting{class(4, of(1, 1)), class(4, of(2, 1)), class(1, of(3, 1)), class(1, of(4, 9)).but(priority(-1))},
			[]*Node{node(4, one()), node(4, one())},
			"1 of job 3 to n2; job 1 holds n1; job 2 holds n2",
		},
		"a job holds no more than its share": {
			[]waiting{class(4, of(1, 9)), class(1, with(of(2, 99), having(4)))},
			[]*Node{node(4, one()), node(4, one()), node(4, one()), node(4, one())},
			"3 of job 2 to n3; 3 of job 2 to n4; job 1 holds n1; job 1 holds n2",
		},
		"CPUs that will come with a GPU are not kept free": {
			[]waiting{class(2, of(1, 1)).but(gpus(1000)), class(1, of(2, 9))},
			[]*Node{with(node(4, running(1, class(2).but(gpus(1000)))), withGPUs(0))},
			"2 of job 2 to n1; job 1 holds n1",
		},
		"one that waits for a GPU does not keep another from holding CPUs": {
			[]waiting{onGPU, class(4, of(2, 1)), class(1, of(3, 9))}, []*Node{with(node(4, running(1, onGPU)), withGPUs(0))},
			"job 2 holds n1",
		},
		"it is lent to tasks whose --time ends first": {
			[]waiting{class(4, of(1, 1)), class(1, of(2, 9)).but(limit(time.Hour)), class(1, of(3, 2)).but(limit(time.Minute))},
			[]*Node{node(4, endingIn(time.Minute, 1))},
			"2 of job 3 to n1; job 1 holds n1",
		},
		"and to those whose like have been short, unless they have a --time": {
			[]waiting{
				class(4, of(1, 1)),
				class(1, with(of(2, 9), taking(time.Second))).but(limit(time.Hour)),
				class(1, of(3, 9), with(of(4, 1), taking(time.Second))),
			},
			[]*Node{node(4, endingIn(time.Minute, 1))},
			"1 of job 4 to n1; job 1 holds n1",
		},
		"it is lent as the best alternative that fits anywhere": {
			[]waiting{class(8, of(1, 1)), class(1, of(2, 1)).but(gpus(1000), orCPUs(2), limit(time.Minute))},
			[]*Node{node(8, endingIn(time.Hour, 5)), with(node(8, endingIn(time.Hour, 5)), withGPUs(1000))},
			"1 of job 2 to n2 as 1 CPU, 1 GPU; job 1 holds n1",
		},
		"what the holder will not need is open to all": {
			[]waiting{class(6, of(1, 1)), class(1, of(2, 9))}, []*Node{node(8, endingIn(time.Minute, 4), one())},
			"1 of job 2 to n1; job 1 holds n1",
		},
		"a gang lends a free node until its last is free": {
			[]waiting{gangs(4, of(1, 1)), class(1, of(2, 9)).but(limit(time.Minute))},
			[]*Node{node(2), node(2, endingIn(time.Hour, 2))},
			"2 of job 2 to n1; job 1 holds n1:2 n2:2",
		},
	})
}

func TestQueuesOnNodes(t *testing.T) {
	full := func(w waiting) []*Node { return []*Node{with(node(2, running(2, w)), quick)} }
	short := func() waiting { return class(1, with(of(1, 99), taking(time.Millisecond))) }
	first, unknown, last := short(), class(1, of(1, 99)), class(1)
	once := short().but(func(c *Class) { c.AtMostOnce = true })
	slow := short()
	checkRows(t, map[string]row{
		"short tasks are queued for four round trips":      {[]waiting{first}, full(first), "4 of job 1 to n1"},
		"tasks of unknown length, one behind each at most": {[]waiting{unknown}, full(unknown), "2 of job 1 to n1"},
		"none that must not run twice":                     {[]waiting{once}, full(once), ""},
		"none on a node whose tasks are not known to be short": {
			[]waiting{slow}, []*Node{node(2, running(2, slow))},
			"",
		},
		"queued tasks are recalled for an idle node": {
			nil, []*Node{node(1, Load{Class: last.Class, Running: 1, Queued: 10}), node(2)},
			"recall 5 from n1",
		},
		"and for others, once they have turned out to be long": {
			[]waiting{class(1, of(2, 1))},
			[]*Node{with(node(1, Load{Class: last.Class, Running: 1, Queued: 10, Moved: now - int64(time.Minute)}), quick)},
			"recall 10 from n1; job 2 holds n1",
		},
	})
}

func TestARecallIsNotRepeatedBeforeItsAnswer(t *testing.T) {
	var s Scheduler
	nodes := []*Node{node(1, Load{Class: class(1).Class, Running: 1, Queued: 10}), node(2)}
	view := viewOf(nil, nodes)
	var got []string
	for _, changed := range [][]*Node{nodes, nodes[1:], nodes[:1]} {
		view.Nodes = changed
		got = append(got, describe(&s, s.Plan(view)))
	}
	if want := []string{"recall 5 from n1", "", "recall 5 from n1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGangs(t *testing.T) {
	queued := class(1)
	ofPilot := func(pilot uint32) *Node { return with(node(2), func(n *Node) { n.Pilot = pilot }) }
	checkRows(t, map[string]row{
		"a gang takes all its room at once": {
			[]waiting{gangs(3, of(1, 1))}, []*Node{node(2), node(2)},
			"job 1 to n1:2 n2:1",
		},
		"it prefers one pilot": {
			[]waiting{gangs(4, of(1, 1))}, []*Node{ofPilot(1), ofPilot(2), ofPilot(2)},
			"job 1 to n2:2 n3:2",
		},
		"it holds room against an older array": {
			[]waiting{class(1, with(of(1, 9), having(1))), gangs(4, of(2, 1))}, []*Node{node(4, running(1, class(1)))},
			"job 2 holds n1:4",
		},
		"and empties that node's queue": {
			[]waiting{gangs(2, of(2, 1))}, []*Node{node(2, Load{Class: queued.Class, Running: 2, Queued: 3})},
			"recall 3 from n1; job 2 holds n1:2",
		},
		"one that can never fit holds none": {
			[]waiting{gangs(5, of(1, 1)), class(1, of(2, 9))}, []*Node{node(4)},
			"4 of job 2 to n1",
		},
		"only the first in line holds room": {
			[]waiting{gangs(4, of(1, 1)), gangs(3, of(2, 1))}, []*Node{node(4, running(2, class(1)))},
			"job 1 holds n1:4",
		},
	})
}

func TestClusters(t *testing.T) {
	spec := &pb.Cluster{PerNode: 1, Head: &pb.Resources{MilliCpus: 1000}}
	ofCluster := func(count int, cluster Cluster) []waiting {
		cluster.Job, cluster.Spec = 1, spec
		return []waiting{gangs(1, of(1, count)).but(func(c *Class) { c.Cluster = &cluster })}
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
		"a worker holds a node that is busy": {
			ofCluster(1, Cluster{HeadHasBegun: true}), []*Node{node(2, running(2, class(1)))},
			"job 1 holds n1",
		},
	})
}
