package bridge_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/bridge"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const (
	timeout = time.Minute
	// guardCommand makes the test binary serve the workspace that follows it, as a node.
	guardCommand = "guard-process"
)

// The frames are written out again here, as the Python package has them, so that a change to them fails a test.
const (
	requestFrame byte = iota
	dataFrame
	eventFrame
	endFrame
)

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 3 && os.Args[1] == guardCommand:
		exit(agent.Guard(agent.Config{Ticket: workspace.Ticket{Workspace: workspace.Dir(os.Args[2])}, Tied: true}))
	case len(os.Args) == 2 && os.Args[1] == agent.ChildCommand:
		exit(agent.Run())
	}
	// Inside a task, a script would not use the workspace's server.
	_ = os.Unsetenv("MUSTER_JOB")
	m.Run()
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func until(t *testing.T, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// startServer returns a client of a server on loopback that has no nodes.
func startServer(t *testing.T) *conn.Client {
	t.Helper()
	dir := workspace.Dir(filepath.Join(t.TempDir(), "workspace"))
	running, err := server.Start(server.Options{
		Workspace: dir, Listen: "127.0.0.1", Lease: server.DefaultLease, Poll: server.DefaultPoll, Disposable: true,
	})
	must(t, err)
	c := conn.New(dir)
	t.Cleanup(func() {
		c.Close()
		running.Suspend()
		must(t, running.Wait())
	})
	return c
}

// addNode starts an agent, which ends with the test.
func addNode(t *testing.T, c *conn.Client) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	guard := exec.Command(self, guardCommand, string(c.Dir))
	guard.Stderr = t.Output()
	lifeline, err := guard.StdinPipe()
	must(t, err)
	must(t, guard.Start())
	t.Cleanup(func() {
		_ = lifeline.Close()
		_ = guard.Wait()
	})
}

func jobStates(t *testing.T, c *conn.Client) []view.State {
	t.Helper()
	jobs, err := c.Jobs(t.Context())
	must(t, err)
	return view.All(jobs, func(job view.Job) view.State { return job.State })
}

// fields are those of a request, or of a job's table.
type fields = map[string]any

type frame struct {
	kind    byte
	number  uint32
	payload []byte
}

func (f frame) bytes() []byte {
	header := binary.BigEndian.AppendUint32([]byte{f.kind}, f.number)
	header = binary.BigEndian.AppendUint32(header, uint32(len(f.payload)))
	return append(header, f.payload...)
}

type answer struct {
	Value       json.RawMessage
	Error, Kind string
}

type event struct {
	Job                           int
	Ended, Lost                   bool
	Reason, Stderr, Node, Warning string
	Spare                         int
}

// A script plays the Python package, on one end of a socket pair with a bridge on the other.
type script struct {
	t      *testing.T
	folder string
	socket net.Conn
	// served is closed when the bridge has returned.
	served      chan struct{}
	lastRequest uint32
	// unread has the frames that have come while it waited for another.
	unread []frame
}

func newScript(t *testing.T, dir workspace.Dir) *script {
	t.Helper()
	ours, theirs := socketPair(t)
	must(t, ours.SetDeadline(time.Now().Add(timeout)))
	s := &script{t: t, folder: t.TempDir(), socket: ours, served: make(chan struct{})}
	options := bridge.Options{Opener: session.Opener{Workspace: string(dir), Say: t.Logf}}
	go func() {
		defer close(s.served)
		bridge.Serve(context.Background(), theirs, options)
	}()
	t.Cleanup(s.end)
	return s
}

func socketPair(t *testing.T) (net.Conn, net.Conn) {
	t.Helper()
	// The lock keeps another test's agent from inheriting the descriptors, which would hold the socket open.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	descriptors, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	must(t, err)
	var ends [2]net.Conn
	for i, descriptor := range descriptors {
		file := os.NewFile(uintptr(descriptor), "socket")
		ends[i], err = net.FileConn(file)
		must(t, err)
		must(t, file.Close())
	}
	return ends[0], ends[1]
}

// end closes the socket, as a script's death does, and waits for the bridge to return.
func (s *script) end() {
	s.t.Helper()
	_ = s.socket.Close()
	select {
	case <-s.served:
	case <-time.After(timeout):
		s.t.Fatal("the bridge has not ended with its script")
	}
}

func (s *script) write(data []byte) {
	s.t.Helper()
	_, err := s.socket.Write(data)
	must(s.t, err)
}

// receive returns the first frame that is wanted, and keeps the others for later.
func (s *script) receive(isWanted func(frame) bool) frame {
	s.t.Helper()
	for {
		if i := slices.IndexFunc(s.unread, isWanted); i >= 0 {
			found := s.unread[i]
			s.unread = slices.Delete(s.unread, i, i+1)
			return found
		}
		header := make([]byte, 9)
		_, err := io.ReadFull(s.socket, header)
		must(s.t, err)
		payload := make([]byte, binary.BigEndian.Uint32(header[5:]))
		_, err = io.ReadFull(s.socket, payload)
		must(s.t, err)
		s.unread = append(s.unread, frame{header[0], binary.BigEndian.Uint32(header[1:]), payload})
	}
}

// send returns the request's number.
func (s *script) send(payload string) uint32 {
	s.t.Helper()
	s.lastRequest++
	s.write(frame{requestFrame, s.lastRequest, []byte(payload)}.bytes())
	return s.lastRequest
}

func (s *script) answerTo(number uint32) (a answer) {
	s.t.Helper()
	found := s.receive(func(f frame) bool { return f.kind == requestFrame && f.number == number })
	must(s.t, json.Unmarshal(found.payload, &a))
	return a
}

func (s *script) ask(request fields) answer {
	s.t.Helper()
	payload, err := json.Marshal(request)
	must(s.t, err)
	return s.answerTo(s.send(string(payload)))
}

// call reads the answer to a request that must succeed into value.
func (s *script) call(request fields, value any) {
	s.t.Helper()
	a := s.ask(request)
	if a.Error != "" {
		s.t.Fatalf("%v: %s", request["do"], a.Error)
	}
	must(s.t, json.Unmarshal(a.Value, value))
}

// submission is the request for a job. serves is "" for an ordinary one.
func (s *script) submission(id, serves string, table fields) fields {
	return fields{
		"do": "submit", "id": id, "serves": serves, "table": table,
		"folder": []byte(s.folder), "environment": [][]byte{[]byte("PATH=/usr/bin:/bin"), []byte("GREETING=hello")},
	}
}

// submit returns the job's number, as a target.
func (s *script) submit(id, serves string, table fields) string {
	s.t.Helper()
	var submitted struct{ Job int }
	s.call(s.submission(id, serves, table), &submitted)
	return fmt.Sprint(submitted.Job)
}

// nextEvent returns the next one that is no warning, and the number of its link.
func (s *script) nextEvent() (event, uint32) {
	s.t.Helper()
	for {
		found := s.receive(func(f frame) bool { return f.kind == eventFrame })
		var e event
		must(s.t, json.Unmarshal(found.payload, &e))
		if e.Warning == "" {
			return e, found.number
		}
	}
}

// readLine returns a link's data up to a line end.
func (s *script) readLine(link uint32) string {
	s.t.Helper()
	line := ""
	for !strings.HasSuffix(line, "\n") {
		line += string(s.receive(func(f frame) bool { return f.kind == dataFrame && f.number == link }).payload)
	}
	return line
}
