package core

import "github.com/muster-hpc/muster/internal/model/pb"

// A record is a task and its current attempt. It holds no pointers, so millions cost the collector nothing.
type record struct {
	started, duration int64
	cpuTime, peakKiB  int64
	// output is the position of its newest block in the log.
	output int64
	node   uint32
	// attempts counts those that have begun, this one included.
	attempts uint32
	detail   uint32
	exitCode int16
	// demand is the number of the one that it was placed with, in its group.
	demand uint16
	// failures use up retries; losses count against maxLosses, and overruns against maxOverruns.
	failures         uint16
	losses, overruns uint8
	phase            phase
	// outcome is a pb.Outcome, and 0 until the attempt has ended.
	outcome uint8
	// alternative is as in pb.TasksAssigned.
	alternative uint8
	marks       marks
}

// marks share a byte, which keeps a record at 64.
type marks uint8

const (
	// cancelling is set once a task's node has been told to end it.
	cancelling marks = 1 << iota
	// booked is set while it counts toward its job's share.
	booked
	// resultTaken is set from when its result is put into a fact until that is applied, so that a report counts it once.
	resultTaken
	// reused is set in the copy of an attempt that an earlier job has run.
	reused
)

func (r record) isReused() bool     { return r.marks&reused != 0 }
func (r record) isCancelling() bool { return r.marks&cancelling != 0 }
func (r record) hasResult() bool    { return r.outcome != 0 }
func (r record) ending() pb.Outcome { return pb.Outcome(r.outcome) }

// currentAttempt numbers that of a task on a node, whose start may not have been reported yet.
func (r record) currentAttempt() uint32 {
	if r.phase == phaseQueued {
		return r.attempts + 1
	}
	return r.attempts
}

const pageSize = 1024

// A ledger holds a job's records. Pages appear as tasks are placed, so a waiting array costs almost nothing.
type ledger struct {
	size  uint32
	pages [][]record
	// earlier has the finished attempts of tasks that went on to wait again.
	earlier map[uint32][]record
	details []string
	gangs   map[attemptKey]*gangAttempt
	gpuUse  map[attemptKey]*pb.GpuUse
}

type attemptKey struct{ slot, number uint32 }

// noteGang adds to the task's current attempt.
func (l *ledger) noteGang(slot uint32, attempt *gangAttempt) {
	if l.gangs == nil {
		l.gangs = map[attemptKey]*gangAttempt{}
	}
	l.gangs[attemptKey{slot, l.peek(slot).attempts}] = attempt
}

// gangOf returns nil for an attempt that is no gang's.
func (l *ledger) gangOf(slot uint32, r record) *gangAttempt {
	return l.gangs[attemptKey{slot, r.attempts}]
}

// furtherNodes are those of a gang's attempt besides the one in its record.
func (l *ledger) furtherNodes(slot uint32, r *record) (nodes []uint32) {
	if gang := l.gangOf(slot, *r); gang != nil {
		for _, p := range gang.parts[1:] {
			nodes = append(nodes, p.Node)
		}
	}
	return nodes
}

// peek makes no page.
func (l *ledger) peek(slot uint32) record {
	if page := int(slot / pageSize); page < len(l.pages) && l.pages[page] != nil {
		return l.pages[page][slot%pageSize]
	}
	return record{}
}

// previous is the last of a task's earlier attempts. It must have one.
func (l *ledger) previous(slot uint32) record {
	earlier := l.earlier[slot]
	return earlier[len(earlier)-1]
}

// current yields the records of the tasks that have been placed, and some blank ones.
func (l *ledger) current(yield func(uint32, *record) bool) {
	for number, page := range l.pages {
		for i := range page {
			if !yield(uint32(number*pageSize+i), &page[i]) {
				return
			}
		}
	}
}

// attempts yields all that have been seen to start, in no order.
func (l *ledger) attempts(yield func(uint32, *record) bool) {
	for slot, r := range l.current {
		if r.started != 0 && !yield(slot, r) {
			return
		}
	}
	for slot, earlier := range l.earlier {
		for i := range earlier {
			if earlier[i].started != 0 && !yield(slot, &earlier[i]) {
				return
			}
		}
	}
}

// at returns a record to change.
func (l *ledger) at(slot uint32) *record {
	page := slot / pageSize
	for len(l.pages) <= int(page) {
		l.pages = append(l.pages, nil)
	}
	if l.pages[page] == nil {
		l.pages[page] = make([]record, min(pageSize, l.size-page*pageSize))
	}
	return &l.pages[page][slot%pageSize]
}

// grow makes room for the slots below size.
func (l *ledger) grow(size uint32) {
	if page := l.size / pageSize; int(page) < len(l.pages) && l.pages[page] != nil {
		added := min(pageSize, size-page*pageSize) - l.size%pageSize
		l.pages[page] = append(l.pages[page], make([]record, added)...)
	}
	l.size = size
}

func (l *ledger) addEarlier(slot uint32, r record) {
	if l.earlier == nil {
		l.earlier = map[uint32][]record{}
	}
	l.earlier[slot] = append(l.earlier[slot], r)
}

// attempt returns the one of that number, which the task must have had.
func (l *ledger) attempt(slot, number uint32) record {
	for _, r := range l.earlier[slot] {
		if r.attempts == number {
			return r
		}
	}
	return l.peek(slot)
}

// reset clears the record for another attempt, and keeps the last one if it took place.
func (l *ledger) reset(slot uint32) {
	r := l.at(slot)
	if r.hasResult() {
		l.addEarlier(slot, *r)
	}
	*r = record{attempts: r.attempts, failures: r.failures, losses: r.losses, overruns: r.overruns}
}

// noteResult takes the result's detail as it may be shown, and returns the task's record.
func (l *ledger) noteResult(result *pb.Result, detail string) *record {
	r := l.at(result.Slot)
	r.outcome = uint8(result.Outcome)
	r.exitCode = int16(result.ExitCode)
	r.detail = l.noteDetail(detail)
	r.duration = result.Duration
	r.cpuTime = result.CpuTime
	r.peakKiB = result.PeakMemoryKib
	l.noteGPUUse(result.Slot, result.GpuUse)
	r.marks &^= cancelling | resultTaken
	if !isInterruption(result.Outcome) && !grows(result) {
		r.failures++
	} else if result.Outcome == pb.Outcome_OUTCOME_LOST && r.started != 0 {
		r.losses++
	}
	return r
}

// noteDetail keeps a result's detail, once for a run of results with the same.
func (l *ledger) noteDetail(detail string) uint32 {
	if detail == "" {
		return 0
	}
	if len(l.details) == 0 || l.details[len(l.details)-1] != detail {
		l.details = append(l.details, detail)
	}
	return uint32(len(l.details))
}

func (l *ledger) detail(r record) string {
	if r.detail == 0 {
		return ""
	}
	return l.details[r.detail-1]
}
