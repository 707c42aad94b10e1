package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/pilot"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// launchTries covers a batch system that now and then drops the connection that starts a step.
	launchTries = 3
	// Work starts when all nodes have joined, or when none has for stragglerTime.
	stragglerTime    = 15 * time.Second
	firstNodeTimeout = 5 * time.Minute
	slowStartTime    = 5 * time.Second
	exitTimeout      = 10 * time.Second
	// reconnectTime is how long agents that outlived a server take to find the next, if one of their tries times out.
	reconnectTime = 10 * time.Second
)

var errNoAgent = errors.New("no agent could be started")

// An ownPilot is the pilot that this process has made of its allocation or machine.
type ownPilot struct {
	id int
	// Closing lifeline ends its agents. It is nil for a pilot that outlives this process.
	lifeline *os.File
	process  *os.Process
	exited   chan struct{}
}

// Place is an allocation, or this machine, as the server lists it.
type Place struct {
	System, ID string
	Nodes      int
}

// PlaceOf takes nil for this machine. It returns the names even with an error.
func PlaceOf(allocation batch.Allocation) (Place, error) {
	if allocation == nil {
		hostname, _ := os.Hostname()
		return Place{systems.Local.Name(), text.Valid(hostname), 1}, nil
	}
	nodes, err := allocation.Nodes()
	return Place{allocation.System(), text.Valid(allocation.ID()), nodes}, conn.Invalid(err)
}

// AddHere adds this allocation or machine to a server that lasts, unless that has it already.
func (s *Session) AddHere(ctx context.Context, settings workspace.NodeSettings) error {
	allocation := systems.Current()
	// A pilot that the server knows, but that has no node connected, may have agents that are about to reconnect.
	deadline := time.Now().Add(reconnectTime)
	for time.Now().Before(deadline) {
		existing, found, err := s.findAdopted(ctx, allocation)
		if err != nil {
			return err
		}
		if !found {
			break
		}
		if existing.Connected > 0 {
			s.say("its nodes are already here, as pilot %d", existing.ID)
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	started, err := s.adopt(ctx, allocation, settings, false)
	if err != nil {
		return err
	}
	return s.sayAdded(ctx, started.id)
}

func (s *Session) sayAdded(ctx context.Context, pilotID int) error {
	nodes, err := s.Nodes(ctx)
	if err != nil {
		return err
	}
	var count int
	var total resource.Amount
	for _, node := range nodes {
		if node.Pilot != nil && *node.Pilot == pilotID {
			count++
			total = total.Plus(1, resource.From(view.EncodeResources(node.Resources)))
		}
	}
	s.say("added %s: %s", text.Count(count, "node"), total)
	return nil
}

// findAdopted returns the newest running pilot that is this allocation or machine.
func (s *Session) findAdopted(ctx context.Context, allocation batch.Allocation) (_ view.Pilot, found bool, _ error) {
	place, _ := PlaceOf(allocation)
	pilots, err := s.Pilots(ctx)
	if err != nil {
		return view.Pilot{}, false, err
	}
	for _, p := range slices.Backward(pilots) {
		isHere := p.System == place.System && p.BatchID == place.ID
		if isHere && p.State == "running" {
			return p, true, nil
		}
	}
	return view.Pilot{}, false, nil
}

// adopt starts an agent on each node, and returns when they have joined. Tied agents end with this process.
func (s *Session) adopt(
	ctx context.Context, allocation batch.Allocation, settings workspace.NodeSettings, tied bool,
) (*ownPilot, error) {
	if repeating, ok := allocation.(batch.Repeating); ok && repeating.Copies() > 1 {
		return nil, conn.Invalidf("this is one of %d copies of muster, and each would use every node of the allocation: "+
			"start it once, from the job's script", repeating.Copies())
	}
	for try := 1; ; try++ {
		started, err := s.launch(ctx, allocation, settings, tied)
		if err != nil {
			return nil, err
		}
		err = s.awaitNodes(ctx, started.id)
		mayTryAgain := errors.Is(err, errNoAgent) && try < launchTries && allocation != nil
		if !mayTryAgain {
			return started, err
		}
		started.stop()
	}
}

// register tells the server of a pilot that this process starts, and writes the pilot's files.
func (s *Session) register(ctx context.Context, place Place, copyBinary bool, ticket workspace.Ticket) (
	id uint32, _ batch.Files, _ error,
) {
	owner, err := wire.ReadCredentials(s.Dir.Key())
	if err != nil {
		return 0, batch.Files{}, err
	}
	response, err := s.Server.Adopt(ctx, &pb.AdoptRequest{
		Request: conn.NewRequestID(), System: place.System, BatchId: place.ID, Nodes: uint32(place.Nodes),
	})
	if err != nil {
		return 0, batch.Files{}, cmp.Or(context.Cause(ctx), conn.Cause(err))
	}
	files, err := pilot.Prepare(response.Pilot, copyBinary, owner, ticket)
	return response.Pilot, files, err
}

// launch registers this allocation or machine as a pilot, and starts the process that starts its agents.
func (s *Session) launch(
	ctx context.Context, allocation batch.Allocation, settings workspace.NodeSettings, tied bool,
) (*ownPilot, error) {
	place, err := PlaceOf(allocation)
	if err != nil {
		return nil, err
	}
	ticket := workspace.Ticket{Workspace: s.Dir, System: place.System, NodeSettings: settings}
	id, files, err := s.register(ctx, place, allocation != nil, ticket)
	if err != nil {
		return nil, err
	}
	started := &ownPilot{id: int(id), exited: make(chan struct{})}
	words := batch.RunnableHere(files.Command("here"))
	var stdin *os.File
	if tied {
		stdin, started.lifeline, err = os.Pipe()
		if err != nil {
			return nil, err
		}
		defer func() { _ = stdin.Close() }()
		words = append(words, "--tied")
	}
	command, err := batch.Detach(words, os.Environ(), stdin, files.Log)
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

// awaitNodes returns when all of a pilot's nodes have joined, or when some have and the rest are late.
func (s *Session) awaitNodes(ctx context.Context, pilotID int) error {
	began := time.Now()
	var lastJoin time.Time
	var joined int
	var hasWarned bool
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 100*time.Millisecond) {
		pilots, err := s.Pilots(ctx)
		if err != nil {
			return err
		}
		p := pilots[pilotID-1]
		if p.Connected > joined {
			joined = p.Connected
			lastJoin = time.Now()
		}
		isSlow := joined == 0 && time.Since(began) > slowStartTime
		hasMessages := p.Reason != "" && !hasWarned
		switch {
		case joined >= p.Nodes:
			return nil
		case p.State != "running":
			return fmt.Errorf("%w: %s", errNoAgent, p.Reason)
		case joined == 0 && time.Since(began) > firstNodeTimeout:
			return fmt.Errorf("no agent has joined in time: %s", cmp.Or(p.Reason, "they wrote no messages"))
		case isSlow && hasMessages:
			s.say("still waiting for the agents:\n%s", p.Reason)
			hasWarned = true
		case joined > 0 && time.Since(lastJoin) > stragglerTime:
			messages, _ := pilot.Messages(s.Dir, uint32(p.ID))
			s.say("warning: going on with %d of %d nodes:\n%s", joined, p.Nodes, messages)
			return nil
		}
		time.Sleep(pause)
	}
}

// disconnect makes a tied pilot's agents end, and does not wait for that.
func (p *ownPilot) disconnect() { _ = p.lifeline.Close() }

// stop returns when a tied pilot's processes have exited.
func (p *ownPilot) stop() {
	p.disconnect()
	select {
	case <-p.exited:
	case <-time.After(exitTimeout):
		// It leads a process group, which holds the batch system's launcher too.
		_ = syscall.Kill(-p.process.Pid, syscall.SIGTERM)
	}
}
