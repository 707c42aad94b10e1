package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/store/journal"
)

// A commit that cannot be stored has had no effect, and agents keep all that they have sent. So the server goes back to what the
// journal holds, as after a crash, and puts work on hold. Then a cancel, a forget or a stop can be stored, in the reserve's room.

// leastRoom is how much more than its reserve the workspace must take for work to go on.
const leastRoom = 64 << 10

type hold struct {
	reason error
	// needs is the size of the commit that failed.
	needs   int
	triedAt time.Time
}

func holdReason(cause error) error {
	return fmt.Errorf("the workspace cannot be written, and work is on hold until it can: %w\n"+
		"Free some room, or `muster cancel` a job and `muster forget` it", cause)
}

// rollBack reports whether it has taken the server back to its last commit.
func (s *Server) rollBack(failed core.Effects, current *commit, cause error) bool {
	reason := holdReason(cause)
	s.stall(current, reason)
	stored := core.New()
	if s.dropUnstored(failed) != nil || journal.Replay(s.Workspace.Journal(), stored.Apply) != nil {
		return false
	}
	s.with(func(before *core.Core) {
		stored.SetTime(time.Now())
		stored.Serve(s.settings)
		stored.Hold(reason.Error())
		if stopping := before.Stopping(); stopping != "" {
			stored.Stop(stopping)
		}
		close(s.next.taken)
		s.core, s.next, s.writing, s.problem = stored, newCommit(), nil, nil
		s.hold = &hold{reason: reason, needs: max(leastRoom, len(failed.Output.Data)), triedAt: time.Now()}
		// Their agents send again what has not been stored.
		s.closeSessions()
	})
	return true
}

func (s *Server) dropUnstored(failed core.Effects) error {
	return errors.Join(s.journal.DropUnstored(), s.output.CutAt(failed.Output.Position))
}

// tryToGoOn ends a hold once there is room. It is for the commit loop, between commits.
func (s *Server) tryToGoOn() {
	if s.hold == nil {
		return
	}
	s.hold.triedAt = time.Now()
	_ = s.Workspace.FillReserve() // The try that follows finds out whether there is room.
	if s.output.Try(s.storedEnd, s.hold.needs) != nil {
		return
	}
	s.Log.Print("the workspace can be written again")
	s.with(func(c *core.Core) {
		c.Hold("")
		s.hold = nil
	})
}
