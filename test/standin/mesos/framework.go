package mesos

import (
	"fmt"
	"slices"
	"time"
)

type framework struct {
	frameworkInfo
	stream     *stream // nil while disconnected
	expires    time.Time
	suppressed map[string]bool
	filters    []filter
	tasks      map[string]*task // until the terminal update is acknowledged
}

func (m *Master) framework(name id) *framework {
	for _, f := range m.frameworks {
		if f.ID == name {
			return f
		}
	}
	return nil
}

func (m *Master) subscribe(c *call, s *stream) error {
	info := c.Subscribe.Info
	if err := info.validate(m.roles); err != nil {
		return err
	}
	if m.removed[info.ID.Value] {
		return refuse("Framework has been removed")
	}
	if info.ID.Value == "" {
		info.ID.Value = fmt.Sprintf("%s-%04d", m.id, m.serial)
		m.serial++
	}
	// An id that the master has never seen is taken on trust: it may date from an earlier leader.
	f := m.framework(info.ID)
	if f == nil {
		f = &framework{tasks: map[string]*task{}}
		m.frameworks = append(m.frameworks, f)
	}
	f.stream.send("ERROR", object{"message": "Framework failed over"})
	m.disconnect(f)
	delete(m.removed, info.ID.Value) // Replacing a live subscription needs no failover timeout.
	f.frameworkInfo = info
	f.stream = s
	f.suppressed = map[string]bool{}
	for _, role := range c.Subscribe.Suppressed {
		f.suppressed[role] = true
	}
	s.send("SUBSCRIBED", object{"framework_id": f.ID, "heartbeat_interval_seconds": heartbeatInterval.Seconds()})
	s.send("HEARTBEAT", nil)
	for _, t := range f.tasks {
		t.forward()
	}
	return nil
}

func (m *Master) disconnect(f *framework) {
	if f.stream == nil {
		return
	}
	f.stream.closed = true
	f.stream.notify()
	f.stream = nil
	f.expires = time.Now().Add(seconds(f.FailoverTimeout))
	for name, o := range m.offers {
		if o.framework == f {
			delete(m.offers, name)
			o.agent.free.add(o.amounts)
		}
	}
	if f.FailoverTimeout <= 0 {
		// This happens at once, so that a quick scheduler cannot slip in before the next tick.
		m.removed[f.ID.Value] = true
	}
}

func (m *Master) remove(f *framework) {
	m.disconnect(f)
	m.removed[f.ID.Value] = true
	m.frameworks = slices.DeleteFunc(m.frameworks, func(other *framework) bool { return other == f })
	for _, t := range f.tasks {
		m.kill(t, t.grace)
	}
}
