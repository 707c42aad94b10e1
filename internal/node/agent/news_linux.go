package agent

import (
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const reportBytes = 512 << 10

// news is what has happened since the last report.
type news struct {
	// due is zero when there is none.
	due      time.Time
	returned ranges.Tasks
	started  []*attempt
	output   []*pb.Chunk
	// bytes holds the data of all chunks. It serves report after report.
	bytes   []byte
	results []*pb.Result
	parts   []*pb.PartReport
	relays  []*pb.Relay
	// vacated is set if a suspect has freed its room.
	vacated bool
	// inventoryFor is the session that awaits an inventory.
	inventoryFor uint64
}

func (n *news) note() {
	if n.due.IsZero() {
		n.due = time.Now().Add(wire.ReportDelay)
	}
}

func (n *news) hurry() { n.due = time.Now() }

func (n *news) addReturned(job, slot uint32) {
	if n.returned == nil {
		n.returned = ranges.Tasks{}
	}
	n.returned.Add(job, ranges.One(slot))
	n.hurry()
}

func (n *news) addOutput(from *attempt, stream pb.Stream, data []byte) {
	job, slot, member := from.job.id, from.task.Slot, from.member
	if n.bytes = append(n.bytes, data...); len(n.bytes) >= reportBytes {
		n.hurry()
	}
	n.note()
	if len(n.output) > 0 {
		const smallChunk = 4 << 10
		last := n.output[len(n.output)-1]
		if last.Job == job && last.Slot == slot && last.Member == member && last.Stream == stream && len(last.Data) < smallChunk {
			last.Data = n.bytes[len(n.bytes)-len(data)-len(last.Data):]
			return
		}
	}
	n.output = append(n.output, &pb.Chunk{Job: job, Slot: slot, Member: member, Stream: stream, Data: n.bytes[len(n.bytes)-len(data):]})
}

// report hands the news to the outbox when it is due, and at once if a core is waiting for the server's answer.
func (a *agent) report(now time.Time) error {
	n := &a.news
	hungry := !a.queue.HasTasks() && (len(n.results) > 0 || n.vacated)
	left := a.leaving != "" && a.idle() && a.leftAt.IsZero()
	if !hungry && !left && (n.due.IsZero() || now.Before(n.due)) {
		return nil
	}
	report := &pb.Report{
		Returned: n.returned.List(), Output: n.output, Results: n.results, Leaving: a.leaving, Left: left, FreeGpus: a.queue.FreeGPUs(),
		Parts: n.parts, Relays: n.relays, Vacated: a.vacated().List(),
		Hungry: hungry || len(n.returned)+len(n.parts)+len(n.relays) > 0 || n.inventoryFor != 0 || left || a.awaitsServer,
	}
	for _, at := range n.started {
		// The start of one that has ended already comes with its result.
		if !at.reported && at.result == nil {
			report.Started = append(report.Started, &pb.Start{Job: at.job.id, Slot: at.task.Slot, Time: at.started.UnixNano()})
		}
	}
	if n.inventoryFor != 0 {
		report.Inventory = &pb.Inventory{Session: n.inventoryFor, Held: a.held().List()}
	}
	if left {
		a.leftAt = now
	}
	*n = news{bytes: n.bytes[:0]}
	return a.outbox.add(report)
}

func (a *agent) held() ranges.Tasks {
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
	for _, at := range a.suspects {
		held.Add(at.job.id, ranges.One(at.task.Slot))
	}
	return held
}
