package agent

import (
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

// A part is this node's members of a gang. It books their room and ports, waits for the launch, and leaves when
// their processes are gone.
type part struct {
	task     runqueue.Task
	agent    *agent
	job      *jobContext
	template *pb.Template
	items    *pb.Items
	// counts and firstRanks are as in pb.PartAssignment.
	counts, firstRanks []uint32
	// share is what the members of a cluster get together. It is nil in any other gang.
	share   *pb.Resources
	recipes []*spec.Recipe
	// obstacle is why its members cannot start.
	obstacle error

	// booking is empty while the part waits for room.
	booking     runqueue.PartBooking
	ports       heldPorts
	folder      string
	interfaces  map[string]string
	switchboard switchboard
	sandbox     *sandbox
	// owesOutputs is set from the launch until they are offered to the server.
	owesOutputs bool

	pendingLaunch *pb.Launch
	// warned is set once a member has been given its --signal.
	warned bool
	// roster is nil before the launch.
	roster *gang.Roster
	here   int
	// ends is when the first of the gang's nodes does, or zero.
	ends time.Time
	mpi  *mpiPart
	// live counts processes whose end has not been taken, and owed the members that must yet succeed.
	live, owed  int
	lastSuccess int64
	// A part is stopping after a failure here, and dismissed as well once the whole gang is.
	stopping, dismissed, left bool
	cpuTime, peakKiB          int64
}

func (a *agent) addPart(assigned *pb.PartAssignment) {
	only := assigned.Task
	p := &part{
		agent: a, job: a.jobs[only.Job], template: only.Template, counts: assigned.Counts, share: assigned.Need,
		items: only.Items, firstRanks: assigned.FirstRanks,
		task: runqueue.TasksOf(only)[0],
	}
	if p.template.Gang.Mpi {
		p.hideAllocation()
	}
	p.recipes, p.obstacle = spec.Recipes(only.Template, only.Items)
	a.parts = append(a.parts, p)
	a.queue.AddPart(assigned, p)
	if a.leaving != "" {
		p.evict(0)
	}
}

func (a *agent) findPart(job, slot uint32) *part {
	for _, p := range a.parts {
		if p.job.id == job && p.task.Slot == slot {
			return p
		}
	}
	return nil
}

// booked prepares a part that has got its room, and tells the server when it is ready.
func (p *part) booked(booking runqueue.PartBooking) {
	p.booking = booking
	// A fault shows at the launch, so that it fails an attempt like any other.
	endpoint := &pb.Endpoint{Via: p.agent.route.server.String()}
	if p.obstacle == nil {
		p.obstacle = p.prepare(endpoint)
	}
	ready := func() { p.say(&pb.PartReport{Ready: endpoint}) }
	switch {
	case p.obstacle != nil:
		endpoint.Ports = make([]uint32, p.size()+1)
		ready()
	case p.job.needsSandbox(p.template):
		endpoint.Sandboxed = true
		p.stageIn(ready)
	default:
		ready()
	}
}

func (p *part) size() (members int) {
	for _, count := range p.counts {
		members += int(count)
	}
	return members
}

func (p *part) prepare(endpoint *pb.Endpoint) (err error) {
	a := p.agent
	if endpoint.Addresses, p.interfaces, err = a.route.addresses(p.setting(interfaceVariable)); err != nil {
		return err
	}
	promised := func(port uint32) bool {
		return slices.ContainsFunc(a.parts, func(other *part) bool { return slices.Contains(other.ports.numbers, port) })
	}
	if err := p.ports.hold(p.size()+1, promised); err != nil {
		return err
	}
	if p.folder, err = a.scratch.folder(); err == nil && (p.template.Gang.Mpi || p.share != nil) {
		err = p.listen()
	}
	endpoint.Ports, endpoint.Scratch = p.ports.numbers, []byte(p.folder)
	return err
}

func (p *part) say(report *pb.PartReport) {
	report.Job, report.Slot = p.job.id, p.task.Slot
	p.agent.news.parts = append(p.agent.news.parts, report)
	p.agent.news.hurry()
}

// ended takes the result of one of the part's processes.
func (p *part) ended(at *attempt) {
	result := at.result
	p.live, p.cpuTime, p.peakKiB = p.live-1, p.cpuTime+result.CpuTime, max(p.peakKiB, result.PeakMemoryKib)
	if succeeded(result) && result.Detail != "" {
		p.say(&pb.PartReport{Note: result.Detail})
	}
	switch {
	case result.Outcome == pb.Outcome_OUTCOME_CANCELLED:
	case at.relay != nil && result.Outcome != pb.Outcome_OUTCOME_OUT_OF_MEMORY && result.Outcome != pb.Outcome_OUTCOME_NOT_STARTED:
		// mpiexec decides what the end of one of its daemons means.
		p.mpi.answer(at.relay, result.ExitCode)
	case !succeeded(result) && at.caller != nil && at.caller.hasHungUp():
		// mpiexec is giving up, as after MPI_Abort, and will say why. This rank has only crashed for want of it.
	case !succeeded(result):
		result.Member = at.member
		p.fail(result)
	case at.caller != nil:
		at.caller.finish(callAnswer{})
	case !at.service:
		if p.owed, p.lastSuccess = p.owed-1, max(p.lastSuccess, result.Started+result.Duration); p.owed == 0 {
			p.say(&pb.PartReport{Succeeded: p.lastSuccess})
		}
	}
	p.leaveIfDone()
}

func (p *part) fail(failure *pb.Result) {
	p.say(&pb.PartReport{Failure: failure})
	p.stop(time.Duration(p.template.Grace))
}

func (p *part) cannotStart(member uint32, err error) {
	p.fail(&pb.Result{
		Outcome: pb.Outcome_OUTCOME_NOT_STARTED, ExitCode: startCode(err), Started: time.Now().UnixNano(), Detail: text.Valid(err.Error()), Member: member,
	})
}

func (p *part) evict(grace time.Duration) {
	p.say(&pb.PartReport{Failure: &pb.Result{Outcome: pb.Outcome_OUTCOME_EVICTED, ExitCode: -1, Detail: p.agent.leaving}})
	p.evictMembers(grace)
}

func (p *part) evictMembers(within time.Duration) {
	p.owesOutputs, p.stopping, p.dismissed = false, true, true
	p.sandbox.interrupt()
	for at := range p.agent.running {
		if at.part == p && !at.scaffold {
			at.evict(pb.Outcome_OUTCOME_CANCELLED, within)
		}
	}
	p.leaveIfDone()
}

func (p *part) dismiss(grace time.Duration) {
	if p.dismissed = true; p.roster == nil {
		p.sandbox.interrupt()
	}
	p.stop(grace)
}

func (p *part) stop(grace time.Duration) {
	p.stopping = true
	for at := range p.agent.running {
		if at.part == p && !at.scaffold {
			at.end(pb.Outcome_OUTCOME_CANCELLED, grace)
		}
	}
	p.leaveIfDone()
}

func (p *part) leaveIfDone() {
	if p.mpi != nil && p.dismissed {
		p.mpi.removeScaffold()
	}
	// The other parts of an MPI gang stand by until mpiexec has ended.
	standsBy := p.roster == nil || p.template.Gang.Mpi && p.here > 0 || p.owesOutputs
	if p.left || p.live > 0 || standsBy && !p.dismissed || p.sandbox.busy() {
		return
	}
	if p.owesOutputs {
		p.stageOut()
		return
	}
	if p.warned {
		p.reportLostProgress()
	}
	p.left = true
	p.sandbox.remove()
	p.agent.queue.RemovePart(p)
	p.agent.queue.Release(p.booking.All...)
	p.ports.letGo()
	p.switchboard.close()
	if folder := p.folder; folder != "" {
		go func() { _ = os.RemoveAll(folder) }()
	}
	p.agent.parts = slices.DeleteFunc(p.agent.parts, func(other *part) bool { return other == p })
	p.say(&pb.PartReport{Left: true, CpuTime: p.cpuTime, PeakMemoryKib: p.peakKiB})
}
