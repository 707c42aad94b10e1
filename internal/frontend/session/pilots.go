package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/pilot"
)

// A submittedPilot is one that this process has submitted for its own job, and that ends with it.
type submittedPilot struct {
	id     uint32
	system batch.System
	job    batch.Job
}

// OpenWithPilots takes the workspace's server or starts a temporary one, and submits a pilot of each description. It
// returns when all their nodes have joined.
func (o Opener) OpenWithPilots(ctx context.Context, pilots []*pb.PoolSpec) (*Session, error) {
	s, isUp, err := o.joinOrMake(ctx)
	if err != nil {
		return nil, err
	}
	if !isUp {
		if err := s.serve(os.Getenv(ListenVariable)); err != nil {
			return s.closeOnError(err)
		}
	}
	for _, description := range pilots {
		if err := s.submitPilot(ctx, description); err != nil {
			return s.closeOnError(err)
		}
	}
	for _, p := range s.submitted {
		if err := s.awaitPilot(s.Watching(ctx), p); err != nil {
			return s.closeOnError(err)
		}
	}
	return s, nil
}

func (s *Session) submitPilot(ctx context.Context, description *pb.PoolSpec) error {
	system, err := systems.Named(description.System)
	if err != nil {
		return err
	}
	place := Place{System: system.Name(), Nodes: int(description.Nodes)}
	id, files, err := s.register(ctx, place, true, pilot.Ticket(s.Dir, system, description))
	if err != nil {
		return err
	}
	if err := os.WriteFile(files.Log, nil, 0o600); err != nil {
		return err
	}
	job := batch.Job{Tag: "muster-" + strings.ToLower(rand.Text()[:12]), Pool: description, Files: files}
	job.ID, err = system.Submit(ctx, batch.Launch{Pool: description, Tag: job.Tag, Files: files, Tied: true})
	// A submission that has failed may still have left a job to cancel.
	s.submitted = append(s.submitted, submittedPilot{id, system, job})
	return cmp.Or(context.Cause(ctx), err)
}

func (s *Session) awaitPilot(ctx context.Context, submitted submittedPilot) error {
	said := ""
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		pilots, err := s.Pilots(ctx)
		if err != nil {
			return err
		}
		p := pilots[submitted.id-1]
		if p.Connected >= p.Nodes {
			return nil
		}
		statuses, err := submitted.system.Query(ctx, []batch.Job{submitted.job})
		if err != nil {
			return err
		}
		status := statuses[0]
		detail := strings.TrimSpace(status.Detail + "\n" + p.Reason)
		hasEnded := status.State == batch.Ended || status.State == batch.Failed || p.State != "running"
		if hasEnded {
			return fmt.Errorf("%w: %s", errNoAgent, detail)
		}
		if detail != said && time.Since(began) > slowStartTime {
			s.say("waiting for %s: %s", submitted.system.Name(), detail)
			said = detail
		}
	}
}

// giveBack also ends the pilot on a server that lasts, which would otherwise wait for nodes that never joined.
func (s *Session) giveBack(p submittedPilot) {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	_ = p.system.Cancel(ctx, p.job)
	if s.IsTemporary() {
		return
	}
	if file, err := os.OpenFile(p.job.Log, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = fmt.Fprintln(file, batch.EndMark)
		_ = file.Close()
	}
}
