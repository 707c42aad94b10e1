package server

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/transport/wire"
)

func TestARepeatedReportIsAppliedOnce(t *testing.T) {
	t.Parallel()
	for name, reconnect := range map[string]func(*fakeAgent) *fakeAgent{
		"on the same connection": func(agent *fakeAgent) *fakeAgent { return agent },
		"on a new connection": func(agent *fakeAgent) *fakeAgent {
			agent.check(agent.conn.Close())
			return agent.connectAgent(newHello(1))
		},
		"to the next server": func(agent *fakeAgent) *fakeAgent {
			agent.stop()
			agent.start()
			return agent.connectAgent(newHello(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			agent := f.startTask(newTask())
			agent.send(outputReport("once\n"))
			agent.awaitAcknowledged(2)

			agent = reconnect(agent)
			agent.send(outputReport("once\n"))
			agent.send(successReport())
			agent.awaitAcknowledged(3)

			if got := f.storedOutput(); got != "once\n" {
				t.Errorf("the stored output is %q", got)
			}
			if tasks := f.stored().Status().Tasks; tasks.Succeeded != 1 {
				t.Errorf("the journal has %v", tasks)
			}
		})
	}
}

func TestAHelloOfAnotherVersionIsToldWhichSideToUpgrade(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for version, want := range map[uint32]string{
		wire.AgentVersion - 1: "upgrade the agent's muster",
		wire.AgentVersion + 1: "upgrade the server's muster",
	} {
		hello := newHello(0)
		hello.Protocol = version
		answer := f.connectAgent(hello).receive()
		if len(answer.Orders) != 1 || !strings.Contains(answer.Orders[0].GetStop(), want) {
			t.Errorf("version %d got %v, want a stop with %q", version, answer, want)
		}
	}
	if nodes := f.status().Nodes; nodes != 0 {
		t.Errorf("%d nodes have joined", nodes)
	}
}
