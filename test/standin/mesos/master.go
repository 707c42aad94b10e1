// Package mesos stands in for a Mesos master and its agents: it serves the v1 scheduler API in JSON and runs tasks on
// this machine.
//
// It follows these files of apache/mesos: docs/scheduler-http-api.md,
// include/mesos/v1/{mesos,scheduler/scheduler}.proto, src/master/{http,master,validation}.cpp,
// src/common/{roles,validation}.cpp, src/launcher/executor.cpp and stout's protobuf.hpp.
//
// Agents have only unreserved cpus, mem and gpus. A task's user and container are recorded but not applied, and its
// URIs are not fetched. Tasks get the test's PATH, as if from --executor_environment_variables, and nothing else of its
// environment.
package mesos

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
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

// Start runs a master on loopback until the test ends. With nil roles, any valid role is allowed.
func Start(t testing.TB, roles []string, agents ...Agent) *Master {
	t.Helper()
	m := &Master{
		roles:   roles,
		dir:     t.TempDir(),
		id:      uuidText(),
		removed: map[string]bool{},
		offers:  map[string]*offer{},
	}
	for i, a := range agents {
		free := amounts{"cpus": thousandths(a.CPUs), "mem": thousandths(a.MemoryMB), "gpus": thousandths(a.GPUs)}
		m.agents = append(m.agents, &agent{Agent: a, id: id{fmt.Sprintf("%s-S%d", m.id, i)}, free: free})
	}
	m.leader = httptest.NewServer(http.HandlerFunc(m.serve))
	m.follower = httptest.NewServer(http.HandlerFunc(m.redirect))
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
	b[6] = b[6]&0x0f | 0x40 // The version is 4.
	b[8] = b[8]&0x3f | 0x80 // The variant is RFC 4122's.
	return b
}

func uuidText() string {
	b := uuid()
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// tick removes frameworks whose failover timeout has passed, repeats unacknowledged updates, and makes offers.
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
