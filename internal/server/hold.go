package server

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/store/journal"
)

// A commit that cannot be stored has had no effect, and agents keep all that they have sent. So the server goes back to
// what the journal holds, as after a crash, and puts work on hold. Then a cancel, a forget or a stop can be stored, in
// the reserve's room. While not even that can be stored, the server is stalled, and Server.problem is set.

// minFreeBytes is how much more than its reserve the workspace must take for work to go on.
const minFreeBytes = 64 << 10

type hold struct {
	reason error
	// neededBytes is the size of the commit that failed.
	neededBytes int
	triedAt     time.Time
}

func holdReason(cause error) error {
	return fmt.Errorf("the workspace cannot be written, and work is on hold until it can: %w\n"+
		"Free some room, or `muster cancel` a job and `muster forget` it", cause)
}

// putOnHold follows a failed commit. It reports false if work is on hold already, or the commit cannot be undone. The
// server is then stalled.
func (s *Server) putOnHold(failed core.Effects, current *commit, reason error) bool {
	s.goingOnHold.Lock()
	defer s.goingOnHold.Unlock()
	s.stall(current, reason)
	return s.hold == nil && s.rollBack(failed, reason)
}

// withSettledCore is withCore for the ways out of a full disk. They must not take the moment before a hold for a stall.
func (s *Server) withSettledCore(use func(*core.Core)) {
	s.goingOnHold.RLock()
	defer s.goingOnHold.RUnlock()
	s.withCore(use)
}

// stall fails those who wait for a commit that cannot be stored, or for the one after it, and refuses new requests.
func (s *Server) stall(current *commit, problem error) {
	if current.err != nil {
		return
	}
	s.Log.Error("a commit has failed", "error", problem)
	s.withCore(func(*core.Core) {
		s.problem = problem
		for _, pending := range []*commit{current, s.next} {
			if pending.err == nil {
				pending.err = problem
				close(pending.done)
			}
		}
	})
}

// rollBack takes a stalled server back to its last commit, and puts work on hold. It reports whether it could.
func (s *Server) rollBack(failed core.Effects, reason error) bool {
	if err := s.dropUnstored(failed); err != nil {
		return false
	}
	stored := core.New()
	if err := journal.Replay(s.Workspace.Journal(), stored.Apply); err != nil {
		return false
	}
	s.withCore(func(before *core.Core) {
		stored.SetTime(time.Now())
		stored.Serve(s.settings)
		stored.Hold(reason.Error())
		if stopping := before.Stopping(); stopping != "" {
			stored.Stop(stopping)
		}
		s.core = stored
		// Agents that are held back wait for this.
		close(s.next.started)
		s.next = newCommit()
		s.writing = nil
		s.problem = nil
		s.hold = &hold{reason: reason, neededBytes: max(minFreeBytes, len(failed.Output.Data)), triedAt: time.Now()}
		// The agents reconnect, and send again what has not been stored.
		s.closeSessions()
	})
	return true
}

func (s *Server) dropUnstored(failed core.Effects) error {
	// The output must stay for as long as a batch may point into it.
	if err := s.journal.DropUnstored(); err != nil {
		return err
	}
	return s.output.CutAt(failed.Output.Position)
}

// tryToEndHold ends a hold if there is room. It is for the commit loop, between commits.
func (s *Server) tryToEndHold() {
	if s.hold == nil {
		return
	}
	s.hold.triedAt = time.Now()
	_ = s.Workspace.FillReserve() // The try that follows finds out whether there is room.
	if err := s.output.Try(s.storedEnd, s.hold.neededBytes); err != nil {
		if isOutage(err) {
			_ = s.output.Reopen() // The next try shows whether that has helped.
		}
		return
	}
	s.Log.Info("the workspace can be written again")
	s.withCore(func(c *core.Core) {
		c.Hold("")
		s.hold = nil
	})
}
