package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

type pilot struct {
	id      uint32
	request *pb.PilotRequested
	// pool, and its shape and spec when the pilot was requested, are nil for an adopted allocation.
	pool                      *pool
	shape                     *shape
	spec                      *pb.PoolSpec
	batchID                   string
	requested, started, ended int64
	failed                    bool
	reason                    string
	nodes                     []*node
	served, cleared           bool
	off                       *offOrder

	// busy is set while a BatchOrder is under way.
	busy      bool
	note      string
	idleSince int64
	// After failing to clear it, the next try waits until clearAt.
	clearAt    int64
	clearPause time.Duration
}

// PilotRef is what the server needs to find a pilot in its batch system.
type PilotRef struct {
	ID                   uint32
	System, Tag, BatchID string
	// Adopted pilots are the user's own allocations, which muster never cancels.
	Adopted bool
	// Unheard pilots have no connected node, and Partial ones have nodes that have yet to join.
	Unheard, Partial bool
	Failed           bool
	Pool             *pb.PoolSpec
}

// BatchOrder asks the server to submit a pilot if Submit is set, and else to clear away one that has ended.
// The server answers with PilotSubmitted or PilotCleared.
type BatchOrder struct {
	PilotRef
	Submit bool
	// Others are the batch ids of the pool's other pilots, and the hosts that are of no use.
	Others []string
}

func (p *pilot) ref() PilotRef {
	return PilotRef{
		ID: p.id, System: p.request.System, Tag: p.request.Tag, BatchID: p.batchID,
		Adopted: p.pool == nil, Unheard: p.connected() == 0, Partial: p.awaited() > 0, Failed: p.failed, Pool: p.spec,
	}
}

func (p *pilot) countNodes(counts func(*node) bool) int {
	total := 0
	for _, n := range p.nodes {
		if n.gone == "" && counts(n) {
			total++
		}
	}
	return total
}

func (p *pilot) live() int      { return p.countNodes(func(*node) bool { return true }) }
func (p *pilot) connected() int { return p.countNodes(func(n *node) bool { return n.session != 0 }) }
func (p *pilot) ready() int     { return p.countNodes(func(n *node) bool { return n.reconciled }) }
func (p *pilot) working() bool  { return p.countNodes((*node).working) > 0 }

// awaited is how many nodes have yet to join.
func (p *pilot) awaited() int { return max(0, int(p.request.Nodes)-len(p.nodes)) }

// currentPilots returns those that have not ended.
func (c *Core) currentPilots() []*pilot {
	return slices.DeleteFunc(slices.Clone(c.openPilots), func(p *pilot) bool { return p.ended != 0 })
}

// Watched returns the pilots worth asking about. One that is being submitted is left out, since a batch system
// that does not list it yet says nothing about it.
func (c *Core) Watched() []PilotRef {
	var refs []PilotRef
	for _, p := range c.currentPilots() {
		if !p.busy && c.controls(p) {
			refs = append(refs, p.ref())
		}
	}
	return refs
}

// Adopt makes a pilot of an allocation that the user already has, and returns its number.
func (c *Core) Adopt(request *pb.AdoptRequest) (uint32, error) {
	if known, repeated := c.answers[request.Request]; repeated {
		return known.subject, nil
	}
	if c.stopping != "" {
		return 0, errStopping
	}
	p := c.requestPilot(request.Request, &pb.PilotRequested{System: request.System, Nodes: request.Nodes, Temporary: c.settings.Temporary})
	c.markSubmitted(p, request.BatchId)
	c.markStarted(p)
	return p.id, nil
}

func (c *Core) requestPilot(request string, requested *pb.PilotRequested) *pilot {
	requested.Pilot = uint32(len(c.pilots) + 1)
	requested.Tag = fmt.Sprintf("%s-%d", c.settings.TagPrefix, requested.Pilot)
	c.emit(&pb.Fact{Request: request, Kind: &pb.Fact_PilotRequested{PilotRequested: requested}})
	return c.pilots[requested.Pilot-1]
}

func (c *Core) markSubmitted(p *pilot, batchID string) {
	if p.batchID == "" && batchID != "" {
		c.emit(&pb.Fact{Kind: &pb.Fact_PilotSubmitted{PilotSubmitted: &pb.PilotSubmitted{Pilot: p.id, BatchId: batchID}}})
	}
}

func (c *Core) markStarted(p *pilot) {
	if p.started == 0 {
		p.note = ""
		c.emit(&pb.Fact{Kind: &pb.Fact_PilotStarted{PilotStarted: &pb.PilotStarted{Pilot: p.id}}})
	}
}

// PilotSubmitted answers a BatchOrder. problem is "" if the batch system took the pilot.
func (c *Core) PilotSubmitted(id uint32, batchID, problem string) {
	p := c.pilots[id-1]
	p.busy = false
	c.markSubmitted(p, batchID)
	// A submit command may time out though its job was queued; if that job has joined already, all is well.
	if problem != "" && len(p.nodes) == 0 {
		c.endPilot(p, true, problem)
	}
	c.Tick(0)
}

// PilotCleared answers a BatchOrder. problem is "" if the batch system no longer holds the pilot.
func (c *Core) PilotCleared(id uint32, problem string) {
	p := c.pilots[id-1]
	if p.busy, p.note = false, problem; problem != "" {
		p.clearPause = min(max(2*p.clearPause, firstBackOff), longestBackOff)
		p.clearAt = c.now + int64(p.clearPause)
		return
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_PilotCleared{PilotCleared: &pb.PilotCleared{Pilot: id}}})
}

// PilotSeen takes what the batch system says of a pilot that it still holds.
func (c *Core) PilotSeen(id uint32, batchID string, started bool) {
	if p := c.pilots[id-1]; p.ended == 0 {
		c.markSubmitted(p, batchID)
		if started {
			c.markStarted(p)
		}
	}
}

// PilotNote says what holds up a pilot with no nodes: its place in the queue, or its latest messages.
func (c *Core) PilotNote(id uint32, note string) {
	if p := c.pilots[id-1]; p.ended == 0 && len(p.nodes) == 0 {
		p.note = note
	}
}

// PilotOver takes word that a pilot has ended. A connected agent is better evidence, and overrules it.
func (c *Core) PilotOver(id uint32, failed bool, reason string) {
	if p := c.pilots[id-1]; p.connected() == 0 {
		c.endPilot(p, (failed || len(p.nodes) == 0) && p.off == nil, reason)
	}
}

// endIfDeserted ends a pilot whose last agent is known to have exited.
func (c *Core) endIfDeserted(p *pilot, failed bool) {
	if p != nil && p.live() == 0 && p.awaited() == 0 {
		c.endPilot(p, failed, cmp.Or(c.stopping, p.nodes[len(p.nodes)-1].gone))
	}
}

func (c *Core) endPilot(p *pilot, failed bool, reason string) {
	if p.ended != 0 {
		return
	}
	for _, n := range p.nodes {
		if n.gone == "" {
			c.order(n.session, &pb.Order{Kind: &pb.Order_Stop{Stop: reason}})
			c.removeNode(n, pb.Outcome_OUTCOME_LOST, "its pilot ended: "+reason)
		}
	}
	p.note = ""
	c.emit(&pb.Fact{Kind: &pb.Fact_PilotEnded{PilotEnded: &pb.PilotEnded{Pilot: p.id, Failed: failed, Reason: reason}}})
	c.clearIfDue(p)
}

// clearIfDue also covers a submission that failed: its job may have been queued all the same.
func (c *Core) clearIfDue(p *pilot) {
	if p.ended != 0 && !p.busy && c.now >= p.clearAt && c.controls(p) {
		p.busy = true
		c.effects.Batch = append(c.effects.Batch, BatchOrder{PilotRef: p.ref()})
	}
}

func (c *Core) applyPilotRequested(fact *pb.Fact, requested *pb.PilotRequested) error {
	if err := checkNext(c.pilots, "pilot", requested.Pilot); err != nil {
		return err
	}
	p := &pilot{id: requested.Pilot, request: requested, requested: fact.Time, idleSince: fact.Time}
	if requested.Pool != "" {
		if p.pool = c.pools[requested.Pool]; p.pool == nil {
			return c.noSuchPool(requested.Pool)
		}
		p.shape, p.spec = p.pool.shape, p.pool.spec
	}
	c.pilots, c.openPilots = append(c.pilots, p), append(c.openPilots, p)
	c.remember(fact, answer{subject: p.id})
	return nil
}

func (c *Core) changePilot(id uint32, change func(*pilot)) error {
	p, err := numbered(c.pilots, "pilot", id)
	if err == nil {
		change(p)
	}
	return err
}

func (p *pilot) add(n *node) {
	n.pilot, p.nodes, p.note = p, append(p.nodes, n), ""
	if p.pool != nil {
		p.shape.learn(n)
		if len(p.nodes) == 1 {
			p.pool.lastError = ""
		}
	}
}

// noteService accepts a nil pilot.
func (p *pilot) noteService() {
	if p != nil && !p.served {
		if p.served = true; p.pool != nil {
			p.pool.failures = 0
		}
	}
}

func (p *pilot) end(when int64, ended *pb.PilotEnded) {
	p.ended, p.failed, p.reason = when, ended.Failed, ended.Reason
	// Settings that have been changed since are not the pool's fault.
	if p.failed && p.pool != nil && p.shape == p.pool.shape {
		p.pool.failures++
		p.pool.failedAt, p.pool.lastError = when, p.reason
	}
}

func (c *Core) forgetBatchJob(p *pilot) {
	p.cleared = true
	c.openPilots = slices.DeleteFunc(c.openPilots, func(other *pilot) bool { return other == p })
}
