package runqueue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A node writes down what its queue decides. It knows a task as "JOB.SLOT", and a part by the name that a step gives.
type node struct {
	queue    *Queue[struct{}, string]
	topology *Topology
	bookings map[string][]Booking
	events   []string
	// failing is a task that cannot be started, which makes the node give back the rest of its job.
	failing string
	// The tasks whose templates have these names may not start, or are too late.
	blocked, late string
}

// newNode has four CPUs, two GPUs, 1000 MiB and one licence.
func newNode() *node {
	n := &node{bookings: map[string][]Booking{}}
	offer := resource.Amount{MilliCPUs: 4000, MilliGPUs: 2000, MemoryMiB: 1000, Named: map[string]int64{"licence": 1}}
	n.topology = &Topology{Domains: []Domain{{Cores: [][]int{{10}, {11}, {12}, {13}}}}}
	n.queue = New(offer, func() *Topology { return n.topology }, Hooks[struct{}, string]{
		Start:      n.start,
		PartBooked: n.partBooked,
		Returned:   func(job, slot uint32) { n.record("return %d.%d", job, slot) },
		MayStart:   func(t *pb.Template) bool { return string(t.Command[0]) != n.blocked },
		TooLate:    func(t *pb.Template) bool { return string(t.Command[0]) == n.late },
	})
	return n
}

func (n *node) record(format string, values ...any) {
	n.events = append(n.events, fmt.Sprintf(format, values...))
}

func devices(b Booking) (text string) {
	if len(b.GPUs) > 0 {
		text += fmt.Sprint(" gpus", b.GPUs)
	}
	if len(b.CPUs) > 0 {
		text += fmt.Sprint(" cpus", b.CPUs)
	}
	return text
}

func (n *node) start(from *Assignment[struct{}], task Task, booking Booking) {
	name := fmt.Sprintf("%d.%d", from.Job, task.Slot)
	if name == n.failing {
		n.record("fail %s", name)
		n.queue.Release(booking)
		n.queue.Recall(func(job, _ uint32) bool { return job == from.Job })
		return
	}
	n.bookings[name] = []Booking{booking}
	n.record("%s%s", name, devices(booking))
}

func (n *node) partBooked(name string, booking PartBooking) {
	n.bookings[name] = booking.All
	event := name
	for role, members := range booking.Members {
		for _, member := range members {
			event += fmt.Sprintf(" (role %d%s)", role, devices(member))
		}
	}
	n.record("%s", event)
}

// needs makes a template that asks for so many CPUs.
func needs(cpus float64, changes ...func(*pb.Template)) *pb.Template {
	t := &pb.Template{Command: [][]byte{[]byte("x")}, Needs: &pb.Resources{MilliCpus: int64(cpus * 1000)}}
	for _, change := range changes {
		change(t)
	}
	return t
}

func gpus(count float64) func(*pb.Template) {
	return func(t *pb.Template) { t.Needs.MilliGpus = int64(count * 1000) }
}

func priority(p int32) func(*pb.Template) { return func(t *pb.Template) { t.Priority = p } }
func memory(mib int64) func(*pb.Template) { return func(t *pb.Template) { t.Needs.MemoryMib = mib } }
func named(name string) func(*pb.Template) {
	return func(t *pb.Template) { t.Command[0] = []byte(name) }
}
func licence(t *pb.Template) { t.Needs.Named = map[string]int64{"licence": 1} }
func pin(t *pb.Template)     { t.Pin = true }

func assignment(job, firstSlot, count uint32, template *pb.Template) *pb.Assignment {
	return &pb.Assignment{Job: job, Template: template, Runs: []*pb.TaskRun{{Slot: firstSlot, Count: count, Attempt: 1}}}
}

type step func(*node)

func add(job, firstSlot, count uint32, template *pb.Template) step {
	return func(n *node) { n.queue.Add(assignment(job, firstSlot, count, template), struct{}{}) }
}

// partOf has one member for each role's template.
func partOf(roles ...*pb.Template) *pb.PartAssignment {
	part := &pb.PartAssignment{Task: assignment(9, 0, 1, &pb.Template{Gang: &pb.Gang{}})}
	whole := part.Task.Template.Gang
	for _, template := range roles {
		whole.Roles = append(whole.Roles, &pb.Role{Size: 1, Template: template})
		part.Counts = append(part.Counts, 1)
	}
	return part
}

func addPart(name string, roles ...*pb.Template) step {
	return func(n *node) { n.queue.AddPart(partOf(roles...), name) }
}

// addCluster adds a part whose two members share so many CPUs and a GPU.
func addCluster(name string, cpus int64) step {
	part := partOf(needs(1), needs(1))
	part.Need = &pb.Resources{MilliCpus: cpus * 1000, MilliGpus: 1000}
	return func(n *node) { n.queue.AddPart(part, name) }
}

func removePart(name string) step { return func(n *node) { n.queue.RemovePart(name) } }
func end(name string) step        { return func(n *node) { n.queue.Release(n.bookings[name]...) } }

func recall(job, slot uint32) step {
	return func(n *node) { n.queue.Recall(func(j, s uint32) bool { return j == job && s == slot }) }
}

// run ends its events with a semicolon, so that a test shows which call has started what.
func run(n *node) {
	n.queue.StartWhatFits()
	n.record(";")
}

func TestQueue(t *testing.T) {
	for name, test := range map[string]struct {
		steps []step
		// left is what is still queued at the end.
		want, left string
	}{
		"a task starts when another ends": {
			steps: []step{add(1, 0, 4, needs(2)), run, run, end("1.0"), run},
			want:  "1.0 1.1 ; ; 1.2 ;", left: "1.3",
		},
		"higher priority goes first, then what came first": {
			steps: []step{
				add(3, 5, 1, needs(1)), add(3, 0, 1, needs(1)), add(2, 0, 1, needs(1)),
				add(4, 0, 1, needs(1, priority(1))), add(1, 0, 1, needs(1, priority(-1))), run,
			},
			want: "4.0 3.5 3.0 2.0 ;", left: "1.0",
		},
		"a job's smaller tasks move behind its larger ones, and other jobs keep their places": {
			steps: []step{add(1, 0, 1, needs(1)), add(2, 0, 1, needs(1)), add(1, 1, 1, needs(2)), run},
			want:  "2.0 1.1 1.0 ;",
		},
		"a small task passes one that does not fit": {
			steps: []step{add(1, 0, 2, needs(3)), add(2, 0, 2, needs(1)), run},
			want:  "1.0 2.0 ;", left: "1.1 2.1",
		},
		"memory and named resources count": {
			steps: []step{add(1, 0, 2, needs(1, memory(600))), add(2, 0, 2, needs(1, licence)), run, end("2.0"), run},
			want:  "1.0 2.0 ; 2.1 ;", left: "1.1",
		},
		"fractions share a GPU and leave the other whole": {
			steps: []step{add(1, 0, 2, needs(1, gpus(0.5))), add(2, 0, 1, needs(1, gpus(1))), run},
			want:  "1.0 gpus[0] 1.1 gpus[0] 2.0 gpus[1] ;",
		},
		"a fraction is not pieced together from two GPUs": {
			steps: []step{add(1, 0, 3, needs(1, gpus(0.6))), run, end("1.1"), run},
			want:  "1.0 gpus[0] 1.1 gpus[1] ; 1.2 gpus[1] ;",
		},
		"pinned tasks get the least used CPUs": {
			steps: []step{add(1, 0, 3, needs(2, pin)), run, end("1.1"), run},
			want:  "1.0 cpus[10 11] 1.1 cpus[12 13] ; 1.2 cpus[12 13] ;",
		},
		"pinned tasks and parts wait for the topology, and others pass": {
			steps: []step{
				func(n *node) { n.topology = nil }, add(1, 0, 1, needs(1, pin)), add(2, 0, 1, needs(1)), run,
				addPart("g", needs(1), needs(1, pin)), run,
				func(n *node) { n.topology = &Topology{Domains: []Domain{{Cores: [][]int{{5}, {6}}}}} }, run,
			},
			want: "2.0 ; ; g (role 0) (role 1 cpus[5]) 1.0 cpus[6] ;",
		},
		"a part's pinned members are each next to their GPU": {
			steps: []step{
				func(n *node) {
					n.topology.Domains = []Domain{
						{Cores: [][]int{{10}, {12}}, GPUs: []int{1}}, {Cores: [][]int{{11}, {13}}, GPUs: []int{0}},
					}
				},
				addPart("g", needs(1, gpus(1), pin), needs(1, gpus(1), pin)), run,
			},
			want: "g (role 0 gpus[1] cpus[10]) (role 1 gpus[0] cpus[11]) ;",
		},
		"only a queued task is recalled": {
			steps: []step{add(1, 0, 3, needs(4)), run, recall(1, 0), recall(1, 1), end("1.0"), run},
			want:  "1.0 ; return 1.1 1.2 ;",
		},
		"a recall can empty the queue": {
			steps: []step{add(1, 0, 1, needs(1)), recall(1, 0)},
			want:  "return 1.0",
		},
		"a failed start recalls its job, and skips no other": {
			steps: []step{
				func(n *node) { n.failing = "1.1" },
				add(1, 0, 1, needs(1)), add(1, 1, 2, needs(1)), add(1, 3, 1, needs(1)), add(2, 0, 4, needs(1)), run,
			},
			want: "1.0 fail 1.1 return 1.2 return 1.3 2.0 2.1 2.2 ;", left: "2.3",
		},
		"a task that may not start stays, and others pass": {
			steps: []step{
				func(n *node) { n.blocked = "a" }, add(1, 0, 1, needs(1, named("a"))), add(2, 0, 1, needs(1)), run,
				func(n *node) { n.blocked = "" }, run,
			},
			want: "2.0 ; 1.0 ;",
		},
		"tasks that are too late go back when their turn comes": {
			steps: []step{
				func(n *node) { n.late = "a" }, add(1, 0, 1, needs(4)), add(2, 0, 2, needs(1, named("a"))), run,
				end("1.0"), run,
			},
			want: "1.0 ; return 2.0 return 2.1 ;",
		},
		"a part goes before tasks of any priority": {
			steps: []step{add(1, 0, 2, needs(1, priority(9))), addPart("g", needs(3)), run},
			want:  "g (role 0) 1.0 ;", left: "1.1",
		},
		"a part that waits holds up tasks and later parts": {
			steps: []step{
				add(1, 0, 1, needs(2)), run,
				addPart("g", needs(3)), addPart("h", needs(1)), add(2, 0, 1, needs(1)), run,
				end("1.0"), run, end("g"), run,
			},
			want: "1.0 ; ; g (role 0) h (role 0) ; 2.0 ;",
		},
		"a part that does not fit books nothing": {
			steps: []step{
				addPart("g", needs(3, gpus(2)), needs(2)), run,
				removePart("g"), add(1, 0, 1, needs(4, gpus(2))), run,
			},
			want: "; 1.0 gpus[0 1] ;",
		},
		"a part's hardest member chooses first": {
			steps: []step{addPart("g", needs(1, gpus(0.5), pin), needs(1, gpus(1))), run},
			want:  "g (role 0 gpus[1] cpus[10]) (role 1 gpus[0]) ;",
		},
		"a cluster's members share one booking": {
			steps: []step{addCluster("c", 3), add(1, 0, 6, needs(1)), run, end("c"), run},
			want:  "c (role 0 gpus[0]) (role 1 gpus[0]) 1.0 ; 1.1 1.2 1.3 ;", left: "1.4 1.5",
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode()
			for _, step := range test.steps {
				step(n)
			}
			if got := strings.Join(n.events, " "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
			var left []string
			for job, slot := range n.queue.Tasks() {
				left = append(left, fmt.Sprintf("%d.%d", job, slot))
			}
			if got := strings.Join(left, " "); got != test.left {
				t.Errorf("%q is left, want %q", got, test.left)
			}
			if got := n.queue.HasTasks(); got != (test.left != "") {
				t.Errorf("HasTasks is %v", got)
			}
		})
	}
}

func TestFreeGPUsFollowsTheBookings(t *testing.T) {
	n := newNode()
	for _, step := range []step{add(1, 0, 2, needs(1, gpus(0.75))), run, end("1.0")} {
		step(n)
	}
	if difference := cmp.Diff(resource.GPUs{1000, 250}, n.queue.FreeGPUs()); difference != "" {
		t.Error(difference)
	}
}

func TestTasksOf(t *testing.T) {
	const inPlace = pb.Continuation_CONTINUATION_IN_PLACE
	cells := [][]byte{[]byte("a"), []byte("b"), []byte("c")}
	got := TasksOf(&pb.Assignment{
		Items: &pb.Items{Rows: [][]byte{spec.PackRow("a", nil), spec.PackRow("b", nil), spec.PackRow("c", nil)}},
		Runs: []*pb.TaskRun{
			{Slot: 4, Count: 2, Index: 10, Step: 5, Attempt: 1},
			{Slot: 9, Count: 1, Index: 35, Attempt: 2, Continuation: inPlace},
		},
	})
	want := []Task{
		{Slot: 4, Attempt: 1, Index: 10, Row: cells[0:1]},
		{Slot: 5, Attempt: 1, Index: 15, Row: cells[1:2]},
		{Slot: 9, Attempt: 2, Index: 35, Row: cells[2:3], Continuation: inPlace},
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestStartingATaskAllocatesNothing(t *testing.T) {
	var held Booking
	started := 0
	queue := New(resource.Amount{MilliCPUs: 1000}, nil, Hooks[struct{}, int]{
		Start: func(_ *Assignment[struct{}], _ Task, booking Booking) {
			held = booking
			started++
		},
	})
	queue.Add(assignment(1, 0, 100, needs(1)), struct{}{})
	allocations := testing.AllocsPerRun(99, func() {
		queue.StartWhatFits()
		queue.Release(held)
	})
	if allocations != 0 || started != 100 {
		t.Errorf("%d tasks started, with %v allocations each", started, allocations)
	}
}
