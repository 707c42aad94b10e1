package mesos

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

type agent struct {
	Agent
	id   id
	free amounts // neither offered nor used
}

type offer struct {
	framework *framework
	agent     *agent
	role      string
	amounts   amounts
}

// A filter holds back only what was refused or less, so an agent on which more has come free is offered again.
type filter struct {
	offer
	until time.Time
}

// allocate offers all that is free. Offers never expire, so a framework that sits on one starves the others.
func (m *Master) allocate() {
	if len(m.frameworks) > 1 {
		m.frameworks = append(m.frameworks[1:], m.frameworks[0]) // Taking turns stands in for fair sharing.
	}
	for _, f := range m.frameworks {
		f.filters = slices.DeleteFunc(f.filters, func(x filter) bool { return time.Now().After(x.until) })
		var offers []object
		for _, role := range f.roles() {
			for _, a := range m.agents {
				if f.wants(a, role) {
					offers = append(offers, m.offer(&offer{f, a, role, a.free}))
					a.free = amounts{}
				}
			}
		}
		if offers != nil {
			f.stream.send("OFFERS", object{"offers": offers})
		}
	}
}

func (f *framework) wants(a *agent, role string) bool {
	listening := f.stream != nil && !f.suppressed[role]
	worthOffering := a.free["cpus"] >= 10 || a.free["mem"] >= 32_000
	mayUse := a.GPUs == 0 || f.can("GPU_RESOURCES")
	declined := slices.ContainsFunc(f.filters, func(x filter) bool { return x.holdsBack(a, role) })
	return listening && worthOffering && mayUse && !declined
}

func (x filter) holdsBack(a *agent, role string) bool {
	return x.agent == a && x.role == role && a.free.within(x.amounts)
}

func (m *Master) offer(o *offer) object {
	name := fmt.Sprintf("%s-O%d", m.id, m.serial)
	m.serial++
	m.offers[name] = o
	allocation := object{"role": o.role}
	var resources []object
	for _, kind := range slices.Sorted(maps.Keys(o.amounts)) {
		if value := o.amounts.of(kind); value > 0 {
			r := object{"name": kind, "type": "SCALAR", "scalar": object{"value": value}, "allocation_info": allocation}
			if !o.framework.can("RESERVATION_REFINEMENT") {
				r["role"] = "*"
			}
			resources = append(resources, r)
		}
	}
	return object{
		"id": id{name}, "framework_id": o.framework.ID, "agent_id": o.agent.id, "hostname": o.agent.Host,
		"allocation_info": allocation, "resources": resources,
	}
}

func (m *Master) take(f *framework, name id) *offer {
	o := m.offers[name.Value]
	if o == nil || o.framework != f {
		return nil
	}
	delete(m.offers, name.Value)
	return o
}

func (o *offer) giveBack(a *offerAnswer) {
	wait := 5 * time.Second
	if s := a.Filters.RefuseSeconds; s != nil && *s >= 0 {
		wait = seconds(*s)
	}
	o.agent.free.add(o.amounts)
	o.framework.filters = append(o.framework.filters, filter{*o, time.Now().Add(wait)})
}

func (f *framework) suppress(roles []string, on bool) {
	if roles == nil {
		roles = f.roles()
	}
	for _, role := range roles {
		f.suppressed[role] = on
	}
	if !on {
		f.filters = slices.DeleteFunc(f.filters, func(x filter) bool { return slices.Contains(roles, x.role) })
	}
}

// merge spends the named offers even when it fails.
func (m *Master) merge(f *framework, names []id) (all *offer, err error) {
	for _, name := range names {
		o := m.take(f, name)
		switch {
		case o == nil:
			err = refuse("Offer %s is no longer valid", name.Value)
		case all == nil:
			all = o
		case o.agent != all.agent || o.role != all.role:
			err = refuse("Aggregated offers must belong to one single agent and be allocated to the same role")
			o.agent.free.add(o.amounts)
		default:
			all.amounts.add(o.amounts)
		}
	}
	if err != nil && all != nil {
		all.agent.free.add(all.amounts)
	}
	if names == nil {
		err = refuse("No offers specified")
	}
	return all, err
}

func (m *Master) accept(f *framework, a *offerAnswer) {
	o, invalid := m.merge(f, a.OfferIDs)
	for _, operation := range a.Operations {
		if operation.Type != "LAUNCH" {
			continue
		}
		for _, info := range operation.Launch.Tasks {
			if invalid != nil {
				message := "Task launched with invalid offers: " + invalid.Error()
				f.sendStatus(info.reference, f.preciseOrLost("TASK_DROPPED"), "REASON_INVALID_OFFERS", message)
				continue
			}
			if err := m.launch(o, info); err != nil {
				f.sendStatus(info.reference, "TASK_ERROR", "REASON_TASK_INVALID", err.Error())
			}
		}
	}
	if invalid == nil {
		o.giveBack(a) // What is left over counts as declined.
	}
}
