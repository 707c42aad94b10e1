package agent

import (
	"crypto/rand"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// A part is this node's members of a gang. It goes through these steps:
//
//  1. It waits in the run queue for room (addPart).
//  2. It reserves ports, stages its inputs in, and tells the server that it is ready (booked).
//  3. When all parts are ready, the server launches them, and the members start (handleLaunch).
//  4. It tells the server how they have ended (processEnded). When the outcome is clear, the server dismisses it.
//  5. It stages its outputs out, frees its room, and leaves (leaveIfDone).
type part struct {
	agent    *agent
	job      *jobContext
	task     runqueue.Task
	template *pb.Template
	items    *pb.Items
	recipes  []*spec.CommandTemplate
	// counts and firstRanks are as in pb.PartAssignment.
	counts, firstRanks []uint32
	isCluster          bool
	// startErr is why its members cannot start.
	startErr error

	// booking is empty while the part waits for room.
	booking runqueue.PartBooking
	ports   reservedPorts
	// folder is the part's own, in the agent's scratch folder.
	folder string
	// interfaces names the one that has each of the node's addresses.
	interfaces map[string]string
	calls      callServer
	sandbox    *sandbox
	// owesOutputs is set from the launch until they are offered to the server.
	owesOutputs bool

	// delayedLaunch is an order that mayStart has held up.
	delayedLaunch *pb.Launch
	// roster is nil before the launch. here is this part's place among its peers.
	roster *gang.Roster
	here   int
	// endsAt is when the first of the gang's nodes ends, or zero.
	endsAt time.Time
	mpi    *mpiPart
	// warned is set once a member has been given its --signal.
	warned bool

	// processes counts those that have been started, and have not been through processEnded.
	processes int
	// mustSucceed counts those that have yet to succeed. lastSuccess is when the latest did.
	mustSucceed int
	lastSuccess int64
	// A part is stopping after a failure here, and dismissed as well once the whole gang is.
	stopping, dismissed, left bool
	cpuTime, peakKiB          int64
	gpuUse                    *pb.GpuUse
}

func (a *agent) addPart(assigned *pb.PartAssignment) {
	whole := assigned.Task
	p := &part{
		agent:      a,
		job:        a.jobs[whole.Job],
		task:       runqueue.TasksOf(whole)[0],
		template:   whole.Template,
		items:      whole.Items,
		counts:     assigned.Counts,
		firstRanks: assigned.FirstRanks,
		isCluster:  assigned.Need != nil,
	}
	if p.template.Gang.Mpi {
		p.hideAllocation()
	}
	p.recipes, p.startErr = spec.CommandTemplates(whole.Template, whole.Items)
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

// booked prepares a part that has got its room, and tells the server when it is ready. It does so even if the members
// cannot start. That shows at the launch, so that it fails an attempt like any other failure.
func (p *part) booked(booking runqueue.PartBooking) {
	p.booking = booking
	endpoint := &pb.Endpoint{Via: p.agent.route.server.String()}
	if p.startErr == nil {
		p.startErr = p.prepare(endpoint)
	}
	ready := func() { p.report(&pb.PartReport{Ready: endpoint}) }
	switch {
	case p.startErr != nil:
		endpoint.Ports = make([]uint32, p.portCount())
		ready()
	case p.job.needsSandbox(p.template):
		endpoint.Sandboxed = true
		p.stageIn(ready)
	default:
		ready()
	}
}

// portCount is one for each member, and a spare.
func (p *part) portCount() int {
	ports := 1
	for _, members := range p.counts {
		ports += int(members)
	}
	return ports
}

// prepare gives the part its ports and its folder, and fills in the endpoint.
func (p *part) prepare(endpoint *pb.Endpoint) (err error) {
	a := p.agent
	endpoint.Addresses, p.interfaces, err = a.route.addresses(p.setting(interfaceVariable))
	if err != nil {
		return err
	}
	if err := p.ports.reserve(p.portCount(), a.hasPromisedPort); err != nil {
		return err
	}
	endpoint.Ports = p.ports.numbers
	if spec.IsScript(p.template) {
		endpoint.Key = []byte(rand.Text())
	}
	p.folder, err = a.scratch.newFolder()
	if err == nil && (p.template.Gang.Mpi || p.isCluster) {
		err = p.listenSomewhere()
	}
	endpoint.Scratch = []byte(p.folder)
	return err
}

// listenSomewhere moves the part's folder if $TMPDIR is on a file system that holds no sockets.
func (p *part) listenSomewhere() error {
	refusal := p.listen()
	if refusal == nil {
		return nil
	}
	local, err := os.MkdirTemp("/tmp", "muster-")
	if err != nil {
		return refusal
	}
	_ = os.Remove(p.folder)
	p.folder = local
	return p.listen()
}

func (a *agent) hasPromisedPort(port uint32) bool {
	return slices.ContainsFunc(a.parts, func(p *part) bool { return slices.Contains(p.ports.numbers, port) })
}

// setting reads a variable that is meant for the agent from the task's environment, or else from the agent's own.
func (p *part) setting(name string) string {
	if value, set := taskenv.Parse(text.Strings(p.template.Env))[name]; set {
		return value
	}
	if value, set := p.job.env.Lookup(name); set {
		return value
	}
	return os.Getenv(name)
}

func (p *part) report(report *pb.PartReport) {
	report.Job = p.job.id
	report.Slot = p.task.Slot
	pending := &p.agent.pending
	pending.parts = append(pending.parts, report)
	pending.sendNow()
}

// processEnded takes the result of one of the part's processes.
func (p *part) processEnded(at *attempt) {
	result := at.result
	p.processes--
	p.cpuTime += result.CpuTime
	p.peakKiB = max(p.peakKiB, result.PeakMemoryKib)
	failed := !succeeded(result)
	if !failed && result.Detail != "" {
		p.report(&pb.PartReport{Note: result.Detail})
	}
	failedByAgent := result.Outcome == pb.Outcome_OUTCOME_OUT_OF_MEMORY || result.Outcome == pb.Outcome_OUTCOME_NOT_STARTED
	isRank := at.caller != nil
	switch {
	case result.Outcome == pb.Outcome_OUTCOME_CANCELLED:
		// The part has stopped it, for a reason that the server knows.
	case at.relay != nil && !failedByAgent:
		// mpiexec decides what the end of one of its daemons means.
		p.mpi.answer(at.relay, result.ExitCode)
	case failed:
		if isRank && at.caller.hasHungUp() {
			// mpiexec is giving up, as after MPI_Abort, and will say why. This rank has only crashed for want of it.
			break
		}
		result.Member = at.member
		p.fail(result)
	case isRank:
		at.caller.finish(callAnswer{})
	case !at.service:
		p.mustSucceed--
		p.lastSuccess = max(p.lastSuccess, result.Started+result.Duration)
		if p.mustSucceed == 0 {
			p.report(&pb.PartReport{Succeeded: p.lastSuccess})
		}
	}
	p.leaveIfDone()
}

func (p *part) fail(failure *pb.Result) {
	p.report(&pb.PartReport{Failure: failure})
	p.stop(time.Duration(p.template.Grace))
}

// failToStart blames no one member.
func (p *part) failToStart(err error) {
	p.fail(&pb.Result{
		Outcome:  pb.Outcome_OUTCOME_NOT_STARTED,
		ExitCode: startCode(err),
		Started:  time.Now().UnixNano(),
		Detail:   text.Valid(err.Error()),
	})
}

// evict is for a part whose own node is ending.
func (p *part) evict(within time.Duration) {
	failure := &pb.Result{Outcome: pb.Outcome_OUTCOME_EVICTED, ExitCode: -1, Detail: p.agent.leaving}
	p.report(&pb.PartReport{Failure: failure})
	p.evictMembers(within)
}

func (p *part) evictMembers(within time.Duration) {
	p.owesOutputs = false
	p.stopping = true
	p.dismissed = true
	p.sandbox.interrupt()
	for at := range p.agent.running {
		if at.part == p && !at.mpiHelper {
			at.evict(pb.Outcome_OUTCOME_CANCELLED, within)
		}
	}
	p.leaveIfDone()
}

// dismiss stops a part whose gang is over.
func (p *part) dismiss(grace time.Duration) {
	p.dismissed = true
	if !p.launched() {
		p.sandbox.interrupt()
	}
	p.stop(grace)
}

func (p *part) stop(grace time.Duration) {
	p.stopping = true
	for at := range p.agent.running {
		if at.part == p && !at.mpiHelper {
			at.end(pb.Outcome_OUTCOME_CANCELLED, grace)
		}
	}
	p.leaveIfDone()
}

func (p *part) launched() bool { return p.roster != nil }

// awaitsDismissal is true of a part that stays even when it has no process.
func (p *part) awaitsDismissal() bool {
	if p.dismissed {
		return false
	}
	// The other parts of an MPI gang stand by until mpiexec has ended.
	servesMpiexec := p.template.Gang.Mpi && p.here > 0
	return !p.launched() || servesMpiexec || p.owesOutputs
}

func (p *part) leaveIfDone() {
	if p.mpi != nil && p.dismissed {
		p.mpi.endHelpers()
	}
	stays := p.processes > 0 || p.awaitsDismissal() || p.sandbox.busy()
	if p.left || stays {
		return
	}
	if p.owesOutputs {
		p.stageOut()
		return
	}
	if p.warned {
		p.reportLostProgress()
	}
	p.leave()
}

func (p *part) leave() {
	a := p.agent
	p.left = true
	p.sandbox.remove()
	a.queue.RemovePart(p)
	a.queue.Release(p.booking.All...)
	p.ports.release()
	p.calls.close()
	if folder := p.folder; folder != "" {
		go func() { _ = os.RemoveAll(folder) }()
	}
	a.parts = slices.DeleteFunc(a.parts, func(other *part) bool { return other == p })
	p.report(&pb.PartReport{Left: true, CpuTime: p.cpuTime, PeakMemoryKib: p.peakKiB, GpuUse: p.gpuUse})
}
