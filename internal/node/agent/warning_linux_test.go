package agent

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
)

func withLead(lead time.Duration) *pb.Template {
	return &pb.Template{Warning: &pb.Warning{Signal: int32(unix.SIGUSR1), Lead: int64(lead)}}
}

func TestWhenAnAttemptIsWarned(t *testing.T) {
	const (
		minute = time.Minute
		hour   = time.Hour
		never  = time.Duration(0)
	)
	// The node has joined, and the attempt has started, at the same moment. All times count from then.
	for name, test := range map[string]struct {
		template                     *pb.Template
		nodeEnds, eviction, gangEnds time.Duration
		want                         time.Duration
	}{
		"a node with no end":       {template: withLead(minute), want: never},
		"a minute before the end":  {template: &pb.Template{}, nodeEnds: hour, want: 59 * minute},
		"half way in a short life": {template: &pb.Template{}, nodeEnds: minute, want: minute / 2},
		"its own lead":             {template: withLead(10 * minute), nodeEnds: hour, want: 50 * minute},
		"not before its --min-time": {
			template: &pb.Template{MinTime: int64(hour - time.Second)}, nodeEnds: hour, want: hour - time.Second,
		},
		"its time limit comes first": {
			template: &pb.Template{TimeLimit: int64(hour - time.Second)}, nodeEnds: hour, want: never,
		},
		"before an eviction": {template: withLead(minute), nodeEnds: hour, eviction: 5 * minute, want: 4 * minute},
		"an eviction warns only those with a --signal": {
			template: &pb.Template{}, eviction: 5 * minute, want: never,
		},
		"by the gang's first node to end": {
			template: withLead(minute), nodeEnds: hour, gangEnds: 30 * minute, want: 29 * minute,
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newTestAgent(t)
			after := func(d time.Duration) time.Time {
				if d == never {
					return time.Time{}
				}
				return a.joinedAt.Add(d)
			}
			a.endsAt = after(test.nodeEnds)
			a.evictionAt = after(test.eviction)
			at := a.addAttempt(test.template)
			at.started = a.joinedAt
			if test.gangEnds != never {
				at.part = &part{template: test.template, endsAt: after(test.gangEnds)}
			}
			if got := at.warnAt(); !got.Equal(after(test.want)) {
				t.Errorf("it is warned after %v, want %v", got.Sub(a.joinedAt), test.want)
			}
			at.warned = true
			expect(t, "it is warned only once", at.warnAt().IsZero(), true)
		})
	}
}

func TestAnEvictedAttemptGetsTimeToSave(t *testing.T) {
	a := newTestAgent(t)
	// It only notes what it is asked, as nothing polls it.
	a.supervisor = &proc.Supervisor{}
	template := withLead(time.Hour)
	template.Grace = int64(10 * time.Second)
	at := a.addAttempt(template)
	at.process = &proc.Process{}

	before := time.Now()
	at.evict(pb.Outcome_OUTCOME_EVICTED, 30*time.Second)
	after := time.Now()
	expect(t, "warned", at.warned, true)
	// Its grace is the last 10 of the 30 seconds.
	a.giveWarnings(before.Add(20*time.Second - time.Millisecond))
	expect(t, "ended early", at.wasEnded(), false)
	a.giveWarnings(after.Add(20 * time.Second))
	expect(t, "ended as", at.endedAs, pb.Outcome_OUTCOME_EVICTED)
}

func TestATaskIsTooLateIfItWouldBeWarnedAtOnce(t *testing.T) {
	for name, test := range map[string]struct {
		template *pb.Template
		left     time.Duration
		want     bool
	}{
		"enough for the usual lead":     {&pb.Template{}, 5 * time.Minute, false},
		"too little for the usual lead": {&pb.Template{}, 30 * time.Second, true},
		"too little for its own lead":   {withLead(10 * time.Minute), 5 * time.Minute, true},
		"too little for its --min-time": {&pb.Template{MinTime: int64(10 * time.Minute)}, 5 * time.Minute, true},
		"a short --min-time":            {&pb.Template{MinTime: int64(time.Second)}, 50 * time.Second, false},
	} {
		a := newTestAgent(t)
		expect(t, name+", on a node with no end", a.tooLate(test.template), false)
		a.joinedAt = time.Now().Add(-time.Hour)
		a.endsAt = time.Now().Add(test.left)
		expect(t, name, a.tooLate(test.template), test.want)
	}
}
