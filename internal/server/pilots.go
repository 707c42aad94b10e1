package server

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/pilot"
	"github.com/muster-hpc/muster/internal/resource"
	"github.com/muster-hpc/muster/internal/text"
	"github.com/muster-hpc/muster/internal/workspace"
)

const (
	// commandPatience bounds one of a batch system's commands.
	commandPatience = 2 * time.Minute
	// firstPoll is soon, to settle what an earlier server left, but late enough for live agents to have come back.
	firstPoll   = 4 * time.Second
	logInterval = 500 * time.Millisecond
)

func problem(err error) string {
	if err == nil {
		return ""
	}
	return text.Valid(err.Error())
}

func (s *Server) carryOut(order core.BatchOrder) {
	if order.Submit != nil {
		batchID, err := s.submit(order)
		s.Log.Printf("pool %s: pilot %d: submitted %q %s", order.Submit.Name, order.ID, batchID, problem(err))
		s.tell(func(c *core.Core) { c.PilotSubmitted(order.ID, batchID, problem(err)) })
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
	pool := order.Submit
	system, err := systems.Named(pool.System)
	if err != nil {
		return "", err
	}
	resources, limit := system.Wishes(pool)
	command, err := pilot.Prepare(order.ID, order.Tag, true, s.credentials, workspace.Ticket{
		Workspace: s.Workspace, System: pool.System, Setup: string(pool.Setup),
		Wishes: workspace.Wishes{Resources: resource.From(resources), Attributes: pool.Attributes, Time: limit, Check: string(pool.Check)},
	})
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(s.ctx, commandPatience)
	defer cancel()
	return system.Submit(ctx, batch.Launch{
		Pool: pool, Tag: order.Tag, Command: command, Log: s.Workspace.PilotLog(order.ID), Env: systems.Outside(os.Environ()),
	})
}

func jobOf(p core.PilotRef) batch.Job {
	return batch.Job{ID: p.BatchID, Tag: p.Tag, Adopted: p.Adopted}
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
	ctx, cancel := context.WithTimeout(s.ctx, commandPatience)
	defer cancel()
	return system.Cancel(ctx, jobOf(p))
}

func (s *Server) watched() (pilots []core.PilotRef) {
	s.with(func(c *core.Core) { pilots = c.Watched() })
	return pilots
}

// pollBatchSystems is the only caller of Query: once for each system in each interval, whoever is watching.
func (s *Server) pollBatchSystems() {
	for pause := min(firstPoll, s.Poll); s.pause(pause); pause = s.Poll {
		bySystem := map[string][]core.PilotRef{}
		for _, p := range s.watched() {
			// A connected agent says more than the batch system could.
			if p.Unheard && (!p.Adopted || slices.Contains(systems.Names(), p.System)) {
				bySystem[p.System] = append(bySystem[p.System], p)
			}
		}
		for name, pilots := range bySystem {
			if err := s.poll(name, pilots); err != nil {
				s.Log.Print(err)
			}
		}
	}
}

func (s *Server) poll(name string, pilots []core.PilotRef) error {
	system, err := systems.Named(name)
	if err != nil {
		return err
	}
	jobs := make([]batch.Job, len(pilots))
	for i, p := range pilots {
		jobs[i] = jobOf(p)
	}
	ctx, cancel := context.WithTimeout(s.ctx, commandPatience)
	defer cancel()
	statuses, err := system.Query(ctx, jobs)
	for i, status := range statuses {
		id, detail := pilots[i].ID, text.Valid(status.Detail)
		if status.State == batch.Ended || status.State == batch.Failed {
			if messages, _ := pilot.Messages(s.Workspace, id); messages != "" {
				detail += "\n" + messages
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
