package server

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/output"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// testTimeout bounds every wait. Only a test that fails takes this long.
const testTimeout = 30 * time.Second

// A fixture is a real server in a temporary folder, on loopback, with its owner's client.
type fixture struct {
	t      *testing.T
	dir    workspace.Dir
	server *Server
	client *apiClient
	// jobFolder is the folder that jobs are submitted from.
	jobFolder string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, dir: workspace.Dir(filepath.Join(t.TempDir(), "ws")), jobFolder: t.TempDir()}
	f.start()
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) start() {
	f.t.Helper()
	server, err := Start(Options{Workspace: f.dir, Listen: "127.0.0.1", Lease: DefaultLease, Poll: DefaultPoll})
	f.check(err)
	f.server = server
	f.client = f.newClient(server.credentials)
}

func (f *fixture) stop() {
	f.client.transport.CloseIdleConnections()
	f.server.Suspend()
	_ = f.server.Wait()
}

func (f *fixture) await(what string, isTrue func() bool) {
	f.t.Helper()
	deadline := time.Now().Add(testTimeout)
	for !isTrue() {
		if time.Now().After(deadline) {
			f.t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// pauseCommits stands in for a disk that hangs. Nothing is stored until resume is called.
func (f *fixture) pauseCommits() (resume func()) {
	ctx, resume := context.WithCancel(f.t.Context())
	paused := make(chan struct{})
	go func() {
		_ = f.server.betweenCommits(ctx, func() {
			close(paused)
			<-ctx.Done()
		})
	}()
	<-paused
	return resume
}

func newTask() *pb.Template {
	return &pb.Template{Command: text.Bytes([]string{"true"}), Needs: &pb.Resources{MilliCpus: 1000}}
}

func (f *fixture) submitRequest(task *pb.Template) *pb.SubmitRequest {
	return &pb.SubmitRequest{Spec: &pb.JobSpec{Directory: []byte(f.jobFolder), Groups: []*pb.Group{{Template: task}}}}
}

func (f *fixture) submit(task *pb.Template) {
	f.t.Helper()
	_, err := f.client.Submit(f.t.Context(), f.submitRequest(task))
	f.check(err)
}

// status shows what has been decided, whether or not it is stored.
func (f *fixture) status() *pb.Status {
	f.t.Helper()
	status, err := f.client.GetStatus(f.t.Context(), &pb.Empty{})
	f.check(err)
	return status
}

// stored returns the state that the next server would find.
func (f *fixture) stored() *core.Core {
	f.t.Helper()
	state := core.New()
	f.check(journal.Replay(f.dir.Journal(), state.Apply))
	return state
}

// storedOutput returns all that the committed part of the output log holds.
func (f *fixture) storedOutput() string {
	f.t.Helper()
	reader := output.NewReader(f.dir.Output(), f.stored().OutputEnd())
	defer reader.Close()
	blocks, _, err := reader.Scan(output.Start, func(output.Block) bool { return true })
	f.check(err)
	var all []byte
	for _, block := range blocks {
		all = append(all, block.Data...)
	}
	return string(all)
}

func (f *fixture) pilotKey(pilot uint32) *wire.Credentials {
	f.t.Helper()
	pem, err := f.server.credentials.IssuePilot(pilot)
	f.check(err)
	key, err := wire.ParseCredentials(pem)
	f.check(err)
	return key
}

func (f *fixture) addresses() []string {
	f.t.Helper()
	server, err := f.dir.Server()
	f.check(err)
	return []string{server.Local}
}

func (f *fixture) dial(key *wire.Credentials, protocol string) net.Conn {
	f.t.Helper()
	conn, err := wire.Dial(f.t.Context(), f.addresses(), key.TLS(protocol))
	f.check(err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// An apiClient makes each call once, where the real client would repeat it.
type apiClient struct {
	pbconnect.ReaderClient
	pbconnect.ControlClient
	transport *http.Transport
}

func (f *fixture) newClient(key *wire.Credentials) *apiClient {
	const url = "https://muster"
	addresses := f.addresses()
	transport := &http.Transport{DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return wire.Dial(ctx, addresses, key.TLS("http/1.1"))
	}}
	client := &http.Client{Transport: transport}
	return &apiClient{pbconnect.NewReaderClient(client, url), pbconnect.NewControlClient(client, url), transport}
}

// A fakeAgent is an agent's connection that a test drives by hand.
type fakeAgent struct {
	*fixture
	conn net.Conn
	// acknowledged is the last report that the server has called stored.
	acknowledged uint64
}

// newHello is that of a node with one CPU. node is 0 for one that has not joined before.
func newHello(node uint32) *pb.Hello {
	offer := &pb.Offer{Name: "n1", Resources: &pb.Resources{MilliCpus: 1000, MemoryMib: 1024}}
	return &pb.Hello{Protocol: wire.AgentVersion, Agent: "agent-1", Node: node, Offer: offer}
}

func (f *fixture) connectAgent(hello *pb.Hello) *fakeAgent {
	f.t.Helper()
	agent := &fakeAgent{fixture: f, conn: f.dial(f.server.credentials, wire.AgentProtocol)}
	f.check(wire.Send(agent.conn, hello))
	return agent
}

// startTask submits job 1, and returns once node 1 has been assigned its only task. The node has sent report 1.
func (f *fixture) startTask(task *pb.Template) *fakeAgent {
	f.t.Helper()
	agent := f.connectAgent(newHello(0))
	welcome := agent.receive().Welcome
	agent.send(&pb.Report{Sequence: 1, Inventory: &pb.Inventory{Session: welcome.GetSession()}})
	f.submit(task)
	for {
		for _, order := range agent.receive().Orders {
			if order.GetAssign() != nil {
				return agent
			}
		}
	}
}

func (a *fakeAgent) send(report *pb.Report) {
	a.t.Helper()
	a.check(wire.Send(a.conn, report))
}

func (a *fakeAgent) receive() *pb.Orders {
	a.t.Helper()
	orders := &pb.Orders{}
	a.check(wire.Receive(a.conn, orders, testTimeout))
	a.acknowledged = max(a.acknowledged, orders.Acknowledged)
	return orders
}

func (a *fakeAgent) awaitAcknowledged(sequence uint64) {
	a.t.Helper()
	deadline := time.Now().Add(testTimeout)
	for a.acknowledged < sequence {
		if time.Now().After(deadline) {
			a.t.Fatalf("report %d was not acknowledged", sequence)
		}
		a.receive()
	}
}

// outputReport is report 2, which says that the task of startTask has started and written something.
func outputReport(data string) *pb.Report {
	return &pb.Report{
		Sequence: 2,
		Started:  []*pb.Start{{Job: 1, Time: time.Now().UnixNano()}},
		Output:   []*pb.Chunk{{Job: 1, Stream: pb.Stream_STREAM_STDOUT, Data: []byte(data)}},
	}
}

// successReport is report 3, which says that the task has exited with 0.
func successReport() *pb.Report {
	return &pb.Report{Sequence: 3, Results: []*pb.Result{{Job: 1, Outcome: pb.Outcome_OUTCOME_EXITED}}}
}
