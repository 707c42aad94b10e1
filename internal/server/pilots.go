package server

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/node/pilot"
)

const (
	// commandTimeout bounds one of a batch system's commands.
	commandTimeout = 2 * time.Minute
	// firstPoll is soon, to settle what an earlier server left, but late enough for live agents to have come back.
	firstPoll   = 4 * time.Second
	promptPoll  = 500 * time.Millisecond
	logInterval = 500 * time.Millisecond
)

func problem(err error) string {
	if err == nil {
		return ""
	}
	return text.Valid(err.Error())
}

func (s *Server) carryOut(order core.BatchOrder) {
	if order.Submit {
		batchID, err := s.submit(order)
		s.Log.Printf("pool %s: pilot %d: submitted %q %s", order.Pool.Name, order.ID, batchID, problem(err))
		s.tell(func(c *core.Core) { c.PilotSubmitted(order.ID, batchID, problem(err)) })
		signal(s.submitted[order.System])
		return
	}
	err := s.cancel(order.PilotRef)
	if err == nil {
		pilot.RemoveFiles(s.Workspace, order.ID, order.Failed)
	} else {
		s.Log.Printf("pilot %d: %v", order.ID, err)
	}
	s.tell(func(c *core.Core) { c.PilotCleared(order.ID, problem(err)) })
}

func (s *Server) submit(order core.BatchOrder) (batchID string, err error) {
	pool := order.Pool
	system, err := systems.Named(pool.System)
	if err != nil {
		return "", err
	}
	files, err := pilot.Prepare(order.ID, true, s.credentials, pilot.Ticket(s.Workspace, system, pool))
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(s.ctx, commandTimeout)
	defer cancel()
	return system.Submit(ctx, batch.Launch{
		Pool: pool, Tag: order.Tag, Files: files, Env: systems.Outside(os.Environ()), Number: order.ID, Others: order.Others,
	})
}

func (s *Server) jobOf(p core.PilotRef) batch.Job {
	job := batch.Job{ID: p.BatchID, Tag: p.Tag, Adopted: p.Adopted, Pool: p.Pool, Files: pilot.Files(s.Workspace, p.ID, "")}
	if !p.Adopted {
		job.Binary, _ = pilot.OwnBinary(s.Workspace)
	}
	return job
}

func (s *Server) cancel(p core.PilotRef) error {
	if p.Adopted {
		return nil
	}
	system, err := systems.Named(p.System)
	if err != nil {
		return err
	}
	s.clearing <- struct{}{}
	defer func() { <-s.clearing }()
	ctx, cancel := context.WithTimeout(s.ctx, commandTimeout)
	defer cancel()
	return system.Cancel(ctx, batch.Job{ID: p.BatchID, Tag: p.Tag, Pool: p.Pool, Files: pilot.Files(s.Workspace, p.ID, "")})
}

func (s *Server) watched() (pilots []core.PilotRef) {
	s.with(func(c *core.Core) { pilots = c.Watched() })
	return pilots
}

// pollBatchSystem is the only caller of Query: once in each interval, whoever is watching. submitted is nil
// unless the system is a batch.Prompt.
func (s *Server) pollBatchSystem(system batch.System, submitted <-chan struct{}) {
	for pause := min(firstPoll, s.Poll); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-submitted:
			pause = min(pause, promptPoll)
			s.pause(pause)
		case <-time.After(pause):
		}
		// A connected agent says more than the batch system could.
		pilots := slices.DeleteFunc(s.watched(), func(p core.PilotRef) bool {
			return p.System != system.Name() || !p.Unheard && (submitted == nil || !p.Partial) || p.Adopted && submitted != nil
		})
		if len(pilots) > 0 {
			if err := s.poll(system, pilots); err != nil {
				s.Log.Print(err)
			}
		}
		if pause = min(pause+pause/2, s.Poll); submitted == nil {
			pause = s.Poll
		}
	}
}

func (s *Server) pollBatchSystems() {
	for _, system := range systems.All() {
		var submitted chan struct{}
		if _, prompt := system.(batch.Prompt); prompt {
			submitted = make(chan struct{}, 1)
			s.submitted[system.Name()] = submitted
		}
		go s.pollBatchSystem(system, submitted)
	}
}

func (s *Server) poll(system batch.System, pilots []core.PilotRef) error {
	jobs := make([]batch.Job, len(pilots))
	for i, p := range pilots {
		jobs[i] = s.jobOf(p)
	}
	ctx, cancel := context.WithTimeout(s.ctx, commandTimeout)
	defer cancel()
	statuses, err := system.Query(ctx, jobs)
	for i, status := range statuses {
		id, detail := pilots[i].ID, text.Valid(status.Detail)
		if status.State == batch.Ended || status.State == batch.Failed {
			if messages, _ := pilot.Messages(s.Workspace, id); messages != "" {
				detail += "\n" + messages
			} else if _, err := os.Stat(jobs[i].Log); err != nil && status.ID == "" && !pilots[i].Adopted {
				detail += "\nit wrote no log: it was removed while it waited, or its nodes do not see the workspace"
			}
			s.tell(func(c *core.Core) { c.PilotOver(id, status.State == batch.Failed, detail) })
			continue
		}
		s.tell(func(c *core.Core) {
			if c.PilotSeen(id, status.ID, status.State == batch.Running); status.State != batch.Running && detail != "" {
				c.PilotNote(id, detail)
			}
		})
	}
	return err
}

// readPilotLogs notices within a second that a pilot has failed to start, at no cost to the batch system.
func (s *Server) readPilotLogs() {
	for pause := logInterval; s.pause(pause); {
		read := 0
		for _, p := range s.watched() {
			if !p.Unheard {
				continue
			}
			read++
			switch messages, exited := pilot.Messages(s.Workspace, p.ID); {
			case exited:
				s.tell(func(c *core.Core) { c.PilotOver(p.ID, false, "its agents have exited\n"+messages) })
			case messages != "":
				s.tell(func(c *core.Core) {
					c.PilotSeen(p.ID, "", true)
					c.PilotNote(p.ID, messages)
				})
			}
		}
		// At most 50 files a second, for the sake of a shared file system.
		pause = max(logInterval, time.Duration(read)*time.Second/50)
	}
}
