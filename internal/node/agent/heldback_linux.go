package agent

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// A batch system signals a job's processes in no order. So a task may be stopped, and even exit with 0, just before its
// agent hears of the end. Until that is ruled out, the attempt's result is held back, though its room is free.

const (
	// longHoldBack is for an attempt that died of a signal, or could have caught one.
	longHoldBack = 500 * time.Millisecond
	// shortHoldBack covers a handler that has not been seen.
	shortHoldBack = 20 * time.Millisecond
	// holdBackAfterSIGCONT is for Slurm, which sends that to all of a job's processes before it ends any.
	holdBackAfterSIGCONT = 2 * time.Second
	// saveTime is how long after a batch system's own warning an exit is taken for the answer to it.
	saveTime = 10 * time.Minute
)

// endingSignals are those with which batch systems end a job. LSF starts with one of the last two.
var endingSignals = []unix.Signal{unix.SIGTERM, unix.SIGKILL, unix.SIGINT, unix.SIGUSR2}

// holdBackTime is how long to hold back the result of an attempt that seems to have ended by itself.
func (at *attempt) holdBackTime(exit proc.Exit) time.Duration {
	signalled := slices.Contains(endingSignals, unix.Signal(exit.Code-128))
	mayHaveCaught := exit.HandlesTerm || exit.HadLeftovers || at.template.Warning != nil
	if signalled || mayHaveCaught {
		return longHoldBack
	}
	batchSystemMaySignal := at.agent.inAllocation || exit.Time.Before(at.agent.holdBackUntil)
	mayHaveUnseenHandler := exit.Time.Sub(at.started) > proc.FirstSample
	if batchSystemMaySignal || mayHaveUnseenHandler {
		return shortHoldBack
	}
	return 0
}

func (at *attempt) holdBack(until time.Time) {
	a := at.agent
	at.heldBackUntil = until
	a.heldBack = append(a.heldBack, at)
	if !at.keepsRoom() {
		at.release()
		a.pending.vacated = true
		a.pending.sendSoon()
	}
}

// keepsRoom is true of an attempt that counts as running until its files have been staged, checked or read.
func (at *attempt) keepsRoom() bool {
	return at.sandbox != nil || at.declared != nil || at.owesExcerpt()
}

// deliverHeldBack delivers the results that have become sure, and returns when the next is due.
func (a *agent) deliverHeldBack(now time.Time) (next time.Time) {
	var sure []*attempt
	a.heldBack = slices.DeleteFunc(a.heldBack, func(at *attempt) bool {
		due := latest(at.heldBackUntil, a.holdBackUntil)
		if a.leaving == "" && now.Before(due) {
			next = earliest(next, due)
			return false
		}
		sure = append(sure, at)
		return true
	})
	for _, at := range sure {
		if a.leaving != "" || at.wasWarnedFromOutside() {
			at.result.Outcome = pb.Outcome_OUTCOME_EVICTED
		}
		at.deliver()
	}
	return next
}

// vacated lists the tasks whose results are held back and whose room is free.
func (a *agent) vacated() ranges.Tasks {
	var vacated ranges.Tasks
	for _, at := range a.heldBack {
		if at.part != nil || at.keepsRoom() {
			continue
		}
		if vacated == nil {
			vacated = ranges.Tasks{}
		}
		vacated.Add(at.job.id, ranges.One(at.task.Slot))
	}
	return vacated
}

// outsideSignals reach the agent proper only when they are sent to all of a batch job's processes, and so to its tasks.
var outsideSignals = []os.Signal{unix.SIGCONT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU}

// handleSignal takes one of outsideSignals, or one that asks the agent to end.
func (a *agent) handleSignal(received unix.Signal) {
	now := time.Now()
	switch received {
	case unix.SIGCONT:
		a.holdBackUntil = now.Add(holdBackAfterSIGCONT)
	case unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU:
		for _, at := range a.heldBack {
			at.warnedFromOutsideAt = now
		}
		for at := range a.running {
			at.warnedFromOutsideAt = now
		}
	default:
		a.leave("its agent got "+unix.SignalName(received), maxGrace)
		a.evictUnreported()
	}
}

func (at *attempt) wasWarnedFromOutside() bool {
	return !at.warnedFromOutsideAt.IsZero() && time.Since(at.warnedFromOutsideAt) < saveTime
}

// evictUnreported changes the results of the attempts that have ended in the last moment, as the signal that the agent
// has got may have reached them first.
func (a *agent) evictUnreported() {
	for _, result := range a.pending.results {
		if result.Outcome == pb.Outcome_OUTCOME_EXITED || result.Outcome == pb.Outcome_OUTCOME_SIGNALED {
			result.Outcome = pb.Outcome_OUTCOME_EVICTED
			result.Detail = a.leaving
		}
	}
}
