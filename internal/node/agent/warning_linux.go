package agent

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const warnedReason = "its pilot was about to end"

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// warnAt is when the attempt is to get its signal, or zero if it is not.
func (at *attempt) warnAt() time.Time {
	a, template := at.agent, at.template
	ends := a.ends
	if at.part != nil {
		// All members are warned at once, by the node that ends first.
		ends, template = earliest(ends, at.part.ends), at.part.template
	}
	if template.Warning != nil {
		ends = earliest(ends, a.evictionAt)
	}
	switch limit := time.Duration(template.TimeLimit); {
	case ends.IsZero() || at.warned || at.scaffold || at.relay != nil || at.endedAs != 0 || limit > 0 && at.started.Add(limit).Before(ends):
		return time.Time{}
	case template.Warning != nil:
		return ends.Add(-time.Duration(template.Warning.Lead))
	}
	usual := ends.Add(-spec.DefaultLead(ends.Sub(a.began)))
	if promised := at.started.Add(time.Duration(template.MinTime)); promised.After(usual) {
		return promised
	}
	return usual
}

// giveWarnings looks at the attempts only when one is due.
func (a *agent) giveWarnings(now time.Time) {
	if a.nextWarning.IsZero() || now.Before(a.nextWarning) {
		return
	}
	a.nextWarning = time.Time{}
	for at := range a.running {
		if stop := at.stop; stop.due.After(now) {
			a.nextWarning = earliest(a.nextWarning, stop.due)
		} else if !stop.due.IsZero() {
			at.stop = pendingStop{}
			at.end(stop.as, stop.grace)
		}
		if due := at.warnAt(); due.After(now) {
			a.nextWarning = earliest(a.nextWarning, due)
		} else if !due.IsZero() && at.process != nil {
			at.warn()
		}
	}
}

func (at *attempt) warn() {
	at.warned = true
	at.mute()
	warning := at.template.Warning
	if warning == nil {
		at.agent.supervisor.Warn(at.process, unix.SIGTERM)
		return
	}
	if at.part != nil {
		at.part.warned = true
		at.part.say(&pb.PartReport{Warned: true})
	}
	at.agent.supervisor.Warn(at.process, unix.Signal(warning.Signal))
}

// A pendingStop ends an attempt that has been given time to heed its warning.
type pendingStop struct {
	due   time.Time
	as    pb.Outcome
	grace time.Duration
}

// evict ends the attempt within a time. One that has a --signal gets that first, and most of the time to save its work.
func (at *attempt) evict(as pb.Outcome, within time.Duration) {
	warning := at.template.Warning
	hasHadTime := at.warned && at.stop.due.IsZero()
	if warning == nil || at.process == nil || at.relay != nil || at.endedAs != 0 || hasHadTime {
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
		at.agent.nextWarning = earliest(at.agent.nextWarning, due)
	}
}

// heedWarning changes the result of an attempt that has ended after its warning. It may have saved its work and exited with 0.
func (at *attempt) heedWarning(result *pb.Result) {
	if at.template.Warning != nil && at.part != nil {
		// The other members may still be saving theirs, so this one must not stop them. The server knows of the warning.
		result.ExitCode = 0
	} else {
		result.Outcome = pb.Outcome_OUTCOME_EVICTED
	}
}

// tooLate reports whether time has run out for a task since the server placed it.
func (a *agent) tooLate(template *pb.Template) bool {
	least := max(time.Duration(template.MinTime), time.Duration(template.Warning.GetLead()))
	if least == 0 {
		least = spec.DefaultLead(a.ends.Sub(a.began))
	}
	return !a.ends.IsZero() && time.Until(a.ends) < least
}
