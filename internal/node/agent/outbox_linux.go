package agent

import (
	"net"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// windowBytes is how much may be unacknowledged before tasks are held back.
	windowBytes = 32 << 20
	// With no server, up to spoolBytes more go to a file on the node, so that tasks can go on.
	spoolBytes = 4 << 30
)

// outbox keeps each report until the server has stored it.
type outbox struct {
	mutex   sync.Mutex
	reports []keptReport
	// sequence is the number of the newest report, and bytes the size of all that are kept.
	sequence  uint64
	bytes     int64
	connected bool
	// confirmed is when the newest report that the server has stored was made.
	confirmed time.Time
	// loopWaits is set if the loop waits for that to change.
	loopWaits bool
	// added wakes the goroutine that sends.
	added chan struct{}
	// readings has one at most. They are sent once, if at all.
	readings chan *pb.Gauges

	spool       *os.File
	spoolLength int64
	spoolFailed bool
}

type keptReport struct {
	sequence uint64
	made     time.Time
	// frame is nil for a report that lies in the spool, at offset.
	frame        []byte
	offset, size int64
	// isLast is set for the report after which the agent exits.
	isLast bool
}

func newOutbox() *outbox {
	return &outbox{added: make(chan struct{}, 1), readings: make(chan *pb.Gauges, 1)}
}

// setReading replaces a reading that has not been sent. Only the loop calls it.
func (o *outbox) setReading(reading *pb.Gauges) {
	select {
	case <-o.readings:
	default:
	}
	o.readings <- reading
}

// add numbers and keeps a report. Only the loop calls it.
func (o *outbox) add(report *pb.Report) error {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	report.Sequence = o.sequence + 1
	frame, err := wire.Encode(report)
	if err != nil {
		return err
	}
	kept := keptReport{
		sequence: report.Sequence,
		made:     time.Now(),
		frame:    frame,
		size:     int64(len(frame)),
		isLast:   report.Left,
	}
	if !o.connected && o.bytes > windowBytes {
		// If the node's disk is full the report stays in memory, and tasks are held back.
		err := o.moveToSpool(&kept)
		o.spoolFailed = err != nil
	}
	o.sequence = kept.sequence
	o.bytes += kept.size
	o.reports = append(o.reports, kept)
	select {
	case o.added <- struct{}{}:
	default:
	}
	return nil
}

func (o *outbox) moveToSpool(kept *keptReport) (err error) {
	if o.spool == nil {
		o.spool, err = anonymousFile()
		if err != nil {
			return err
		}
	}
	if _, err := o.spool.WriteAt(kept.frame, o.spoolLength); err != nil {
		return err
	}
	kept.frame = nil
	kept.offset = o.spoolLength
	o.spoolLength += kept.size
	return nil
}

// full reports whether tasks must be held back.
func (o *outbox) full() bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	canSpool := !o.connected && !o.spoolFailed && o.spoolLength <= spoolBytes
	return o.bytes > windowBytes && !canSpool
}

func (o *outbox) empty() bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return len(o.reports) == 0
}

func (o *outbox) confirmedAt() time.Time {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.confirmed
}

// awaitAcknowledgement has the loop woken by the next one. There will be none unless a report is on its way.
func (o *outbox) awaitAcknowledgement() (needsReport bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.loopWaits = true
	return len(o.reports) == 0
}

// acknowledge drops the reports up to a number, and reports whether the loop may be waiting for that.
func (o *outbox) acknowledge(sequence uint64) (wakeLoop bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for len(o.reports) > 0 && o.reports[0].sequence <= sequence {
		oldest := o.reports[0]
		awaited := o.bytes > windowBytes || oldest.isLast || o.loopWaits
		if awaited {
			wakeLoop = true
		}
		o.loopWaits = false
		o.confirmed = oldest.made
		o.bytes -= oldest.size
		o.reports[0] = keptReport{} // The array would keep its frame alive.
		o.reports = o.reports[1:]
	}
	if len(o.reports) == 0 && o.spool != nil {
		_ = o.spool.Close()
		o.spool = nil
		o.spoolLength = 0
		o.spoolFailed = false
	}
	return wakeLoop
}

// reset forgets everything, so that the agent can join as another node.
func (o *outbox) reset() {
	o.acknowledge(o.sequence)
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.sequence = 0
	o.confirmed = time.Time{}
}

// after returns the first kept report above a number, and that report's number. The frame is nil if there is none.
func (o *outbox) after(sequence uint64) (frame []byte, next uint64, err error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if len(o.reports) == 0 || o.sequence <= sequence {
		return nil, sequence, nil
	}
	first := o.reports[0].sequence
	kept := o.reports[max(first, sequence+1)-first]
	if kept.frame == nil {
		kept.frame = make([]byte, kept.size)
		_, err = o.spool.ReadAt(kept.frame, kept.offset)
	}
	return kept.frame, kept.sequence, err
}

func (o *outbox) setConnected(connected bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.connected = connected
}

// sendTo sends all kept reports, then new ones as they come, until stop is called or sending fails. Either closes the
// connection.
func (o *outbox) sendTo(conn net.Conn, heartbeat time.Duration) (stop func()) {
	o.setConnected(true)
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		o.send(conn, heartbeat, stopping)
		_ = conn.Close()
	}()
	return func() {
		close(stopping)
		_ = conn.Close()
		<-stopped
		o.setConnected(false)
	}
}

func (o *outbox) send(conn net.Conn, heartbeat time.Duration, stopping <-chan struct{}) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	var sent uint64
	for {
		frame, next, err := o.after(sent)
		if err != nil {
			return
		}
		if frame != nil {
			if _, err := conn.Write(frame); err != nil {
				return
			}
			sent = next
			continue
		}
		select {
		case <-o.added:
		case <-ticker.C:
			err = wire.Send(conn, &pb.Report{})
		case reading := <-o.readings:
			err = wire.Send(conn, &pb.Report{Gauges: reading})
			ticker.Reset(heartbeat)
		case <-stopping:
			return
		}
		if err != nil {
			return
		}
	}
}
