package core

import (
	"slices"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
)

func role(name string, size uint32, milliCPUs int64) *pb.Role {
	return &pb.Role{Name: name, Size: size, Template: &pb.Template{Command: [][]byte{[]byte("x")}, Needs: &pb.Resources{MilliCpus: milliCPUs}}}
}

// gangOf is one gang whose members each need so many CPUs.
func gangOf(members, nodes uint32, cpus int64, change ...func(*pb.Template)) *pb.Group {
	group := array(1, 1, change...)
	group.Template.Gang = &pb.Gang{Nodes: nodes, Roles: []*pb.Role{role("worker", members, cpus*1000)}}
	return group
}

// fakePart is a fakeAgent's part of a gang.
type fakePart struct {
	taskKey
	gang             *pb.Gang
	counts           []uint32
	need             *pb.Resources
	booked           []fakeTask
	launched, silent bool
}

func (a *fakeAgent) addPart(assigned *pb.PartAssignment) {
	a.parts = append(a.parts, &fakePart{taskKey: taskKey{assigned.Task.Job, assigned.Task.Runs[0].Slot}, gang: assigned.Task.Template.Gang, counts: assigned.Counts, need: assigned.Need})
}

func (a *fakeAgent) say(p *fakePart, report *pb.PartReport) {
	report.Job, report.Slot = p.job, p.slot
	if a.news.Parts = append(a.news.Parts, report); report.Left {
		a.parts = slices.DeleteFunc(a.parts, func(other *fakePart) bool { return other == p })
	}
}

func (a *fakeAgent) bookParts() bool {
	for _, p := range a.parts {
		if p.booked != nil {
			continue
		}
		shape, counts := gang.ShapeOf(p.gang), p.counts
		if p.need != nil {
			sized := sched.SizedPart(resource.From(p.need))
			shape, counts = sized.Shape, sized.Counts
		}
		free, gpus := a.free()
		if _, fits := shape.Take(gang.Room{Free: free, GPUs: gpus}, counts); !fits {
			return false
		}
		for _, role := range shape.HardestFirst() {
			for range counts[role] {
				p.booked = append(p.booked, fakeTask{need: shape.Needs[role], gpus: gpus.Take(shape.Needs[role].MilliGPUs)})
			}
		}
		a.say(p, &pb.PartReport{Ready: &pb.Endpoint{Ports: make([]uint32, len(p.booked)+len(p.counts))}})
	}
	return true
}

func (a *fakeAgent) launch(launch *pb.Launch) {
	for _, p := range a.parts {
		if p.taskKey != (taskKey{launch.Job, launch.Slot}) || p.launched {
			continue
		}
		if p.booked == nil || len(gang.NewRoster(p.gang, launch.Peers).Members) != gang.ShapeOf(p.gang).Size() {
			a.w.t.Fatalf("gang %v is launched and is not whole", p.taskKey)
		}
		if p.launched = true; launch.Here == 0 {
			a.w.starts[p.taskKey]++
		}
	}
}

func (a *fakeAgent) stopParts(doomed ranges.Tasks) {
	for _, p := range slices.Clone(a.parts) {
		if doomed.Contains(p.job, p.slot) {
			a.say(p, &pb.PartReport{Left: true})
		}
	}
}

// finishPart ends the members of the oldest part that has any but services, and reports whether there was one.
func (a *fakeAgent) finishPart(code int32) bool {
	for _, p := range a.parts {
		workers, services := false, false
		for role, count := range p.counts {
			workers, services = workers || count > 0 && !p.gang.Roles[role].Service, services || count > 0 && p.gang.Roles[role].Service
		}
		if !p.launched || p.silent || !workers {
			continue
		}
		p.silent = true
		a.news.Output = append(a.news.Output, &pb.Chunk{Job: p.job, Slot: p.slot, Member: 1, Stream: pb.Stream_STREAM_STDOUT, Data: []byte("x")})
		if code == 0 {
			a.say(p, &pb.PartReport{Succeeded: a.w.now, Left: !services})
		} else {
			a.say(p, &pb.PartReport{Failure: &pb.Result{Outcome: pb.Outcome_OUTCOME_EXITED, ExitCode: code, Started: a.w.now, Member: 1}, Left: true})
		}
		a.start()
		return true
	}
	return false
}
