package agent

import (
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// reportBytes is how much output makes a report due at once.
	reportBytes = 512 << 10
	// A chunk of output that is shorter than smallChunk takes in the next from the same stream.
	smallChunk = 4 << 10
)

// pendingReport is what has happened since the last report.
type pendingReport struct {
	// due is zero when there is nothing to report.
	due      time.Time
	returned ranges.Tasks
	started  []*attempt
	output   []*pb.Chunk
	// bytes holds the data of all chunks. It is reused from one report to the next.
	bytes   []byte
	results []*pb.Result
	parts   []*pb.PartReport
	relays  []*pb.Relay
	// vacated is set if an attempt whose result is held back has freed its room.
	vacated bool
	// inventoryFor is the session that awaits an inventory.
	inventoryFor uint64
}

// sendSoon leaves a moment for more to join the report.
func (r *pendingReport) sendSoon() {
	if r.due.IsZero() {
		r.due = time.Now().Add(wire.ReportDelay)
	}
}

func (r *pendingReport) sendNow() { r.due = time.Now() }

func (r *pendingReport) addStarted(at *attempt) {
	r.started = append(r.started, at)
	r.sendSoon()
}

func (r *pendingReport) addResult(result *pb.Result) {
	r.results = append(r.results, result)
	r.sendSoon()
}

func (r *pendingReport) addReturned(job, slot uint32) {
	if r.returned == nil {
		r.returned = ranges.Tasks{}
	}
	r.returned.Add(job, ranges.One(slot))
	r.sendNow()
}

func (r *pendingReport) addOutput(from *attempt, stream pb.Stream, data []byte) {
	start := len(r.bytes)
	r.bytes = append(r.bytes, data...)
	if len(r.bytes) >= reportBytes {
		r.sendNow()
	} else {
		r.sendSoon()
	}
	if len(r.output) > 0 {
		last := r.output[len(r.output)-1]
		sameProcess := last.Job == from.job.id && last.Slot == from.task.Slot && last.Member == from.member
		sameStream := sameProcess && last.Stream == stream
		if sameStream && len(last.Data) < smallChunk {
			last.Data = r.bytes[start-len(last.Data):]
			return
		}
	}
	chunk := &pb.Chunk{Job: from.job.id, Slot: from.task.Slot, Member: from.member, Stream: stream, Data: r.bytes[start:]}
	r.output = append(r.output, chunk)
}

// reportIfDue hands the pending report to the outbox when it is due, and at once if a CPU is waiting for the server's
// answer.
func (a *agent) reportIfDue(now time.Time) error {
	pending := &a.pending
	freedRoom := len(pending.results) > 0 || pending.vacated
	needsWork := freedRoom && !a.queue.HasTasks()
	isLast := a.leaving != "" && a.holdsNothing() && a.leftAt.IsZero()
	isDue := !pending.due.IsZero() && !now.Before(pending.due)
	mustSend := needsWork || isLast || isDue
	if !mustSend {
		return nil
	}

	// The server does not make an urgent report wait to share a sync with others.
	othersWait := len(pending.returned)+len(pending.parts)+len(pending.relays) > 0 || pending.inventoryFor != 0
	urgent := needsWork || isLast || othersWait || a.awaitsServer
	report := &pb.Report{
		Returned: pending.returned.List(),
		Output:   pending.output,
		Results:  pending.results,
		Parts:    pending.parts,
		Relays:   pending.relays,
		Vacated:  a.vacated().List(),
		FreeGpus: a.queue.FreeGPUs(),
		Leaving:  a.leaving,
		Left:     isLast,
		Hungry:   urgent,
	}
	for _, at := range pending.started {
		// The start of one that has ended already comes with its result.
		if at.result == nil {
			start := &pb.Start{Job: at.job.id, Slot: at.task.Slot, Time: at.started.UnixNano()}
			report.Started = append(report.Started, start)
		}
	}
	if pending.inventoryFor != 0 {
		report.Inventory = &pb.Inventory{Session: pending.inventoryFor, Held: a.inventory().List()}
	}
	if isLast {
		a.leftAt = now
	}
	*pending = pendingReport{bytes: pending.bytes[:0]}
	return a.outbox.add(report)
}

// inventory lists all the tasks that the agent holds, in whatever state.
func (a *agent) inventory() ranges.Tasks {
	held := ranges.Tasks{}
	for job, slot := range a.queue.Tasks() {
		held.Add(job, ranges.One(slot))
	}
	for at := range a.running {
		held.Add(at.job.id, ranges.One(at.task.Slot))
	}
	for _, p := range a.parts {
		held.Add(p.job.id, ranges.One(p.task.Slot))
	}
	for _, at := range a.heldBack {
		held.Add(at.job.id, ranges.One(at.task.Slot))
	}
	return held
}
