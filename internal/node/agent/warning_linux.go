package agent

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A warning is a signal that tells a task that its node is about to end: its --signal, or else SIGTERM.

const warnedReason = "its pilot was about to end"

// warnAt is when the attempt is to get its warning, or zero if it is not.
func (at *attempt) warnAt() time.Time {
	alreadyTold := at.warned || at.wasEnded()
	if alreadyTold || at.belongsToMPI() {
		return time.Time{}
	}
	a := at.agent
	template := at.template
	nodeEnds := a.endsAt
	if at.part != nil {
		// All members are warned at once, by the node that ends first.
		template = at.part.template
		nodeEnds = earliest(nodeEnds, at.part.endsAt)
	}
	if template.Warning != nil {
		nodeEnds = earliest(nodeEnds, a.evictionAt)
	}
	limit := time.Duration(template.TimeLimit)
	timesOutFirst := limit > 0 && at.started.Add(limit).Before(nodeEnds)
	if nodeEnds.IsZero() || timesOutFirst {
		return time.Time{}
	}
	if template.Warning != nil {
		return nodeEnds.Add(-time.Duration(template.Warning.Lead))
	}
	usual := nodeEnds.Add(-spec.DefaultLead(nodeEnds.Sub(a.joinedAt)))
	promised := at.started.Add(time.Duration(template.MinTime))
	return latest(usual, promised)
}

// warnBy has giveWarnings look at the attempts at the given time, or sooner. A zero time changes nothing.
func (a *agent) warnBy(due time.Time) { a.nextWarning = earliest(a.nextWarning, due) }

// giveWarnings gives the warnings that are due, and ends the attempts whose time after a warning is up.
func (a *agent) giveWarnings(now time.Time) {
	if a.nextWarning.IsZero() || now.Before(a.nextWarning) {
		return
	}
	a.nextWarning = time.Time{}
	for at := range a.running {
		if stop := at.stop; stop.due.After(now) {
			a.warnBy(stop.due)
		} else if !stop.due.IsZero() {
			at.stop = pendingStop{}
			at.end(stop.as, stop.grace)
		}
		if due := at.warnAt(); due.After(now) {
			a.warnBy(due)
		} else if !due.IsZero() && at.process != nil {
			at.warn()
		}
	}
}

func (at *attempt) warn() {
	at.warned = true
	at.stopReadingChannel()
	warning := at.template.Warning
	if warning == nil {
		at.agent.supervisor.Warn(at.process, unix.SIGTERM)
		return
	}
	if at.part != nil {
		at.part.warned = true
		at.part.report(&pb.PartReport{Warned: true})
	}
	if at.notices != nil {
		at.warnScript()
		return
	}
	at.agent.supervisor.Warn(at.process, unix.Signal(warning.Signal))
}

// A pendingStop ends an attempt that has been given time to act on its warning.
type pendingStop struct {
	due   time.Time
	as    pb.Outcome
	grace time.Duration
}

// evict ends the attempt within a time. One that has a --signal gets that first, and most of the time to save its work.
func (at *attempt) evict(as pb.Outcome, within time.Duration) {
	warning := at.template.Warning
	canSave := warning != nil && at.process != nil && at.relay == nil
	hasHadItsTime := at.wasEnded() || at.warned && at.stop.due.IsZero()
	if !canSave || hasHadItsTime {
		at.end(as, min(within, at.grace()))
		return
	}
	if !at.warned {
		at.warn()
	}
	grace := min(within/2, at.grace())
	due := time.Now().Add(min(time.Duration(warning.Lead), within-grace))
	if at.stop.due.IsZero() || due.Before(at.stop.due) {
		at.stop = pendingStop{due, as, grace}
		at.agent.warnBy(due)
	}
}
