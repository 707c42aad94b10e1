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
	return fmt.Sprintf("the workspace %s already has a server or a `muster run` (process %d on %s): wait for it, or use another workspace",
		e.Workspace, e.Holder.PID, e.Holder.Host)
}

// objection refuses to revoke the claim of a server that is at work.
func (s *Server) objection(claim journal.Claim) error {
	data, touched, err := claim.Read()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	busy := &BusyError{Workspace: s.Workspace}
	_ = json.Unmarshal(data, &busy.Holder) // An unreadable holder is out of sight.
	switch busy.Holder.Liveness() {
	case proc.Running:
		return busy
	case proc.Ended, proc.Suspended:
		return nil
	case proc.OutOfSight:
	}
	for began := time.Now(); time.Since(began) < watchTime && time.Since(touched) < staleTime; {
		time.Sleep(touchInterval / 5)
		if _, again, err := claim.Read(); err != nil {
			break
		} else if !again.Equal(touched) {
			return busy
		}
	}
	return nil
}

func (s *Server) showLife() {
	s.every(touchInterval, func() {
		if err := s.journal.Touch(); errors.Is(err, journal.ErrRevoked) {
			s.end(err)
		}
	})
}

// every pauses for the interval before each call, so calls never overlap or bunch up.
func (s *Server) every(interval time.Duration, do func()) {
	for s.pause(interval) {
		do()
	}
}

// pause reports whether the server still runs.
func (s *Server) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}
