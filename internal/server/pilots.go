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
	commandTimeout       = 2 * time.Minute
	maxConcurrentCancels = 4
	// firstPoll is soon, to settle what an earlier server left, but late enough for live agents to have come back.
	firstPoll = 4 * time.Second
	// promptPoll is how soon after a submission a batch.Prompt is asked.
	promptPoll  = 500 * time.Millisecond
	logInterval = 500 * time.Millisecond
	// maxLogsPerSecond is for the sake of a shared file system.
	maxLogsPerSecond = 50
)

// errorText words an error for a fact, in which "" stands for none.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return text.Valid(err.Error())
}

// submitPilot carries out an order to submit, and tells the core how that went.
func (s *Server) submitPilot(order core.BatchOrder) {
	batchID, err := s.submit(order)
	if err != nil {
		s.Log.Warn("cannot submit a pilot", "pool", order.Pool.Name, "pilot", order.ID, "error", err)
	} else {
		s.Log.Info("submitted a pilot", "pool", order.Pool.Name, "pilot", order.ID, "batch_id", batchID)
	}
	if batch.IsAtLimit(err) {
		s.notify(func(c *core.Core) { c.PilotAtLimit(order.ID, errorText(err)) })
		return
	}
	s.notify(func(c *core.Core) { c.PilotSubmitted(order.ID, batchID, errorText(err)) })
	signal(s.submitted[order.System])
}

func (s *Server) submit(order core.BatchOrder) (batchID string, err error) {
	system, err := systems.Named(order.Pool.System)
	if err != nil {
		return "", err
	}
	files, err := pilot.Prepare(order.ID, true, s.credentials, pilot.Ticket(s.Workspace, system, order.Pool))
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(s.ctx, commandTimeout)
	defer cancel()
	return system.Submit(ctx, batch.Launch{
		Pool:   order.Pool,
		Tag:    order.Tag,
		Files:  files,
		Env:    systems.Outside(os.Environ()),
		Number: order.ID,
		Others: order.Others,
	})
}

// clearPilot takes a pilot out of its batch system and removes its files, and tells the core how that went.
func (s *Server) clearPilot(order core.BatchOrder) {
	err := s.cancel(order.PilotRef)
	if err != nil {
		s.Log.Warn("cannot cancel a pilot", "pilot", order.ID, "error", err)
	} else {
		pilot.RemoveFiles(s.Workspace, order.ID, order.Failed)
	}
	s.notify(func(c *core.Core) { c.PilotCleared(order.ID, errorText(err)) })
}

func (s *Server) cancel(p core.PilotRef) error {
	if p.Adopted {
		return nil
	}
	system, err := systems.Named(p.System)
	if err != nil {
		return err
	}
	s.cancelSlots <- struct{}{}
	defer func() { <-s.cancelSlots }()
	ctx, cancel := context.WithTimeout(s.ctx, commandTimeout)
	defer cancel()
	return system.Cancel(ctx, s.batchJob(p))
}

func (s *Server) batchJob(p core.PilotRef) batch.Job {
	files := pilot.Files(s.Workspace, p.ID, "")
	return batch.Job{ID: p.BatchID, Tag: p.Tag, Adopted: p.Adopted, Pool: p.Pool, Files: files}
}

func (s *Server) watchedPilots() (pilots []core.PilotRef) {
	s.withCore(func(c *core.Core) { pilots = c.Watched() })
	return pilots
}

func (s *Server) startPollers() {
	for _, system := range systems.All() {
		var submitted chan struct{}
		if _, isPrompt := system.(batch.Prompt); isPrompt {
			submitted = make(chan struct{}, 1)
			s.submitted[system.Name()] = submitted
		}
		go s.pollLoop(system, submitted)
	}
}

// pollLoop is the only caller of Query, so a system is asked once in each interval, however many clients watch.
// A batch.Prompt is asked soon after a submission, and then less and less often. submitted is nil for other systems.
func (s *Server) pollLoop(system batch.System, submitted <-chan struct{}) {
	isPrompt := submitted != nil
	interval := min(firstPoll, s.Poll)
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-submitted:
			interval = min(interval, promptPoll)
			s.sleep(interval)
		case <-time.After(interval):
		}
		pilots := slices.DeleteFunc(s.watchedPilots(), func(p core.PilotRef) bool {
			return p.System != system.Name() || !needsPoll(p, isPrompt)
		})
		if len(pilots) > 0 {
			s.poll(system, pilots)
		}
		if isPrompt {
			interval = min(interval+interval/2, s.Poll)
		} else {
			interval = s.Poll
		}
	}
}

// needsPoll is false of most pilots at work, as a connected agent says more than the batch system could.
func needsPoll(p core.PilotRef, isPrompt bool) bool {
	if !isPrompt {
		return p.Unheard
	}
	lacksAgents := p.Unheard || p.Partial
	return lacksAgents && !p.Adopted
}

func (s *Server) poll(system batch.System, pilots []core.PilotRef) {
	jobs := make([]batch.Job, len(pilots))
	for i, p := range pilots {
		jobs[i] = s.batchJob(p)
		if !p.Adopted {
			jobs[i].Binary, _ = pilot.OwnBinary(s.Workspace)
		}
	}
	ctx, cancel := context.WithTimeout(s.ctx, commandTimeout)
	defer cancel()
	statuses, err := system.Query(ctx, jobs)
	if err != nil {
		s.Log.Warn("cannot query a batch system", "system", system.Name(), "error", err)
	}
	for i, status := range statuses {
		s.noteStatus(pilots[i].ID, jobs[i], status)
	}
}

func (s *Server) noteStatus(id uint32, job batch.Job, status batch.Status) {
	detail := text.Valid(status.Detail)
	if status.State == batch.Ended || status.State == batch.Failed {
		detail = s.explainEnd(id, job, status)
		s.notify(func(c *core.Core) { c.PilotOver(id, status.State == batch.Failed, detail) })
		return
	}
	isRunning := status.State == batch.Running
	s.notify(func(c *core.Core) {
		c.PilotSeen(id, status.ID, isRunning)
		if !isRunning && detail != "" {
			c.PilotNote(id, detail)
		}
	})
}

// explainEnd adds what a pilot's log says to the batch system's account of its end.
func (s *Server) explainEnd(id uint32, job batch.Job, status batch.Status) string {
	account := text.Valid(status.Detail)
	if messages, _ := pilot.Messages(s.Workspace, id); messages != "" {
		return pilot.ExplainEnd(account, messages)
	}
	hasVanished := status.ID == "" && !job.Adopted
	if _, err := os.Stat(job.Log); err != nil && hasVanished {
		return account + "\nit wrote no log: it was removed while it waited, or its nodes do not see the workspace"
	}
	return account
}

// readPilotLogs notices within a second that a pilot has failed to start, at no cost to the batch system.
func (s *Server) readPilotLogs() {
	interval := logInterval
	for s.sleep(interval) {
		logs := 0
		for _, p := range s.watchedPilots() {
			if p.Unheard {
				s.readPilotLog(p.ID)
				logs++
			}
		}
		interval = max(logInterval, time.Duration(logs)*time.Second/maxLogsPerSecond)
	}
}

func (s *Server) readPilotLog(id uint32) {
	messages, exited := pilot.Messages(s.Workspace, id)
	switch {
	case exited:
		s.notify(func(c *core.Core) { c.PilotOver(id, false, pilot.ExplainEnd("its agents have exited", messages)) })
	case messages != "":
		s.notify(func(c *core.Core) {
			c.PilotSeen(id, "", true)
			c.PilotNote(id, messages)
		})
	}
}
