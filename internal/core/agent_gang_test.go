package core

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

// fakePart is a fakeAgent's part of a gang.
type fakePart struct {
	taskKey
	gang   *pb.Gang
	counts []uint32
	// booked is nil while it waits for room.
	booked                []runqueue.Booking
	isLaunched, hasExited bool
}

func (p *fakePart) isHead() bool { return p.gang.Roles[0].Name == "head" }

func (p *fakePart) members() (workers, services uint32) {
	for role, count := range p.counts {
		if p.gang.Roles[role].Service {
			services += count
		} else {
			workers += count
		}
	}
	return workers, services
}

func (a *fakeAgent) addPart(assigned *pb.PartAssignment) {
	task := assigned.Task
	p := &fakePart{taskKey: taskKey{task.Job, task.Runs[0].Slot}, gang: task.Template.Gang, counts: assigned.Counts}
	a.parts = append(a.parts, p)
	a.queue.AddPart(assigned, p)
}

func (a *fakeAgent) partBooked(p *fakePart, booking runqueue.PartBooking) {
	p.booked = booking.All
	workers, services := p.members()
	ports := make([]uint32, int(workers+services)+len(p.counts))
	a.say(p, &pb.PartReport{Ready: &pb.Endpoint{Ports: ports}})
}

func (a *fakeAgent) say(p *fakePart, report *pb.PartReport) {
	report.Job, report.Slot = p.job, p.slot
	a.news.Parts = append(a.news.Parts, report)
	if report.Left {
		a.parts = without(a.parts, p)
		a.queue.RemovePart(p)
		a.queue.Release(p.booked...)
	}
}

func (a *fakeAgent) launch(launch *pb.Launch) {
	for _, p := range a.parts {
		if p.taskKey != (taskKey{launch.Job, launch.Slot}) || p.isLaunched {
			continue
		}
		if p.booked == nil || len(gang.NewRoster(p.gang, launch.Peers).Members) != gang.ShapeOf(p.gang).Size() {
			a.w.t.Fatalf("gang %v is launched and is not whole", p.taskKey)
		}
		p.isLaunched = true
		if launch.Here == 0 {
			a.w.starts[p.taskKey]++
		}
	}
}

func (a *fakeAgent) stopParts(isChosen func(job, slot uint32) bool, outcome pb.Outcome) {
	for _, p := range slices.Clone(a.parts) {
		if !isChosen(p.job, p.slot) {
			continue
		}
		report := &pb.PartReport{Left: true}
		if outcome == pb.Outcome_OUTCOME_EVICTED && p.isLaunched {
			report.Failure = &pb.Result{Outcome: outcome, ExitCode: -1, Started: a.w.now}
		}
		a.say(p, report)
	}
}

// finishPart ends the members of the oldest part that has any but services, and reports whether there was one.
func (a *fakeAgent) finishPart(code int32) bool {
	for _, p := range a.parts {
		workers, services := p.members()
		if !p.isLaunched || p.hasExited || workers == 0 {
			continue
		}
		p.hasExited = true
		a.write(p.taskKey, 1)
		if code == 0 {
			a.say(p, &pb.PartReport{Succeeded: a.w.now, Left: services == 0})
		} else {
			failure := &pb.Result{Outcome: pb.Outcome_OUTCOME_EXITED, ExitCode: code, Started: a.w.now, Member: 1}
			a.say(p, &pb.PartReport{Failure: failure, Left: true})
		}
		a.start()
		return true
	}
	return false
}

// notify speaks for the heads of clusters that it runs.
func (a *fakeAgent) notify(workers uint32, isReady bool) {
	for _, p := range a.parts {
		if p.isHead() && p.isLaunched {
			notice := &pb.ClusterNotice{Address: "spark://head", Up: true, Workers: workers, Ready: isReady}
			a.say(p, &pb.PartReport{Notice: notice})
		}
	}
}
