package mesos

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// stream queues events, so that a scheduler that does not read cannot block the master.
type stream struct {
	id     string
	frames []byte
	closed bool
	wake   chan struct{}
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

// redirect is all that the follower does. Mesos leaves the scheme out.
func (m *Master) redirect(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", "//"+m.Address()+strings.TrimPrefix(r.URL.RequestURI(), "/redirect"))
	w.WriteHeader(http.StatusTemporaryRedirect)
}

func acceptsJSON(r *http.Request) bool {
	accept := r.Header.Get("Accept")
	return accept == "" || strings.Contains(accept, "application/json") || strings.Contains(accept, "/*")
}

func (m *Master) serve(w http.ResponseWriter, r *http.Request) {
	reply := func(status int, text string) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}
	body, _ := io.ReadAll(r.Body)
	c, err := parse(body)
	contentType := r.Header.Get("Content-Type")
	switch {
	case strings.TrimPrefix(r.URL.Path, "/master") != "/api/v1/scheduler":
		reply(http.StatusNotFound, "")
	case r.Method != http.MethodPost:
		reply(http.StatusMethodNotAllowed, "Expecting one of { 'POST' }, but received '"+r.Method+"'")
	case contentType == "":
		reply(http.StatusBadRequest, "Expecting 'Content-Type' to be present")
	case contentType != "application/json": // Even a charset is too much.
		reply(http.StatusUnsupportedMediaType, "Expecting 'Content-Type' of application/json or application/x-protobuf")
	case err != nil:
		reply(http.StatusBadRequest, err.Error())
	case c.Type != "SUBSCRIBE":
		reply(m.handle(c, r.Header.Get("Mesos-Stream-Id")))
	case !acceptsJSON(r):
		reply(http.StatusNotAcceptable, "Expecting 'Accept' to allow 'application/x-protobuf' or 'application/json'")
	case r.Header["Mesos-Stream-Id"] != nil:
		reply(http.StatusBadRequest, "Subscribe calls should not include the 'Mesos-Stream-Id' header")
	default:
		m.serveEvents(w, r, c)
	}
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
			m.locked(func() {
				frames = s.frames
				s.frames = nil
				closed = s.closed
			})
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

// handle carries out any call but SUBSCRIBE.
func (m *Master) handle(c *call, streamID string) (status int, text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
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
		t := f.tasks[c.Kill.TaskID.Value]
		switch {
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
