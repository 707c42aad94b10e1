package test

import (
	"net"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
	"github.com/muster-hpc/muster/test/harness"
)

func TestConnectionsWithNoKeyCannotUseUpTheServersFiles(t *testing.T) {
	u := harness.New(t)
	u.Run("sh", "-c", "ulimit -n 64; muster up")
	u.Agent("a")
	client := u.Start("muster", "run", "--shell", "until [ -e crowded ]; do sleep 0.05; done; echo stored")
	u.AwaitRunning(1)
	var strangers []net.Conn
	for range 100 {
		conn, err := net.Dial("tcp", serverFile(u).Local)
		u.Check(err)
		strangers = append(strangers, conn)
	}
	// The first output needs a new file.
	u.Write("crowded", "")
	u.Await("the task's output", func() bool { return client.Stdout() == "stored\n" })
	for _, conn := range strangers {
		u.Check(conn.Close())
	}
	client.Expect(0)
	u.NotContains(u.Read("ws/server.log"), "too many open files")
}

func TestAgentsWaitWhenTheServerHasTooFewFiles(t *testing.T) {
	u := harness.New(t)
	u.Run("sh", "-c", "ulimit -n 64; muster up")
	credentials, err := wire.ReadCredentials(workspace.Dir(u.Workspace).Key())
	u.Check(err)
	var joined []net.Conn
	for _, name := range harness.Numbers(1, 16) {
		conn, err := wire.Dial(t.Context(), serverFile(u).Reachable(), credentials.TLS(wire.AgentProtocol))
		u.Check(err)
		offer := &pb.Offer{Name: name, Resources: &pb.Resources{MilliCpus: 1000}}
		u.Check(wire.Send(conn, &pb.Hello{Protocol: wire.AgentVersion, Agent: name, Offer: offer}))
		u.Check(wire.Receive(conn, &pb.Orders{}, u.Timeout))
		joined = append(joined, conn)
	}
	late := u.Start("muster", "agent", "--name", "late")
	u.Await("the warning", func() bool { return len(u.Status().Warnings) > 0 })
	u.Contains(u.Muster("status"), "may open only 64 files")
	for _, conn := range joined {
		u.Check(wire.Send(conn, &pb.Report{Sequence: 1, Leaving: "done", Left: true}))
		u.Check(conn.Close())
	}
	late.AwaitStderr("joined as node late")
}

func TestDeepNestingIsRefusedAtItsLine(t *testing.T) {
	u := harness.New(t)
	deep := strings.Repeat("[", 1_000_000) + strings.Repeat("]", 1_000_000)
	u.Write("values.toml", "command = 'true'\nenv = "+deep)
	u.Start("muster", "run", "-f", "values.toml").Expect(2, "values.toml:2", "nest")
	u.Write("keys.toml", "command = 'true'\nenv"+strings.Repeat(".a", 100_000)+" = 1")
	u.Start("muster", "run", "-f", "keys.toml").Expect(2, "keys.toml:2", "one value")
	u.Write("rows.jsonl", "{}\n{\"a\": "+deep+"}")
	u.Start("muster", "run", "--each", "rows.jsonl", "echo", "{a}").Expect(2, "rows.jsonl:2", "depth")
}
