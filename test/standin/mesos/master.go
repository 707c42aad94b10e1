// Package mesos stands in for a Mesos master and its agents: it serves the v1 scheduler API in JSON and runs tasks on this machine.
//
// It follows these files of apache/mesos: docs/scheduler-http-api.md, include/mesos/v1/{mesos,scheduler/scheduler}.proto,
// src/master/{http,master,validation}.cpp, src/common/{roles,validation}.cpp, src/launcher/executor.cpp and stout's protobuf.hpp.
//
// Agents have only unreserved cpus, mem and gpus. A task's user and container are recorded but not applied, and its URIs are not fetched.
// Tasks get the test's PATH, as if from --executor_environment_variables, and nothing else of its environment.
package mesos

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	heartbeatInterval  = 15 * time.Second
	allocationInterval = 50 * time.Millisecond // Mesos's is a second.
)

// Agent is a machine that the master offers.
type Agent struct {
	Host                 string
	CPUs, MemoryMB, GPUs float64
}

// Master is a leading master, with one follower.
type Master struct {
	leader, follower *httptest.Server
	roles            []string
	dir, id          string
	running          sync.WaitGroup

	mu         sync.Mutex
	serial     int
	agents     []*agent
	frameworks []*framework
	removed    map[string]bool
	offers     map[string]*offer
	tasks      []*task
}

type framework struct {
	frameworkInfo
	stream     *stream // nil while disconnected
	expires    time.Time
	suppressed map[string]bool
	filters    []filter
	tasks      map[string]*task // until the terminal update is acknowledged
}

// stream queues events, so that a scheduler that does not read cannot block the master.
type stream struct {
	id     string
	frames []byte
	closed bool
	wake   chan struct{}
}

// Start runs a master on loopback until the test ends. With nil roles, any valid role is allowed.
func Start(t testing.TB, roles []string, agents ...Agent) *Master {
	t.Helper()
	m := &Master{roles: roles, dir: t.TempDir(), id: uuidText(), removed: map[string]bool{}, offers: map[string]*offer{}}
	for i, a := range agents {
		free := amounts{"cpus": thousandths(a.CPUs), "mem": thousandths(a.MemoryMB), "gpus": thousandths(a.GPUs)}
		m.agents = append(m.agents, &agent{Agent: a, id: id{fmt.Sprintf("%s-S%d", m.id, i)}, free: free})
	}
	m.leader = httptest.NewServer(http.HandlerFunc(m.serve))
	m.follower = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "//"+m.Address()+strings.TrimPrefix(r.URL.RequestURI(), "/redirect")) // Mesos leaves the scheme out.
		w.WriteHeader(http.StatusTemporaryRedirect)
	}))
	stop := make(chan struct{})
	m.running.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(allocationInterval):
				m.locked(m.tick)
			}
		}
	})
	t.Cleanup(func() {
		m.follower.Close()
		_ = m.leader.Config.Close()
		m.leader.Close()
		close(stop)
		m.locked(func() {
			for _, task := range m.tasks {
				m.kill(task, 0)
			}
		})
		m.running.Wait()
	})
	return m
}

// Address is the leader's host:port.
func (m *Master) Address() string { return m.leader.Listener.Addr().String() }

// Follower is the host:port of a master that redirects to the leader.
func (m *Master) Follower() string { return m.follower.Listener.Addr().String() }

// Tasks lists every task that passed validation, oldest first.
func (m *Master) Tasks() (tasks []Task) {
	m.locked(func() {
		for _, t := range m.tasks {
			tasks = append(tasks, t.Task)
		}
	})
	return tasks
}

// Frameworks counts the frameworks not yet removed, connected or not.
func (m *Master) Frameworks() (n int) {
	m.locked(func() { n = len(m.frameworks) })
	return n
}

// Kill ends a task behind its scheduler's back.
func (m *Master) Kill(taskID string) {
	m.locked(func() {
		for _, t := range m.tasks {
			if t.ID == taskID {
				m.kill(t, t.grace)
			}
		}
	})
}

// Disconnect ends every subscription and starts each framework's failover timeout.
func (m *Master) Disconnect() {
	m.locked(func() {
		for _, f := range m.frameworks {
			m.disconnect(f)
		}
	})
}

func (m *Master) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func uuid() []byte {
	b := make([]byte, 16)
	_, _ = rand.Read(b)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return b
}

func uuidText() string {
	b := uuid()
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (s *stream) send(kind string, body object) {
	if s == nil {
		return
	}
	event := object{"type": kind}
	if body != nil {
		event[strings.ToLower(kind)] = body
	}
	data, _ := json.Marshal(event)
	s.frames = fmt.Appendf(s.frames, "%d\n%s", len(data), data)
	s.notify()
}

func (s *stream) notify() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (m *Master) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c, err := parse(body)
	accept := r.Header.Get("Accept")
	status, text := http.StatusBadRequest, ""
	switch kind := r.Header.Get("Content-Type"); {
	case strings.TrimPrefix(r.URL.Path, "/master") != "/api/v1/scheduler":
		status = http.StatusNotFound
	case r.Method != http.MethodPost:
		status, text = http.StatusMethodNotAllowed, "Expecting one of { 'POST' }, but received '"+r.Method+"'"
	case kind == "":
		text = "Expecting 'Content-Type' to be present"
	case kind != "application/json": // Even a charset is too much.
		status, text = http.StatusUnsupportedMediaType, "Expecting 'Content-Type' of application/json or application/x-protobuf"
	case err != nil:
		text = err.Error()
	case c.Type != "SUBSCRIBE":
		m.locked(func() { status, text = m.handle(c, r.Header.Get("Mesos-Stream-Id")) })
	case accept != "" && !strings.Contains(accept, "application/json") && !strings.Contains(accept, "/*"):
		status, text = http.StatusNotAcceptable, "Expecting 'Accept' to allow 'application/x-protobuf' or 'application/json'"
	case r.Header["Mesos-Stream-Id"] != nil:
		text = "Subscribe calls should not include the 'Mesos-Stream-Id' header"
	default:
		m.serveEvents(w, r, c)
		return
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}

func (m *Master) serveEvents(w http.ResponseWriter, r *http.Request, c *call) {
	s := &stream{id: uuidText(), wake: make(chan struct{}, 1)}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Mesos-Stream-Id", s.id)
	m.locked(func() {
		if err := m.subscribe(c, s); err != nil {
			s.send("ERROR", object{"message": err.Error()}) // The status is 200 all the same.
			s.closed = true
		}
	})
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for closed := false; !closed; {
		select {
		case <-r.Context().Done():
			closed = true
		case <-heartbeat.C:
			m.locked(func() { s.send("HEARTBEAT", nil) })
		case <-s.wake:
			var frames []byte
			m.locked(func() { frames, s.frames, closed = s.frames, nil, s.closed })
			// Chunks need not end where records do.
			for chunk := range slices.Chunk(frames, 200) {
				_, _ = w.Write(chunk)
				_ = http.NewResponseController(w).Flush()
			}
		}
	}
	m.locked(func() {
		for _, f := range m.frameworks {
			if f.stream == s {
				m.disconnect(f)
			}
		}
	})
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
	f.frameworkInfo, f.stream, f.suppressed = info, s, map[string]bool{}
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
	f.stream, f.expires = nil, time.Now().Add(seconds(f.FailoverTimeout))
	for name, o := range m.offers {
		if o.framework == f {
			delete(m.offers, name)
			o.agent.free.add(o.amounts, 1)
		}
	}
	if f.FailoverTimeout <= 0 {
		m.removed[f.ID.Value] = true // At once, so that a quick scheduler cannot slip in before the next tick.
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

func (m *Master) tick() {
	for _, f := range slices.Clone(m.frameworks) {
		if f.stream == nil && time.Now().After(f.expires) {
			m.remove(f)
			continue
		}
		for _, t := range f.tasks {
			if time.Since(t.sent) > retryInterval {
				t.forward()
			}
		}
	}
	m.allocate()
}

func (m *Master) handle(c *call, streamID string) (status int, text string) {
	f := m.framework(*c.FrameworkID)
	switch {
	case f == nil:
		return http.StatusBadRequest, "Framework cannot be found"
	case f.stream == nil:
		return http.StatusForbidden, "Framework is not subscribed"
	case streamID == "":
		return http.StatusBadRequest, "All non-subscribe calls should include the 'Mesos-Stream-Id' header"
	case streamID != f.stream.id:
		return http.StatusBadRequest, "The stream ID '" + streamID +
			"' included in this request didn't match the stream ID currently associated with framework ID " + f.ID.Value
	}
	switch c.Type {
	case "TEARDOWN":
		m.remove(f)
	case "ACCEPT":
		m.accept(f, c.Accept)
	case "DECLINE":
		for _, name := range c.Decline.OfferIDs {
			if o := m.take(f, name); o != nil {
				o.giveBack(c.Decline)
			}
		}
	case "SUPPRESS":
		f.suppress(c.Suppress.Roles, true)
	case "REVIVE":
		f.suppress(c.Revive.Roles, false)
	case "KILL":
		switch t := f.tasks[c.Kill.TaskID.Value]; {
		case t == nil:
			m.reconcile(f, []reference{*c.Kill})
		case c.Kill.AgentID.Value == "" || c.Kill.AgentID == t.agent.id:
			m.kill(t, c.Kill.grace(t.grace))
		}
	case "ACKNOWLEDGE":
		f.acknowledge(c.Acknowledge)
	case "RECONCILE":
		m.reconcile(f, c.Reconcile.Tasks)
	default:
		return http.StatusNotImplemented, ""
	}
	return http.StatusAccepted, ""
}
