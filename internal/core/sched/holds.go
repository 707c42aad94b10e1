package sched

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// What is first in line for a node and does not fit holds room there, so that smaller tasks cannot pass it for ever.
// The hold lasts until one of the class's tasks has the room, whatever happens to the line meanwhile.

// These bound the work of looking for holders.
const (
	mostClaims = 4
	// So many after the first in line for a node, and so many in a pass, are asked if they have earned a hold.
	mostEarners, mostEarnersAsked = 8, 64
)

// A Hold is the room that one task or gang waits for.
type Hold struct {
	Class  *Class
	Places []Place
	// A firm hold keeps out its own priority too. Few get one: if all that wait did, no gap would ever be filled.
	isFirm bool
	since  int64
	serial uint64
	// whole is the forecast over all its places, if it has several, as of the last review.
	whole forecast
}

// A claim is a hold's part of one node.
type claim struct {
	*Hold
	need resource.Amount
	// here is the forecast that was made in a pass, for this node.
	here forecast
	pass uint64
}

// holding is what a class holds.
type holding struct {
	holds    []*Hold
	firm     int
	isHolder bool
	// isTooLarge is set, until the next review or the next node, for a gang that the nodes could never hold.
	isTooLarge bool
	patience
}

func (h *Hold) keepsOut(c *Class) bool {
	return c != h.Class && (c.Priority < h.Class.Priority || h.isFirm && c.Priority == h.Class.Priority)
}

// compare gives the same order on all nodes, so that no two gangs wait for each other.
func (h *Hold) compare(other *Hold) int {
	isWeak := func(h *Hold) int {
		if h.isFirm {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(other.Class.Priority, h.Class.Priority), cmp.Compare(isWeak(h), isWeak(other)),
		cmp.Compare(h.serial, other.serial))
}

// claimOf and holdOf return nil if the class holds nothing there.
func (r *room) claimOf(c *Class) *claim {
	for i := range r.claims {
		if r.claims[i].Class == c {
			return &r.claims[i]
		}
	}
	return nil
}

func (r *room) holdOf(c *Class) *Hold {
	if own := r.claimOf(c); own != nil {
		return own.Hold
	}
	return nil
}

// claimsAgainst yields those that keep a class out. It stops at the class's own, as the later ones wait for that.
func (r *room) claimsAgainst(c *Class) iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		for i := 0; i < len(r.claims) && r.claims[i].Class != c; i++ {
			if other := &r.claims[i]; other.keepsOut(c) && !yield(other) {
				return
			}
		}
	}
}

// holdSoonest gives those that may hold only some of the nodes the ones that will have room first.
func (p *pass) holdSoonest(wanted []*room) {
	if len(wanted) < 2 {
		return
	}
	var rooms []*room
	for _, r := range wanted {
		if !p.isContested(r) {
			continue
		}
		rooms = append(rooms, r)
		r.soonest = 0
		if c := p.firstFor(r); c != nil && !c.Spans() && p.needsHold(c, r) && p.mayHoldMore(c, r) {
			r.soonest = p.guessStart(r, p.needOn(c, r))
		}
	}
	slices.SortStableFunc(rooms, func(a, b *room) int {
		return cmp.Or(cmp.Compare(a.soonest, b.soonest), moreFreeFirst(a, b))
	})
	for _, r := range rooms {
		p.holdRoom(r)
	}
}

// isContested reports whether a task could pass another on a node: into its free room, or through its queue.
func (p *pass) isContested(r *room) bool {
	return r.free.MilliCPUs > 0 || p.depth(r, 1) > 0 || r.hasAhead()
}

// holdRoom goes down the line, and holds room for what does not fit. If it comes to something that does, or to a gang
// that has not been tried, it returns that.
func (p *pass) holdRoom(r *room) (next *Class) {
	first := p.firstFor(r)
	if first == nil || first.Gang == nil && !p.isContested(r) {
		return nil
	}
	w := holdWalk{pass: p, r: r, ceiling: r.Offer, isFirst: true, lowest: p.lowestPriority(r)}
	if w.visit(first) {
		p.line.walk(func(s *span) bool { return s.mayFit(&w.ceiling) }, func(c *Class) bool {
			return c == first || !p.isFor(c, r) || w.visit(c)
		})
	}
	return w.next
}

// A holdWalk is one call of holdRoom.
type holdWalk struct {
	*pass
	r *room
	// ceiling is the most that those further back may need. One that waits for GPUs does not stand in the way of those
	// that need none.
	ceiling resource.Amount
	// isFirst is set until one has been passed that lacks only CPUs, and passed counts those.
	isFirst bool
	passed  int
	lowest  int32
	next    *Class
}

func (w *holdWalk) visit(c *Class) (goOn bool) {
	r := w.r
	need := w.needOn(c, r)
	if w.ceiling.Fits(need) == 0 {
		return true
	}
	if w.mayStart(c.First(), r) {
		w.next = c
		return false
	}
	mayBeFirm := w.isFirst || w.hasEarnedHold(c)
	if mayBeFirm || c.Priority > w.lowest {
		w.hold(c, r, mayBeFirm)
	}
	if c.isTooLarge {
		return true
	}
	if lowered, lacksMore := r.lowerToFree(w.ceiling, need); lacksMore {
		w.ceiling = lowered
		return true
	}
	w.isFirst = false
	w.passed++
	if r.holdOf(c) != nil {
		// Only smaller tasks can do anything with the room before this one has it.
		w.ceiling.MilliCPUs = r.claimOf(c).need.MilliCPUs - 1
	}
	isBounded := len(r.claims) >= mostClaims || w.passed >= mostPassers
	// If it joins the node's queue, it keeps its place there against all behind it.
	return !isBounded && (c.Priority > w.lowest || w.mayAskEarned()) && !w.canQueue(c.First(), r)
}

func (w *holdWalk) mayAskEarned() bool {
	return w.passed <= mostEarners && w.earnersAsked < mostEarnersAsked
}

// hasEarnedHold reports whether one that is not first has waited far longer than its hold would. So a holder that waits
// for hours does not keep others waiting too, and holds cost little of the time that they save.
func (w *holdWalk) hasEarnedHold(c *Class) bool {
	const waitFactor = 10
	q := c.First()
	affordable := w.since(q.Job.turnAt) / waitFactor
	if affordable < time.Second || !w.mayAskEarned() || c.Gang != nil || c.firm > 0 || !q.hasNoneOnNodes() {
		return false
	}
	w.earnersAsked++
	return -w.since(w.guessStart(w.r, w.needOn(c, w.r))) <= affordable
}

// lowerToFree lowers a ceiling to what is free, for each resource but CPUs of which that is less than a need.
func (r *room) lowerToFree(ceiling, need resource.Amount) (_ resource.Amount, isLowered bool) {
	if r.gpus.Fits(need.MilliGPUs) == 0 {
		ceiling.MilliGPUs = min(r.free.MilliGPUs, need.MilliGPUs-1)
		isLowered = true
	}
	if r.free.MemoryMiB < need.MemoryMiB {
		ceiling.MemoryMiB = r.free.MemoryMiB
		isLowered = true
	}
	for name, count := range need.Named {
		if free := r.free.Named[name]; free < count {
			ceiling = ceiling.Plus(1, resource.Amount{Named: map[string]int64{name: free - ceiling.Named[name]}})
			isLowered = true
		}
	}
	return ceiling, isLowered
}

// lowestPriority is that of the tasks that wait, in the line or in the node's queue.
func (p *pass) lowestPriority(r *room) int32 {
	lowest := p.line.lowestPriority()
	for _, l := range r.loads {
		if l.ahead() > 0 {
			lowest = min(lowest, l.Class.Priority)
		}
	}
	return lowest
}

// needOn is what a class would hold of a node that it is for. For a gang it is only its hardest member that fits.
func (p *pass) needOn(c *Class, r *room) resource.Amount {
	switch {
	case c.Cluster != nil:
		part, _ := p.sizeFor(c, r)
		return part.Need
	case c.Gang != nil:
		for _, role := range c.Gang.HardestFirst() {
			if need := c.Gang.Needs[role]; r.Offer.Fits(need) > 0 {
				return need
			}
		}
	}
	return r.nearest(c).Need
}

// nearest returns the first of a class's alternatives that lacks only CPUs on the node, or else the first that suits.
func (r *room) nearest(c *Class) *Class {
	for as := c; as != nil && c.Or != nil; as = as.Or {
		if _, lacksMore := r.lowerToFree(r.Offer, as.Need); !lacksMore && r.Offer.Fits(as.Need) > 0 {
			return as
		}
	}
	return c.On(r.Offer)
}

func (p *pass) needAt(c *Class, place Place) resource.Amount {
	if c.Spans() {
		return c.Gang.Need(place.Counts)
	}
	return p.needOn(c, p.see(place.Node))
}

// needsHold is false where the class has all that the node can give, gets its turn through the node's queue, or has to
// wait for another holder.
func (p *pass) needsHold(c *Class, r *room) bool {
	if c.Gang != nil {
		return true
	}
	as := r.nearest(c)
	isSaturated := r.loadOf(as).busy() >= r.besideClusters().Capacity(as.Need)
	return !isSaturated && !p.canQueue(c.First(), r) && p.mayGetPast(c.First(), as.Need, r)
}

// mayGetPast reports whether a task could start on a node before those that hold room against it.
func (p *pass) mayGetPast(q *Queue, need resource.Amount, r *room) bool {
	left := r.besideClusters()
	for c := range r.claimsAgainst(q.Class) {
		if p.lends(c, r, q) == 0 {
			left = left.Plus(-1, c.need)
		}
	}
	return left.Fits(need) > 0
}

// mayHoldMore reports whether a class may have one more firm hold. Each job may hold for one task if it has none of the
// class on a node, and else up to its share. What would let a GPU idle need not ask.
func (p *pass) mayHoldMore(c *Class, r *room) bool {
	isUrgent := c.Cluster != nil || p.usesScarce(c, r)
	rival := r.rivalShare()
	entitled := func(q *Queue) int {
		if isUrgent {
			return q.available()
		}
		if q.hasNoneOnNodes() {
			return min(q.available(), max(1, p.withinShare(q, rival)))
		}
		return min(q.available(), p.withinShare(q, rival))
	}
	return c.firm < c.mostHolds() && c.sum(c.firm+1, entitled) > c.firm
}

// mostHolds is 1 for gangs, as each plan for one looks at all nodes.
func (c *Class) mostHolds() int {
	if c.Spans() {
		return 1
	}
	return resource.Unlimited
}

// hold does nothing if the class has enough.
func (p *pass) hold(c *Class, r *room, mayBeFirm bool) {
	own := r.holdOf(c)
	if own != nil && own.isFirm || !p.needsHold(c, r) {
		return
	}
	isFirm := mayBeFirm && p.mayHoldMore(c, r)
	count := len(c.holds)
	wantsMore := own == nil && count < c.mostHolds() && c.Backlog(count+1) > count
	switch {
	case wantsMore && (isFirm || c.Priority > p.lowestPriority(r)):
		p.addHold(c, r, isFirm)
	case isFirm && !wantsMore:
		if own == nil {
			own = c.holds[slices.IndexFunc(c.holds, func(h *Hold) bool { return !h.isFirm })]
		}
		p.detach(own)
		own.isFirm = true
		p.attach(own)
	case own == nil && count > 0 && !c.Spans():
		p.moveIfSooner(c.holds[count-1], r)
	}
}

func (p *pass) addHold(c *Class, r *room, isFirm bool) {
	places := []Place{{Node: r.Node}}
	if c.Spans() {
		places = p.planSoonest(c)
	}
	if places == nil {
		c.isTooLarge = true
		p.tooLarge = append(p.tooLarge, c)
		return
	}
	p.attach(&Hold{Class: c, Places: places, isFirm: isFirm, since: p.Now, serial: p.nextSerial()})
	if len(c.holds) == 1 {
		c.patience = p.firstPatience()
	}
	if !c.isHolder {
		c.isHolder = true
		p.holders = append(p.holders, c)
	}
}

// attach is for places that have been seen to suit in this pass, or that the hold has had.
func (p *pass) attach(h *Hold) {
	c := h.Class
	c.holds = append(c.holds, h)
	if h.isFirm {
		c.firm++
	}
	for _, place := range h.Places {
		r := p.see(place.Node)
		r.claims = append(r.claims, claim{Hold: h, need: p.needAt(c, place)})
		slices.SortFunc(r.claims, func(a, b claim) int { return a.compare(b.Hold) })
		p.recallKeptOut(r)
	}
	p.forecastWhole(h)
}

func (p *pass) detach(h *Hold) {
	c := h.Class
	c.holds = slices.DeleteFunc(c.holds, func(other *Hold) bool { return other == h })
	if h.isFirm {
		c.firm--
	}
	for _, place := range h.Places {
		r := &place.Node.room
		r.claims = slices.DeleteFunc(r.claims, func(other claim) bool { return other.Hold == h })
	}
}

// release lets others have the room, in this very pass.
func (p *pass) release(h *Hold) {
	p.detach(h)
	for _, place := range h.Places {
		p.freed = append(p.freed, p.see(place.Node))
	}
}

// fulfil ends the hold, if there is one, that a class's task has waited for on a node.
func (p *pass) fulfil(c *Class, r *room) {
	if h := r.holdOf(c); h != nil {
		p.detach(h)
		c.patience = p.firstPatience()
	}
}

// trimHolds releases those for which no task is left, the newest first.
func (p *pass) trimHolds(c *Class) {
	if len(c.holds) == 0 {
		return
	}
	for waiting := c.Backlog(len(c.holds)); len(c.holds) > waiting; {
		p.release(c.holds[len(c.holds)-1])
	}
}

// dropLostHolds releases those that a node can no longer serve. A cluster's task is sized anew, and an alternative
// is chosen anew.
func (p *pass) dropLostHolds(r *room) {
	for i := 0; i < len(r.claims); {
		claim := &r.claims[i]
		if !r.takesWork || !p.isFor(claim.Class, r) {
			p.release(claim.Hold)
			i = 0
			continue
		}
		if claim.Class.Cluster != nil || claim.Class.Or != nil {
			claim.need = p.needOn(claim.Class, r)
		}
		i++
	}
}
