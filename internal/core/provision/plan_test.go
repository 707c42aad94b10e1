package provision

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const now = int64(1000 * time.Hour)

func ago(d time.Duration) int64 { return now - int64(d) }

func cpus(n int64) resource.Amount { return resource.Amount{MilliCPUs: 1000 * n} }

// A scene is a view that is being set up. It starts with the pool p, of up to two pilots of one node with four CPUs.
type scene struct {
	View
	pool *Pool
}

func newScene() *scene {
	s := &scene{View: View{Now: now}}
	s.pool = s.addPool("p")
	return s
}

func (s *scene) addPool(name string) *Pool {
	spec := &pb.PoolSpec{Name: name, Nodes: 1, MaxPilots: 2, Idle: int64(5 * time.Minute), TimeLimit: int64(time.Hour)}
	s.Pools = append(s.Pools, &Pool{Spec: spec, Shape: ExpectedShape(cpus(4).Proto(), time.Hour)})
	return s.Pools[len(s.Pools)-1]
}

func (s *scene) wait(count int, size int64) *sched.Class {
	class := &sched.Class{Need: cpus(size)}
	s.Classes = append(s.Classes, class)
	// A scheduler with no nodes leaves them waiting.
	queue := &sched.Queue{Job: &sched.Job{Headroom: resource.Unlimited}, Class: class, Ready: count}
	new(sched.Scheduler).Plan(sched.View{Queues: []*sched.Queue{queue}})
	return class
}

// richFirst gives p more, and adds the plain pool q, to which the scene's pilots then belong.
func (s *scene) richFirst(more resource.Amount) {
	rich := s.pool
	s.pool = s.addPool("q")
	s.pool.Shape.Offer.MemoryMiB = 4000
	rich.Shape.Offer = s.pool.Shape.Offer.Plus(1, more)
}

var (
	aGPU       = resource.Amount{MilliGPUs: 1000}
	aLicence   = resource.Amount{Named: map[string]int64{"licence": 1}}
	muchMemory = resource.Amount{MemoryMiB: 60_000}
)

func (s *scene) waitAsGang(members uint32) {
	s.wait(1, 1).Gang = &gang.Shape{Needs: []resource.Amount{cpus(1)}, Sizes: []uint32{members}}
}

func (s *scene) queued(idle time.Duration) *Pilot {
	p := &Pilot{ID: uint32(len(s.Pilots) + 1), Pool: s.pool, Shape: s.pool.Shape, Spec: s.pool.Spec, Awaited: 1}
	p.IdleSince = ago(idle)
	s.Pilots = append(s.Pilots, p)
	return p
}

func (s *scene) running(idle time.Duration) *Node {
	p := s.queued(idle)
	n := &Node{Node: &sched.Node{Offer: cpus(4), Pool: "p"}, Pilot: p, IsReady: true, IsOpen: true}
	p.Nodes, p.Joined, p.Awaited, p.Started = []*Node{n}, 1, 0, ago(idle)
	s.Nodes = append(s.Nodes, n)
	return n
}

func describe(actions Actions) string {
	causes := map[Cause]string{
		ServerStops: "stop", TurnedOff: "off", FaultyNode: "faulty", NoAgentJoined: "no agent", Deserted: "deserted",
		PoolRemoved: "removed", Outgrown: "outgrown", Idle: "idle",
	}
	var lines []string
	for _, p := range actions.Keep {
		lines = append(lines, fmt.Sprint("keep ", p.ID))
	}
	for _, end := range actions.End {
		verb := "end"
		if end.Failed {
			verb = "fail"
		}
		lines = append(lines, fmt.Sprintf("%s %d: %s", verb, end.Pilot.ID, causes[end.Cause]))
	}
	for _, submit := range actions.Submit {
		lines = append(lines, strings.TrimSpace("submit "+submit.Pool.Spec.Name+" "+strings.Join(submit.Avoid, " ")))
	}
	return strings.Join(lines, "; ")
}

func TestPlan(t *testing.T) {
	const long = time.Hour
	for name, row := range map[string]struct {
		setUp func(s *scene)
		want  string
	}{
		"no work, no pilot":             {func(*scene) {}, ""},
		"one pilot at a time":           {func(s *scene) { s.wait(100, 1) }, "submit p"},
		"none for a task too large":     {func(s *scene) { s.wait(1, 8) }, ""},
		"none for a task too long":      {func(s *scene) { s.wait(1, 1).MinTime = 2 * long }, ""},
		"none for another pool's task":  {func(s *scene) { s.wait(1, 1).Pool = "q" }, ""},
		"none while paused":             {func(s *scene) { s.wait(1, 1); s.pool.Spec.Paused = true }, ""},
		"none just after a failure":     {func(s *scene) { s.wait(1, 1); s.pool.RetryAt = now + 1 }, ""},
		"none beyond the limit":         {func(s *scene) { s.wait(99, 1); s.queued(0); s.queued(0) }, "keep 1; keep 2"},
		"the least is kept up":          {func(s *scene) { s.pool.Spec.MinPilots = 1 }, "submit p"},
		"a queued pilot covers its own": {func(s *scene) { s.wait(4, 1); s.queued(long) }, "keep 1"},
		"but no more":                   {func(s *scene) { s.wait(5, 1); s.queued(long) }, "keep 1; submit p"},
		"two pools share the demand":    {func(s *scene) { s.wait(4, 1); s.addPool("q") }, "submit p"},

		"no GPUs for CPU tasks":  {func(s *scene) { s.richFirst(aGPU); s.wait(99, 1) }, "submit q"},
		"nor for a gang of them": {func(s *scene) { s.richFirst(aGPU); s.waitAsGang(8) }, "submit q"},
		"nor a licence":          {func(s *scene) { s.richFirst(aLicence); s.wait(99, 1) }, "submit q"},
		"nor large memory":       {func(s *scene) { s.richFirst(muchMemory); s.wait(99, 1) }, "submit q"},
		"but for those that use it": {func(s *scene) {
			s.richFirst(muchMemory)
			s.wait(4, 1).Need.MemoryMiB = 4000
		}, "submit p"},
		"nor while the fitting pool's are queued": {func(s *scene) {
			s.richFirst(aGPU)
			s.wait(99, 1)
			s.queued(0)
			s.queued(0)
		}, "keep 1; keep 2"},
		"unless that is paused": {func(s *scene) {
			s.richFirst(aGPU)
			s.wait(1, 1)
			s.queued(0)
			s.pool.Spec.Paused = true
		}, "keep 1; submit p"},
		"or has all that it may": {func(s *scene) {
			s.richFirst(aGPU)
			s.wait(99, 1)
			s.running(0)
			s.running(0)
		}, "submit p"},
		"a task's first choice is bought first": {func(s *scene) {
			s.richFirst(aGPU)
			class := s.wait(99, 1)
			class.Need.MilliGPUs, class.Or = 1000, &sched.Class{Need: cpus(4), Main: class}
		}, "submit p"},

		"an idle pilot goes": {func(s *scene) { s.running(long); s.running(time.Minute) }, "end 1: idle"},
		"down to the least": {func(s *scene) {
			s.running(long)
			s.running(long)
			s.pool.Spec.MinPilots = 1
		}, "end 1: idle"},
		"a working one stays":  {func(s *scene) { s.running(long).IsWorking = true }, ""},
		"with its pool":        {func(s *scene) { s.running(0); s.pool.IsRemoved = true }, "end 1: removed"},
		"with its server":      {func(s *scene) { s.queued(0); s.IsStopping = true }, "end 1: stop"},
		"turned off":           {func(s *scene) { s.queued(0).IsOff = true }, "end 1: off"},
		"no agent has joined":  {func(s *scene) { s.queued(0).Started = ago(long) }, "fail 1: no agent"},
		"its nodes are faulty": {func(s *scene) { s.running(0).IsFaulty = true }, "fail 1: faulty"},
		"too little time left": {func(s *scene) {
			s.wait(1, 1).MinTime = long / 2
			n := s.running(time.Minute)
			n.Ends, n.Pilot.HasServed = now+int64(time.Minute), true
		}, "end 1: outgrown"},

		"a gang keeps its first pilot": {func(s *scene) { s.waitAsGang(8); s.running(long) }, "keep 1; submit p"},
		"none for a gang too large":    {func(s *scene) { s.waitAsGang(9) }, ""},
		"only a host that is required": {func(s *scene) {
			s.pool.Spec.Hosts = []string{"a", "me@b.example"}
			s.wait(1, 1).Requirement = sched.NewRequirement(`name == "b"`)
		}, "submit p a"},
		"a drained host keeps its pilot": {func(s *scene) {
			s.pool.Spec.Hosts = []string{"a"}
			s.wait(1, 1)
			n := s.running(long)
			n.IsDrained, n.Pilot.BatchID = true, "a"
		}, ""},
	} {
		s := newScene()
		row.setUp(s)
		// The second plan shows that the first has changed nothing.
		for range 2 {
			if got := describe(Plan(s.View)); got != row.want {
				t.Errorf("%s: got %q, want %q", name, got, row.want)
			}
		}
	}
}

func TestAShapeTrustsSeveralPilotsOverItsRequest(t *testing.T) {
	shape := ExpectedShape(&pb.Resources{MilliCpus: -1}, time.Hour)
	class := &sched.Class{MinTime: 30 * time.Minute}
	for pilots := 1; pilots <= trustedPilots; pilots++ {
		shape.Learn(&pb.Offer{Resources: cpus(2).Proto()}, time.Minute, true)
		if shape.HasTimeFor(class) != (pilots < trustedPilots) || shape.Known().MilliCPUs != 2000 {
			t.Errorf("after %d pilots: %+v", pilots, shape)
		}
	}
}
