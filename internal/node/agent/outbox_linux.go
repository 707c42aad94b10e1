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
	mutex     sync.Mutex
	reports   []keptReport
	sequence  uint64
	bytes     int64
	connected bool
	// confirmed is when the newest report that the server has taken was made. answerAwaited is set if the loop waits for that to change.
	confirmed     time.Time
	answerAwaited bool
	added         chan struct{}
	// readings has one at most. They are sent once, if at all.
	readings chan *pb.Gauges

	spool       *os.File
	spoolLength int64
	spoolFailed bool
}

type keptReport struct {
	sequence uint64
	made     time.Time
	// frame is nil for a report that lies in the spool.
	frame        []byte
	offset, size int64
	// awaited is set if the loop wants to hear of the acknowledgement.
	awaited bool
}

func newOutbox() *outbox {
	return &outbox{added: make(chan struct{}, 1), readings: make(chan *pb.Gauges, 1)}
}

// show replaces a reading that has not been sent. Only the loop calls it.
func (o *outbox) show(reading *pb.Gauges) {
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
	kept := keptReport{sequence: report.Sequence, made: time.Now(), frame: frame, size: int64(len(frame)), awaited: report.Left}
	if !o.connected && o.bytes > windowBytes {
		o.spill(&kept)
	}
	o.sequence, o.bytes, o.reports = kept.sequence, o.bytes+kept.size, append(o.reports, kept)
	select {
	case o.added <- struct{}{}:
	default:
	}
	return nil
}

// spill moves a report to the spool. If the node's disk is full it stays in memory, and tasks are held back.
func (o *outbox) spill(kept *keptReport) {
	var err error
	if o.spool == nil {
		o.spool, err = anonymousFile()
	}
	if err == nil {
		_, err = o.spool.WriteAt(kept.frame, o.spoolLength)
	}
	if o.spoolFailed = err != nil; !o.spoolFailed {
		kept.frame, kept.offset = nil, o.spoolLength
		o.spoolLength += kept.size
	}
}

func (o *outbox) full() bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.bytes > windowBytes && (o.connected || o.spoolFailed || o.spoolLength > spoolBytes)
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

// awaitAnswer has the loop woken by the next acknowledgement, and reports whether that needs a new report.
func (o *outbox) awaitAnswer() bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.answerAwaited = true
	return len(o.reports) == 0
}

// acknowledge drops the reports up to a number, and reports whether the loop may be waiting for that.
func (o *outbox) acknowledge(sequence uint64) (awaited bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for len(o.reports) > 0 && o.reports[0].sequence <= sequence {
		awaited = awaited || o.bytes > windowBytes || o.reports[0].awaited || o.answerAwaited
		o.confirmed, o.answerAwaited = o.reports[0].made, false
		o.bytes -= o.reports[0].size
		o.reports[0] = keptReport{}
		o.reports = o.reports[1:]
	}
	if len(o.reports) == 0 && o.spool != nil {
		_ = o.spool.Close()
		o.spool, o.spoolLength, o.spoolFailed = nil, 0, false
	}
	return awaited
}

// reset forgets everything, for a new life as another node.
func (o *outbox) reset() {
	o.acknowledge(o.sequence)
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.sequence, o.confirmed = 0, time.Time{}
}

// after returns the first kept report above a number, or a nil frame.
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

// sendTo sends all kept reports, then new ones as they come, until stop is called. Either closes the connection.
func (o *outbox) sendTo(conn net.Conn, heartbeat time.Duration) (stop func()) {
	o.setConnected(true)
	stopping, stopped := make(chan struct{}), make(chan struct{})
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
	for sent := uint64(0); ; {
		frame, next, err := o.after(sent)
		if sent = next; err == nil && frame != nil {
			_, err = conn.Write(frame)
		} else if err == nil {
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
		}
		if err != nil {
			return
		}
	}
}
