package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	touchInterval = time.Second
	// A holder on another host is taken for dead if its claim stays untouched while we watch for watchTime, or
	// has been for staleTime by our own clock. A wrong guess costs no data: the holder finds its claim revoked.
	watchTime = 5 * time.Second
	staleTime = 5 * time.Minute
)

// BusyError means that the workspace has a live server.
type BusyError struct {
	Workspace workspace.Dir
	Holder    proc.Identity
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("the workspace %s already has a server or a `muster run` (process %d on %s): "+
		"wait for it, or use another workspace", e.Workspace, e.Holder.PID, e.Holder.Host)
}

// refuseIfAlive returns the check that keeps the journal from revoking the claim of a server that is at work.
func refuseIfAlive(dir workspace.Dir) func(journal.Claim) error {
	return func(claim journal.Claim) error {
		holder, touched, err := claim.Read()
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		busy := &BusyError{Workspace: dir}
		_ = json.Unmarshal(holder, &busy.Holder) // An unreadable holder is out of sight.
		switch busy.Holder.Liveness() {
		case proc.Running:
			return busy
		case proc.OutOfSight:
			if isKeptFresh(claim, touched) {
				return busy
			}
		case proc.Ended, proc.Suspended:
		}
		return nil
	}
}

// isKeptFresh watches a claim whose holder is on another host. One change is no proof, as the time before it may have
// come from a cache.
func isKeptFresh(claim journal.Claim, touched time.Time) bool {
	touched, changed := awaitTouch(claim, touched)
	if changed {
		_, changed = awaitTouch(claim, touched)
	}
	return changed
}

func awaitTouch(claim journal.Claim, touched time.Time) (latest time.Time, changed bool) {
	began := time.Now()
	for time.Since(began) < watchTime && time.Since(touched) < staleTime {
		time.Sleep(touchInterval / 5)
		_, latest, err := claim.Read()
		if err != nil {
			break
		}
		if !latest.Equal(touched) {
			return latest, true
		}
	}
	return touched, false
}

// keepClaimFresh shows other hosts that this server lives, and ends it once another has taken over.
func (s *Server) keepClaimFresh() {
	for s.sleep(touchInterval) {
		if err := s.journal.Touch(); errors.Is(err, journal.ErrRevoked) {
			s.end(err)
		}
	}
}
