package core

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// A diary applies facts, by the hour, to a workspace with one node of 8 CPUs, 1 GPU and 16 GiB, and one array.
type diary struct {
	*Core
	t *testing.T
}

func atHour(hour float64) int64 { return int64((1000 + hour) * float64(time.Hour)) }

func newDiary(t *testing.T, tasks int64, task *pb.Template) diary {
	d := diary{New(), t}
	offer := &pb.Offer{Name: "n", Resources: &pb.Resources{MilliCpus: 8000, MilliGpus: 1000, MemoryMib: 16384}}
	d.add(0, &pb.Fact{Kind: &pb.Fact_NodeJoined{NodeJoined: &pb.NodeJoined{Node: 1, Agent: "a", Offer: offer}}})
	task.Command = [][]byte{[]byte("true")}
	task.Needs = &pb.Resources{MilliCpus: 4000, MemoryMib: 8192}
	job := &pb.JobSpec{Groups: []*pb.Group{{Template: task, Array: []*pb.IndexRange{{Last: tasks - 1, Step: 1}}}}}
	d.add(0, &pb.Fact{Kind: &pb.Fact_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: 1, Spec: job}}})
	return d
}

func (d diary) add(hour float64, fact *pb.Fact) {
	d.t.Helper()
	fact.Time = atHour(hour)
	if err := d.Apply(fact); err != nil {
		d.t.Fatal(err)
	}
}

func (d diary) assign(hour float64, slot uint32) {
	slots := &pb.Slots{Job: 1, Spans: []*pb.SlotSpan{{Start: slot, End: slot + 1}}}
	d.add(hour, &pb.Fact{Kind: &pb.Fact_TasksAssigned{TasksAssigned: &pb.TasksAssigned{Node: 1, Tasks: slots}}})
}

func (d diary) report(hour float64, sequence uint64, result *pb.Result) {
	reported := &pb.NodeReported{Node: 1, Sequence: sequence, Results: []*pb.Result{result}}
	d.add(hour, &pb.Fact{Kind: &pb.Fact_NodeReported{NodeReported: reported}})
}

// run has a task keep two CPUs busy for an hour.
func (d diary) run(hour float64, slot uint32, peakMiB int64, outcome pb.Outcome, next pb.TaskState) {
	d.assign(hour, slot)
	d.report(hour+1, 1, &pb.Result{
		Job: 1, Slot: slot, Outcome: outcome, Next: next, Started: atHour(hour), Duration: int64(time.Hour),
		CpuTime: int64(2 * time.Hour), PeakMemoryKib: peakMiB << 10,
	})
}

func (d diary) expect(part func(*pb.Usage) any, want any) {
	d.t.Helper()
	usage, err := d.Usage(nil)
	if err != nil {
		d.t.Fatal(err)
	}
	if difference := cmp.Diff(want, part(usage), protocmp.Transform()); difference != "" {
		d.t.Errorf("-want +got:\n%s", difference)
	}
}

// expectHistory checks the core-hours under the monitor's curves.
func (d diary) expectHistory(held, booked float64) {
	d.t.Helper()
	whole := d.History().Series[2]
	var got [2]float64
	for i := range whole.CpusHeld {
		hours := inHours(min(whole.Step, whole.End-whole.Start-int64(i)*whole.Step))
		got[0] += whole.CpusHeld[i] * hours
		got[1] += whole.CpusUsed[i] * hours
	}
	if math.Abs(got[0]-held)+math.Abs(got[1]-booked) > 1e-6 {
		d.t.Errorf("the history has %v core-hours held and booked, not %g and %g", got, held, booked)
	}
}

func TestAPilotIsHeldFromItsStartToItsEnd(t *testing.T) {
	d := diary{New(), t}
	pool := &pb.PoolSpec{Name: "p", System: "local", Nodes: 2, MaxPilots: 1, Resources: &pb.Resources{MilliCpus: 4000}}
	d.add(0, &pb.Fact{Kind: &pb.Fact_PoolSet{PoolSet: &pb.PoolSet{Spec: pool}}})
	requested := &pb.PilotRequested{Pilot: 1, Pool: "p", System: "local", Nodes: 2}
	d.add(0, &pb.Fact{Kind: &pb.Fact_PilotRequested{PilotRequested: requested}})
	d.add(1, &pb.Fact{Kind: &pb.Fact_PilotStarted{PilotStarted: &pb.PilotStarted{Pilot: 1}}})
	// One agent joins late, is given up and comes back. The other never comes.
	for node := uint32(1); node <= 2; node++ {
		joined := &pb.NodeJoined{Node: node, Pilot: 1, Agent: "a", Offer: &pb.Offer{Name: "n", Resources: pool.Resources}}
		d.add(float64(2*node), &pb.Fact{Kind: &pb.Fact_NodeJoined{NodeJoined: joined}})
		d.add(float64(2*node+1), &pb.Fact{Kind: &pb.Fact_NodeGone{NodeGone: &pb.NodeGone{Node: node}}})
	}
	d.add(6, &pb.Fact{Kind: &pb.Fact_PilotEnded{PilotEnded: &pb.PilotEnded{Pilot: 1}}})
	d.add(9, &pb.Fact{Kind: &pb.Fact_PilotCleared{PilotCleared: &pb.PilotCleared{Pilot: 1}}})
	d.expect(func(u *pb.Usage) any { return u.Pools[0].Held.Cores }, 40.0)
	d.expectHistory(40, 0)
	if p := d.Past(0).Pilots[0]; p.Held.MilliCPUs != 8000 || p.Finished != atHour(6) {
		t.Errorf("the record has %v", p)
	}
}

func TestUsageCountsFailuresAndNoTimeWithoutAServer(t *testing.T) {
	d := newDiary(t, 2, &pb.Template{})
	d.run(0, 0, 1024, pb.Outcome_OUTCOME_SIGNALED, waiting)
	d.assign(1, 1)
	d.run(1, 0, 2048, pb.Outcome_OUTCOME_EXITED, succeeded)
	// The server and the node die together, and the next server comes days later.
	d.add(100, &pb.Fact{Kind: &pb.Fact_ServerStarted{ServerStarted: &pb.ServerStarted{}}})
	d.report(100, 0, &pb.Result{
		Job: 1, Slot: 1, Outcome: pb.Outcome_OUTCOME_LOST, Next: waiting, Started: atHour(1), Duration: int64(99 * time.Hour),
	})
	d.add(100, &pb.Fact{Kind: &pb.Fact_NodeGone{NodeGone: &pb.NodeGone{Node: 1}}})
	d.expect(func(u *pb.Usage) any { return u.Pools }, []*pb.UsageRow{{
		Attempts: 3,
		Held:     &pb.Hours{Cores: 16, Gpus: 2, MemoryGib: 32},
		Booked:   &pb.Hours{Cores: 12, MemoryGib: 24},
		Used:     &pb.Hours{Cores: 4, MemoryGib: 3},
		Measured: &pb.Hours{Cores: 8, MemoryGib: 16},
	}})
	d.expectHistory(16, 12)
}

func TestAdviceSaysOnlyWhatTheSuccessesShow(t *testing.T) {
	advice := func(u *pb.Usage) any { return u.Advice }
	d := newDiary(t, 20, &pb.Template{})
	for slot := range uint32(19) {
		if slot == 2 {
			d.expect(advice, []*pb.Advice(nil))
		}
		d.run(float64(slot), slot, 700, pb.Outcome_OUTCOME_EXITED, succeeded)
	}
	d.expect(advice, []*pb.Advice{{Job: 1, Succeeded: 19, Cpus: 2, MemoryMib: []int64{896}}})
	d.run(19, 19, 8192, pb.Outcome_OUTCOME_OUT_OF_MEMORY, waiting)
	d.expect(advice, []*pb.Advice{{Job: 1, Succeeded: 19, Cpus: 2}})
	d.run(20, 19, 10000, pb.Outcome_OUTCOME_EXITED, succeeded)
	d.expect(advice, []*pb.Advice{
		{Job: 1, Succeeded: 20, Cpus: 2, MemoryMib: []int64{896, 12288}, TimeLimit: int64(90 * time.Minute)},
	})
}
