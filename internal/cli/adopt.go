package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/inside"
	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// launchTries covers a batch system that now and then drops the connection that starts a step.
	launchTries = 3
	// Work starts when all nodes have joined, or when none has for stragglerTime.
	stragglerTime    = 15 * time.Second
	firstNodeTime    = 5 * time.Minute
	slowStartTime    = 5 * time.Second
	pilotExitTimeout = 10 * time.Second
)

// An adoption is the pilot that this process has made of its allocation or machine.
type adoption struct {
	pilot int
	// lifeline is nil for a pilot that outlives this process.
	lifeline *os.File
	process  *os.Process
	exited   chan struct{}
}

// place names an allocation, or this machine if it is nil, as the server lists it.
func place(allocation batch.Allocation) (system, batchID string, nodes int, err error) {
	if allocation != nil {
		nodes, err = allocation.Nodes()
		return allocation.System(), text.Valid(allocation.ID()), nodes, usage(err)
	}
	hostname, _ := os.Hostname()
	return systems.Local.Name(), text.Valid(hostname), 1, nil
}

// findAdopted returns the newest running pilot that is this allocation or machine, or nil.
func findAdopted(ctx context.Context, c *client.Client, allocation batch.Allocation) (found *client.Pilot, err error) {
	system, batchID, _, _ := place(allocation)
	pilots, err := c.Pilots(ctx)
	for _, p := range pilots {
		if p.System == system && p.BatchID == batchID && p.State == "running" {
			found = &p
		}
	}
	return found, err
}

// adopt starts an agent on each node, and returns when they have joined. Tied agents end with this process.
func (a *app) adopt(ctx context.Context, c *client.Client, allocation batch.Allocation, settings workspace.NodeSettings, tied bool) (*adoption, error) {
	if repeating, ok := allocation.(batch.Repeating); ok && repeating.Copies() > 1 {
		return nil, usagef("this is one of %d copies of muster, and each would use every node of the allocation: start it once, not under srun",
			repeating.Copies())
	}
	for try := 1; ; try++ {
		started, err := launch(ctx, c, allocation, settings, tied)
		if err != nil {
			return nil, err
		}
		err = a.awaitNodes(ctx, c, started)
		if !errors.Is(err, errNoAgent) || try == launchTries || allocation == nil {
			return started, err
		}
		started.wait()
	}
}

func launch(ctx context.Context, c *client.Client, allocation batch.Allocation, settings workspace.NodeSettings, tied bool) (*adoption, error) {
	system, batchID, nodes, err := place(allocation)
	if err != nil {
		return nil, err
	}
	dir, server := workspace.Dir(c.Workspace()), inside.Of(c).Server
	response, err := server.Adopt(ctx, &pb.AdoptRequest{Request: remote.NewRequestID(), System: system, BatchId: batchID, Nodes: uint32(nodes)})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), remote.Cause(err))
	}
	owner, err := wire.ReadCredentials(dir.Key())
	if err != nil {
		return nil, err
	}
	files, err := pilot.Prepare(response.Pilot, allocation != nil, owner, workspace.Ticket{Workspace: dir, System: system, NodeSettings: settings})
	if err != nil {
		return nil, err
	}
	started := &adoption{pilot: int(response.Pilot), exited: make(chan struct{})}
	words := files.Command("here")
	var stdin *os.File
	if tied {
		if stdin, started.lifeline, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer func() { _ = stdin.Close() }()
		words = append(words, "--tied")
	}
	command, err := batch.Detach(words, os.Environ(), stdin, dir.PilotLog(response.Pilot))
	if err != nil {
		return nil, fmt.Errorf("cannot start the agents: %w", err)
	}
	started.process = command.Process
	go func() {
		_ = command.Wait()
		close(started.exited)
	}()
	return started, nil
}

var errNoAgent = errors.New("no agent could be started")

func (a *app) awaitNodes(ctx context.Context, c *client.Client, started *adoption) error {
	began, lastJoin, joined, warned := time.Now(), time.Now(), 0, false
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 100*time.Millisecond) {
		pilots, err := c.Pilots(ctx)
		if err != nil {
			return err
		}
		p := pilots[started.pilot-1]
		if p.Connected > joined {
			joined, lastJoin = p.Connected, time.Now()
		}
		switch {
		case joined >= p.Nodes:
			return nil
		case p.State != "running":
			return fmt.Errorf("%w: %s", errNoAgent, p.Reason)
		case joined == 0 && time.Since(began) > firstNodeTime:
			return fmt.Errorf("no agent has joined in time: %s", cmp.Or(p.Reason, "they wrote no messages"))
		case joined == 0 && time.Since(began) > slowStartTime && p.Reason != "" && !warned:
			a.say("still waiting for the agents:\n%s", p.Reason)
			warned = true
		case joined > 0 && time.Since(lastJoin) > stragglerTime:
			messages, _ := pilot.Messages(workspace.Dir(c.Workspace()), uint32(p.ID))
			a.say("warning: going on with %d of %d nodes:\n%s", joined, p.Nodes, messages)
			return nil
		}
		time.Sleep(pause)
	}
}

func (d *adoption) cut() { _ = d.lifeline.Close() }

// wait returns when a tied pilot's processes have exited.
func (d *adoption) wait() {
	d.cut()
	select {
	case <-d.exited:
	case <-time.After(pilotExitTimeout):
		// It leads a process group, which holds the batch system's launcher too.
		_ = syscall.Kill(-d.process.Pid, syscall.SIGTERM)
	}
}
