package mesos

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type scheduler struct {
	*testing.T
	address, stream, id string
	events              *bufio.Reader
}

type event struct {
	Type       string
	Error      struct{ Message string }
	Subscribed struct {
		ID id `json:"framework_id"`
	}
	Offers struct {
		Offers []struct {
			ID      id
			AgentID id `json:"agent_id"`
		}
	}
	Update struct {
		Status struct {
			State, Message, UUID string
			AgentID              id `json:"agent_id"`
		}
	}
}

func (s *scheduler) post(body string) (int, http.Header, io.Reader) {
	r, _ := http.NewRequest(http.MethodPost, "http://"+s.address+"/api/v1/scheduler", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	if s.stream != "" {
		r.Header.Set("Mesos-Stream-Id", s.stream)
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(r)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = response.Body.Close() })
	return response.StatusCode, response.Header, response.Body
}

func (s *scheduler) subscribe(info string) {
	s.stream = ""
	_, header, body := s.post(fmt.Sprintf(`{"type":"SUBSCRIBE","framework_id":{"value":%q},
		"subscribe":{"framework_info":{"user":"u","name":"n","id":{"value":%[1]q},%s}}}`, s.id, info))
	s.stream = header.Get("Mesos-Stream-Id")
	s.events = bufio.NewReader(body)
}

func (s *scheduler) call(want int, kind, body string, args ...any) {
	s.Helper()
	status, _, r := s.post(fmt.Sprintf(`{"type":%q,"framework_id":{"value":%q},%q:%s}`,
		kind, s.id, strings.ToLower(kind), fmt.Sprintf(body, args...)))
	if text, _ := io.ReadAll(r); status != want {
		s.Fatalf("%s: %d %s, want %d", kind, status, text, want)
	}
}

func (s *scheduler) next(kind string) (e event) {
	s.Helper()
	for e.Type != kind {
		var size int
		if _, err := fmt.Fscanln(s.events, &size); err != nil {
			s.Fatalf("waiting for %s: %v", kind, err)
		}
		record, _ := io.ReadAll(io.LimitReader(s.events, int64(size)))
		if err := json.Unmarshal(record, &e); err != nil {
			s.Fatal(err)
		}
	}
	return e
}

func (s *scheduler) launch(cpus int, command string) {
	o := s.next("OFFERS").Offers.Offers[0]
	s.call(202, "SUPPRESS", "{}")
	const accept = `{"offer_ids":[{"value":%q}],"operations":[{"type":"LAUNCH","launch":{"task_infos":[{
		"name":"t","task_id":{"value":"t"},"agent_id":{"value":%q},
		"resources":[{"name":"cpus","type":"SCALAR","scalar":{"value":%d}}],"command":%s}]}}]}`
	s.call(202, "ACCEPT", accept, o.ID.Value, o.AgentID.Value, cpus, command)
}

func (s *scheduler) expect(states ...string) {
	s.Helper()
	for _, want := range states {
		status := s.next("UPDATE").Update.Status
		if status.State != want {
			s.Fatalf("got %+v, want %s", status, want)
		}
		if status.UUID != "" {
			const acknowledge = `{"agent_id":{"value":%q},"task_id":{"value":"t"},"uuid":%q}`
			s.call(202, "ACKNOWLEDGE", acknowledge, status.AgentID.Value, status.UUID)
		}
	}
}

func TestTasks(t *testing.T) {
	m := Start(t, nil, Agent{Host: "a", CPUs: 2, MemoryMB: 1024})
	s := &scheduler{T: t, address: m.Follower()}
	s.subscribe(`"failover_timeout":60`)
	s.id = s.next("SUBSCRIBED").Subscribed.ID.Value
	s.call(400, "KILL", `{"Task_ID":{"value":"t"}}`)
	s.launch(3, `{"value":"true"}`)
	s.expect("TASK_ERROR")

	s.call(202, "REVIVE", "{}")
	s.launch(1, `{"shell":false,"value":"echo","arguments":["zero","one"]}`)
	s.expect("TASK_STARTING", "TASK_RUNNING", "TASK_FINISHED")
	if out, _ := os.ReadFile(filepath.Join(m.Tasks()[0].Sandbox, "stdout")); string(out) != "one\n" {
		t.Errorf("stdout is %q", out)
	}

	s.call(202, "REVIVE", "{}")
	s.launch(1, `{"value":"exec sleep 600"}`)
	s.expect("TASK_STARTING", "TASK_RUNNING")
	m.Disconnect()
	s.call(403, "REVIVE", "{}")
	s.subscribe(`"failover_timeout":60`)
	s.call(202, "RECONCILE", "{}")
	s.expect("TASK_RUNNING")
	m.Kill("t")
	s.expect("TASK_KILLED")
	s.call(202, "KILL", `{"task_id":{"value":"t"}}`)
	s.expect("TASK_LOST")

	s.call(202, "TEARDOWN", "{}")
	s.subscribe(`"failover_timeout":60`)
	if got := s.next("ERROR").Error.Message; got != "Framework has been removed" || m.Frameworks() != 0 {
		t.Errorf("after teardown: %q, %d frameworks", got, m.Frameworks())
	}
}

func TestRoles(t *testing.T) {
	s := &scheduler{T: t, address: Start(t, []string{"a"}).Address()}
	for info, want := range map[string]string{
		`"role":"b"`:    "--roles",
		`"roles":["a"]`: "not MULTI_ROLE",
		`"role":"a b"`:  "whitespace",
	} {
		s.subscribe(info)
		if got := s.next("ERROR").Error.Message; !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", info, got, want)
		}
	}
}
