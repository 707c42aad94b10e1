package agent

import (
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func reportOf(data []byte) *pb.Report { return &pb.Report{Output: []*pb.Chunk{{Data: data}}} }

func TestANewConnectionGetsWhatWasNotAcknowledged(t *testing.T) {
	o := newOutbox()
	check(t, o.add(&pb.Report{}))
	server, disconnect := connect(t, o, time.Hour)
	check(t, o.add(&pb.Report{}))
	check(t, o.add(&pb.Report{Left: true}))
	for _, want := range []uint64{1, 2, 3} {
		expect(t, "sequence", server.receive().Sequence, want)
	}
	expect(t, "a usual acknowledgement wakes the loop", o.acknowledge(1), false)
	disconnect()

	server, _ = connect(t, o, time.Hour)
	for _, want := range []uint64{2, 3} {
		expect(t, "sequence after reconnecting", server.receive().Sequence, want)
	}
	expect(t, "that of the last report wakes the loop", o.acknowledge(3), true)
	expect(t, "empty", o.empty(), true)
}

func TestAQuietOutboxSendsHeartbeatsAndTheNewestReading(t *testing.T) {
	o := newOutbox()
	o.setReading(&pb.Gauges{Cpus: 1})
	o.setReading(&pb.Gauges{Cpus: 2})
	server, disconnect := connect(t, o, time.Hour)
	expect(t, "reading", server.receive().Gauges.GetCpus(), 2)
	disconnect()

	server, _ = connect(t, o, time.Millisecond)
	expect(t, "size of a heartbeat", proto.Size(server.receive()), 0)
}

func TestResetNumbersAnew(t *testing.T) {
	o := newOutbox()
	check(t, o.add(reportOf([]byte("old"))))
	o.reset()
	check(t, o.add(reportOf([]byte("new"))))
	server, _ := connect(t, o, time.Hour)
	expect(t, "sequence", server.receive().Sequence, 1)
	expect(t, "output", server.output[0], "new")
}

func TestBeyondItsWindowTheOutboxSpoolsOrHoldsTasksBack(t *testing.T) {
	fill := func() *outbox {
		o := newOutbox()
		check(t, o.add(reportOf(make([]byte, windowBytes))))
		check(t, o.add(reportOf([]byte("second"))))
		check(t, o.add(reportOf([]byte(" third"))))
		return o
	}
	t.Setenv("TMPDIR", t.TempDir())
	o := fill()
	expect(t, "the last report is in the spool", o.reports[2].frame == nil, true)
	expect(t, "full with no server", o.full(), false)
	o.setConnected(true)
	expect(t, "full with a server", o.full(), true)
	expect(t, "making room wakes the loop", o.acknowledge(1), true)
	expect(t, "full after that", o.full(), false)
	server, _ := connect(t, o, time.Hour)
	server.receive()
	server.receive()
	expect(t, "output from the spool", server.output[0], "second third")

	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	expect(t, "full with no server and no spool", fill().full(), true)
}
