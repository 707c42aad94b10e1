package agent

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
)

func TestHowLongAResultIsHeldBack(t *testing.T) {
	for name, test := range map[string]struct {
		state  func(*attempt)
		exit   proc.Exit
		ranFor time.Duration
		want   time.Duration
	}{
		"a short task":        {want: 0},
		"a short failure":     {exit: proc.Exit{Code: 1}, want: 0},
		"a cancelled one":     {exit: proc.Exit{Code: 143, Cause: proc.ByCaller}, want: 0},
		"a longer task":       {ranFor: time.Second, want: shortHoldBack},
		"in an allocation":    {state: func(at *attempt) { at.agent.inAllocation = true }, want: shortHoldBack},
		"dead of SIGTERM":     {exit: proc.Exit{Code: 143}, want: longHoldBack},
		"dead of SIGKILL":     {exit: proc.Exit{Code: 137}, want: longHoldBack},
		"it handles SIGTERM":  {exit: proc.Exit{HandlesTerm: true}, want: longHoldBack},
		"it had leftovers":    {exit: proc.Exit{HadLeftovers: true}, want: longHoldBack},
		"it has a --signal":   {state: func(at *attempt) { at.template.Warning = &pb.Warning{} }, want: longHoldBack},
		"the agent warned it": {state: func(at *attempt) { at.warned = true }, exit: proc.Exit{Code: 143}, want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			a := newTestAgent(t)
			at := a.addAttempt(&pb.Template{})
			if test.state != nil {
				test.state(at)
			}
			ended := at.started.Add(test.ranFor)
			test.exit.Time = ended
			at.Ended(test.exit)
			if test.want > 0 {
				expect(t, "delay", a.deliverHeldBack(ended).Sub(ended), test.want)
				expect(t, "results while it is held back", len(a.pending.results), 0)
				expect(t, "it is reported as vacated", a.vacated().Contains(1, 0), true)
				expect(t, "it is in the inventory", a.inventory().Contains(1, 0), true)
				a.deliverHeldBack(ended.Add(test.want))
			}
			expect(t, "results", len(a.pending.results), 1)
			expect(t, "holds nothing", a.holdsNothing(), true)
		})
	}
}

func TestASignalToTheAgentChangesAHeldBackSuccess(t *testing.T) {
	for _, test := range []struct {
		signal unix.Signal
		// wait is for how long after the signal the result stays held back, at least.
		wait time.Duration
		want pb.Outcome
	}{
		{unix.SIGTERM, 0, pb.Outcome_OUTCOME_EVICTED},
		{unix.SIGUSR1, 0, pb.Outcome_OUTCOME_EVICTED},
		{unix.SIGCONT, holdBackAfterSIGCONT, pb.Outcome_OUTCOME_EXITED},
	} {
		t.Run(unix.SignalName(test.signal), func(t *testing.T) {
			a := newTestAgent(t)
			now := time.Now()
			a.addAttempt(&pb.Template{}).Ended(proc.Exit{Time: now, HandlesTerm: true})
			a.handleSignal(test.signal)
			if test.wait > 0 {
				a.deliverHeldBack(now.Add(test.wait - time.Millisecond))
				expect(t, "early results", len(a.pending.results), 0)
			}
			a.deliverHeldBack(now.Add(time.Hour))
			if len(a.pending.results) != 1 {
				t.Fatalf("the results are %v", a.pending.results)
			}
			expect(t, "outcome", a.pending.results[0].Outcome, test.want)
		})
	}
}

func TestSIGTERMChangesASuccessThatHasNotBeenReported(t *testing.T) {
	a := newTestAgent(t)
	at := a.addAttempt(&pb.Template{})
	at.Ended(proc.Exit{Time: at.started})
	expect(t, "outcome before", at.result.Outcome, pb.Outcome_OUTCOME_EXITED)
	a.handleSignal(unix.SIGTERM)
	expect(t, "outcome", at.result.Outcome, pb.Outcome_OUTCOME_EVICTED)
	expect(t, "detail", at.result.Detail, "its agent got SIGTERM")
}
