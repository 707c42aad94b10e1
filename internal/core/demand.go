package core

import (
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// mostDemands is how many a record can tell apart.
const mostDemands = math.MaxUint16

// A demand is what some of a group's tasks ask for. Most groups have one. Columns, tiers, --mem auto, a retry and a
// resume add others.
type demand struct {
	group    *group
	number   uint16
	template *pb.Template
	class    *class
	queue    *jobQueue
	// runnable has its unplaced tasks that wait for no earlier task of their item, and count is how many those are.
	runnable ranges.Set
	count    int

	// The rest is not stored. Its queue has counted so many ready tasks. While there are any, it has a position there.
	counted, position int
	hasChanged        bool
}

// A variety says which demand each task has, in a group that has several.
type variety struct {
	// usual has the demands that the group's template gives, and ofRow which of those each row has. Without ofRow there
	// is one.
	usual []*demand
	ofRow []uint16
	// own has those of tasks that have outgrown theirs, or were given another by a retry.
	own      map[uint32]*demand
	ownSlots ranges.Set
	// amended has those of them that a retry has changed.
	amended ranges.Set
	// byTemplate has all that were added after the first, by their encoding.
	byTemplate map[string]*demand

	// changed have not been recounted. limit is the group's at its last recount. Neither is stored.
	changed []*demand
	limit   int
}

func (g *group) first() *demand { return g.demands[0] }

func (g *group) varied() *variety {
	if g.variety == nil {
		g.variety = &variety{usual: []*demand{g.first()}, byTemplate: map[string]*demand{}, limit: -1}
		g.variety.byTemplate[encode(g.first().template)] = g.first()
	}
	return g.variety
}

// encode fails only for text that is not UTF-8, which no template that has been decoded holds.
func encode(template *pb.Template) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(template)
	return string(encoded)
}

func (g *group) addDemand(template *pb.Template, class *class) *demand {
	d := &demand{group: g, number: uint16(len(g.demands)), template: template, class: class}
	d.queue = g.job.queueFor(class)
	g.demands = append(g.demands, d)
	return d
}

// demandFor finds or adds the group's demand for a template.
func (c *Core) demandFor(g *group, template *pb.Template) *demand {
	if len(g.demands) == 0 {
		return g.addDemand(template, c.classFor(template))
	}
	v, key := g.varied(), encode(template)
	if v.byTemplate[key] == nil {
		v.byTemplate[key] = g.addDemand(template, c.classFor(template))
		if g.tasks.areFinished() {
			c.releaseClass(v.byTemplate[key].class)
		}
	}
	return v.byTemplate[key]
}

// setUsualDemands is for a group whose template is new.
func (c *Core) setUsualDemands(g *group) error {
	templates, ofRow, err := spec.RowSizes(g.spec)
	if err != nil {
		return err
	}
	var usual []*demand
	for _, template := range templates {
		usual = append(usual, c.demandFor(g, template))
	}
	if len(g.demands) > 1 {
		v := g.varied()
		v.usual, v.ofRow = usual, ofRow
		v.own, v.ownSlots, v.amended = nil, nil, nil
		g.sortRunnable()
	}
	return nil
}

// demandOf is what a task asks for when it is next placed.
func (g *group) demandOf(slot uint32) *demand {
	v := g.variety
	switch {
	case v == nil:
		return g.first()
	case v.own[slot] != nil:
		return v.own[slot]
	case v.ofRow != nil:
		return v.usual[v.ofRow[slot-g.span.Start]]
	}
	return v.usual[0]
}

// setDemand is for a task that is not runnable just now.
func (g *group) setDemand(slot uint32, d *demand) {
	v := g.varied()
	if v.own == nil {
		v.own = map[uint32]*demand{}
	}
	v.own[slot] = d
	v.ownSlots.Add(ranges.One(slot))
}

// dropAmendments is for tasks that are not runnable just now.
func (v *variety) dropAmendments(slots ranges.Set) {
	slots = v.amended.Common(slots)
	for slot := range slots.All() {
		delete(v.own, slot)
	}
	v.ownSlots.RemoveAll(slots)
	v.amended.RemoveAll(slots)
}

// demandAt is what an attempt asked for.
func (g *group) demandAt(r record) *demand { return g.demands[r.demand] }

// classOf is what an attempt has on its node: its demand's class, or an alternative.
func (g *group) classOf(r *record) *sched.Class {
	return g.demands[r.demand].class.alternative(r.alternative)
}

// byDemand sorts tasks by what they ask for.
func (g *group) byDemand(slots ranges.Set, use func(*demand, ranges.Set)) {
	if len(slots) == 0 {
		return
	}
	v := g.variety
	isOne := len(slots) == 1 && slots[0].Len() == 1
	switch {
	case v == nil || isOne:
		use(g.demandOf(slots[0].Start), slots)
		return
	case v.ofRow == nil:
		usual := slices.Clone(slots)
		slots = v.ownSlots.Common(slots)
		usual.RemoveAll(slots)
		use(v.usual[0], usual)
	}
	sets := map[*demand]ranges.Set{}
	var order []*demand
	for slot := range slots.All() {
		d := g.demandOf(slot)
		set, isKnown := sets[d]
		if !isKnown {
			order = append(order, d)
		}
		set.Add(ranges.One(slot))
		sets[d] = set
	}
	for _, d := range order {
		use(d, sets[d])
	}
}

// addRunnable takes tasks that are not.
func (g *group) addRunnable(spans ...ranges.Span) {
	g.byDemand(spans, func(d *demand, slots ranges.Set) {
		d.runnable.AddAll(slots)
		d.count += slots.Len()
		d.noteChange()
	})
}

func (g *group) removeRunnable(spans ...ranges.Span) {
	g.byDemand(spans, func(d *demand, slots ranges.Set) {
		d.count -= d.runnable.RemoveAll(slots)
		d.noteChange()
	})
}

// sortRunnable follows a change to the group's usual demands.
func (g *group) sortRunnable() {
	for _, d := range g.demands {
		d.runnable, d.count = nil, 0
		d.noteChange()
	}
	g.addIfUnblocked(g.unplaced)
}

func (d *demand) noteChange() {
	if v := d.group.variety; v != nil && !d.hasChanged {
		d.hasChanged = true
		v.changed = append(v.changed, d)
	}
}

// demandsWithin lists those that have runnable tasks in a span.
func (g *group) demandsWithin(span ranges.Span) (demands []*demand) {
	for _, d := range g.demands {
		if len(d.runnable.Within(span)) > 0 {
			demands = append(demands, d)
		}
	}
	return demands
}

// waitingDemands lists those that unplaced tasks have, or may have once their items are ready.
func (g *group) waitingDemands() []*demand {
	switch {
	case g.unplacedCount() == 0:
		return nil
	case g.variety == nil:
		return g.demands
	}
	if demands := g.demandsWithin(g.span); demands != nil {
		return demands
	}
	return []*demand{g.demandOf(g.unplaced[0].Start)}
}
