package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/core/provision"
	"github.com/muster-hpc/muster/internal/model/pb"
)

type pilot struct {
	id      uint32
	request *pb.PilotRequested
	// pool, and its shape and spec when the pilot was requested, are nil for an adopted allocation.
	pool                      *pool
	shape                     *provision.Shape
	spec                      *pb.PoolSpec
	batchID                   string
	requested, started, ended int64
	hasFailed                 bool
	endReason                 string
	// nodes includes gone ones.
	nodes []*node
	// hasServed is set once it has run a task, and isCleared once its batch system no longer holds it.
	hasServed, isCleared bool
	off                  *offOrder

	// The rest is not stored. isBusy is set while a BatchOrder is under way.
	isBusy bool
	// note says what holds it up before it has nodes, or why it could not be cleared after its end.
	note      string
	idleSince int64
	// After failing to clear it, the next try waits until clearAt.
	clearAt      int64
	clearBackOff time.Duration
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
		ID:      p.id,
		System:  p.request.System,
		Tag:     p.request.Tag,
		BatchID: p.batchID,
		Adopted: p.isAdopted(),
		Unheard: !p.isHeard(),
		Partial: p.awaited() > 0,
		Failed:  p.hasFailed,
		Pool:    p.spec,
	}
}

func (p *pilot) isAdopted() bool     { return p.pool == nil }
func (p *pilot) hasEnded() bool      { return p.ended != 0 }
func (p *pilot) hasHadNodes() bool   { return len(p.nodes) > 0 }
func (p *pilot) isHeard() bool       { return slices.ContainsFunc(p.nodes, (*node).isConnected) }
func (p *pilot) failedToClear() bool { return p.hasEnded() && p.note != "" }

func (p *pilot) liveNodes() []*node { return slices.DeleteFunc(slices.Clone(p.nodes), (*node).isGone) }

// awaited is how many nodes have yet to join.
func (p *pilot) awaited() int { return max(0, int(p.request.Nodes)-len(p.nodes)) }

// currentPilots returns those that have not ended.
func (c *Core) currentPilots() []*pilot {
	return slices.DeleteFunc(slices.Clone(c.openPilots), (*pilot).hasEnded)
}

// Watched returns the pilots worth asking about. One that is being submitted is left out, since a batch system
// that does not list it yet says nothing about it.
func (c *Core) Watched() (refs []PilotRef) {
	for _, p := range c.currentPilots() {
		if !p.isBusy && c.controls(p) {
			refs = append(refs, p.ref())
		}
	}
	return refs
}

// Adopt makes a pilot of an allocation that the user already has, and returns its number.
func (c *Core) Adopt(request *pb.AdoptRequest) (uint32, error) {
	if known, isRepeated := c.answers.find(request.Request); isRepeated {
		return known.subject, nil
	}
	if c.isStopping() {
		return 0, errStopping
	}
	requested := &pb.PilotRequested{System: request.System, Nodes: request.Nodes, Temporary: c.settings.Temporary}
	p := c.requestPilot(request.Request, requested)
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
	p.isBusy = false
	c.markSubmitted(p, batchID)
	// A submit command may time out though its job was queued; if that job has joined already, all is well.
	if problem != "" && !p.hasHadNodes() {
		c.endPilot(p, true, problem)
	}
	c.Tick(0)
}

// PilotAtLimit answers a BatchOrder that has been refused because the user has as many jobs as the site allows.
func (c *Core) PilotAtLimit(id uint32, refusal string) {
	p := c.pilots[id-1]
	p.isBusy = false
	if !p.hasEnded() {
		c.emit(&pb.Fact{Kind: &pb.Fact_PilotEnded{PilotEnded: &pb.PilotEnded{Pilot: id, Reason: refusal, AtLimit: true}}})
	}
	c.Tick(0)
}

// PilotCleared answers a BatchOrder. problem is "" if the batch system no longer holds the pilot.
func (c *Core) PilotCleared(id uint32, problem string) {
	p := c.pilots[id-1]
	p.isBusy = false
	p.note = problem
	if problem != "" {
		p.clearBackOff = nextBackOff(p.clearBackOff)
		p.clearAt = c.now + int64(p.clearBackOff)
		return
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_PilotCleared{PilotCleared: &pb.PilotCleared{Pilot: id}}})
}

// PilotSeen takes what the batch system says of a pilot that it still holds.
func (c *Core) PilotSeen(id uint32, batchID string, hasStarted bool) {
	p := c.pilots[id-1]
	if p.hasEnded() {
		return
	}
	c.markSubmitted(p, batchID)
	if hasStarted {
		c.markStarted(p)
	}
}

// PilotNote says what holds up a pilot with no nodes: its place in the queue, or its latest messages.
func (c *Core) PilotNote(id uint32, note string) {
	if p := c.pilots[id-1]; !p.hasEnded() && !p.hasHadNodes() {
		p.note = note
	}
}

// PilotOver takes word that a pilot has ended. A connected agent is better evidence, and overrules it.
func (c *Core) PilotOver(id uint32, hasFailed bool, reason string) {
	p := c.pilots[id-1]
	if p.isHeard() {
		return
	}
	countsAsFailure := (hasFailed || !p.hasHadNodes()) && p.off == nil
	c.endPilot(p, countsAsFailure, reason)
}

// endIfDeserted ends a pilot whose last agent is known to have exited. It takes a nil pilot.
func (c *Core) endIfDeserted(p *pilot, hasFailed bool) {
	if p != nil && p.awaited() == 0 && len(p.liveNodes()) == 0 {
		c.endPilot(p, hasFailed, cmp.Or(c.stopReason, p.nodes[len(p.nodes)-1].goneReason))
	}
}

func (c *Core) endPilot(p *pilot, hasFailed bool, reason string) {
	if p.hasEnded() {
		return
	}
	for _, n := range p.liveNodes() {
		c.orderStop(n.session, reason)
		c.removeNode(n, pb.Outcome_OUTCOME_LOST, "its pilot ended: "+reason)
	}
	p.note = ""
	c.emit(&pb.Fact{Kind: &pb.Fact_PilotEnded{PilotEnded: &pb.PilotEnded{Pilot: p.id, Failed: hasFailed, Reason: reason}}})
	c.clearIfDue(p)
}

// clearIfDue also covers a submission that failed: its job may have been queued all the same.
func (c *Core) clearIfDue(p *pilot) {
	if p.hasEnded() && !p.isBusy && c.now >= p.clearAt && c.controls(p) {
		p.isBusy = true
		c.effects.Batch = append(c.effects.Batch, BatchOrder{PilotRef: p.ref()})
	}
}

func (c *Core) applyPilotRequested(fact *pb.Fact, requested *pb.PilotRequested) error {
	if err := checkNext(c.pilots, "pilot", requested.Pilot); err != nil {
		return err
	}
	p := &pilot{id: requested.Pilot, request: requested, requested: fact.Time, idleSince: fact.Time}
	if requested.Pool != "" {
		p.pool = c.pools[requested.Pool]
		if p.pool == nil {
			return c.noSuchPool(requested.Pool)
		}
		p.shape = p.pool.Shape
		p.spec = p.pool.Spec
	}
	c.pilots = append(c.pilots, p)
	c.openPilots = append(c.openPilots, p)
	c.answers.remember(fact, answer{subject: p.id})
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
	isFirst := !p.hasHadNodes()
	p.nodes = append(p.nodes, n)
	p.note = ""
	if p.isAdopted() {
		return
	}
	p.shape.Learn(n.info, n.snapshot.Life(), isFirst)
	if isFirst {
		p.pool.lastError = ""
	}
}

// noteService takes a nil pilot.
func (p *pilot) noteService() {
	if p == nil || p.hasServed {
		return
	}
	p.hasServed = true
	if !p.isAdopted() {
		p.pool.resetBackOff()
	}
}

func (p *pilot) end(when int64, ended *pb.PilotEnded) {
	p.ended = when
	p.hasFailed = ended.Failed
	p.endReason = ended.Reason
	if ended.AtLimit {
		p.pool.noteLimit(ended.Reason, when)
	}
	// Settings that have been changed since are not the pool's fault.
	if p.hasFailed && !p.isAdopted() && p.shape == p.pool.Shape {
		p.pool.noteFailure(ended.Reason, when)
	}
}

func (c *Core) clearPilot(p *pilot) {
	p.isCleared = true
	c.openPilots = without(c.openPilots, p)
	for _, pool := range c.pools {
		// A job of the user's has left the queue.
		if pool.limitRefusal != "" && p.batchID != "" && pool.Spec.System == p.request.System {
			pool.resetBackOff()
		}
	}
}
