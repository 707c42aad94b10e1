package agent

import (
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// A batch system signals a job's processes in no order. So a task may be stopped, and even exit with 0, just before its agent
// hears of the end. Until that is ruled out the attempt is a suspect: its room is free, and its result is held back.

const (
	// longSuspicion is for an attempt that died of a signal, or could have caught one.
	longSuspicion = 500 * time.Millisecond
	// shortSuspicion covers a handler that has not been seen.
	shortSuspicion = 20 * time.Millisecond
	// alertTime follows a SIGCONT, which Slurm sends to all of a job's processes before it ends any.
	alertTime = 2 * time.Second
	// saveTime is how long after a batch system's own warning an exit is taken for the answer to it.
	saveTime = 10 * time.Minute
)

// suspicion is how long to hold back the result of an attempt that seems to have ended by itself.
func (at *attempt) suspicion(exit proc.Exit) time.Duration {
	a := at.agent
	signalled := exit.Code == 128+int(unix.SIGTERM) || exit.Code == 128+int(unix.SIGKILL)
	switch {
	case signalled || exit.HandlesTerm || exit.HadLeftovers || at.template.Warning != nil:
		return longSuspicion
	case a.inAllocation || exit.Time.Before(a.alertUntil) || exit.Time.Sub(at.started) > proc.FirstLook:
		return shortSuspicion
	}
	return 0
}

func (a *agent) suspect(at *attempt, until time.Time) {
	at.clearAt, a.suspects = until, append(a.suspects, at)
	if at.sandbox == nil {
		at.letGo()
		a.news.vacated = true
		a.news.note()
	}
}

// clearSuspects returns when the next is due.
func (a *agent) clearSuspects(now time.Time) (next time.Time) {
	var cleared []*attempt
	a.suspects = slices.DeleteFunc(a.suspects, func(at *attempt) bool {
		due := latest(at.clearAt, a.alertUntil)
		if a.leaving == "" && now.Before(due) {
			next = earliest(next, due)
			return false
		}
		cleared = append(cleared, at)
		return true
	})
	for _, at := range cleared {
		if a.leaving != "" || at.wasWarnedFromOutside() {
			at.result.Outcome = pb.Outcome_OUTCOME_EVICTED
		}
		at.deliver()
	}
	return next
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (a *agent) vacated() ranges.Tasks {
	var vacated ranges.Tasks
	for _, at := range a.suspects {
		if at.part != nil || at.sandbox != nil {
			continue
		}
		if vacated == nil {
			vacated = ranges.Tasks{}
		}
		vacated.Add(at.job.id, ranges.One(at.task.Slot))
	}
	return vacated
}

// outsideSignals reach the agent proper only when they are sent to all of a batch job's processes, the tasks among them.
var outsideSignals = []os.Signal{unix.SIGCONT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU}

func (a *agent) takeSignal(received unix.Signal) {
	switch now := time.Now(); received {
	case unix.SIGCONT:
		a.alertUntil = now.Add(alertTime)
	case unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU:
		for _, at := range slices.AppendSeq(slices.Clone(a.suspects), maps.Keys(a.running)) {
			at.outsideWarning = now
		}
	default:
		a.leave("its agent got "+unix.SignalName(received), longestGrace)
		a.voidUnreported()
	}
}

func (at *attempt) wasWarnedFromOutside() bool {
	return !at.outsideWarning.IsZero() && time.Since(at.outsideWarning) < saveTime
}

// voidUnreported is for the attempts that have ended in the last moment.
func (a *agent) voidUnreported() {
	for _, result := range a.news.results {
		if result.Outcome == pb.Outcome_OUTCOME_EXITED || result.Outcome == pb.Outcome_OUTCOME_SIGNALED {
			result.Outcome, result.Detail = pb.Outcome_OUTCOME_EVICTED, a.leaving
		}
	}
}
