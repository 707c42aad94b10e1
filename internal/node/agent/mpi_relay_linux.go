package agent

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// A command of mpiexec's goes from the first part, through the server, to the part that runs it.

// forward takes a call from RshProgram.
func (m *mpiPart) forward(c *call) {
	peers := m.roster.Peers
	host, script, err := framework.RemoteCommand(c.Arguments[1:], peers[0].Address)
	to := slices.IndexFunc(peers, func(peer *pb.Peer) bool { return peer.Address == host })
	switch {
	case err != nil:
		c.refuse(err.Error())
	case to < 0 || m.here > 0:
		c.refuse(fmt.Sprintf("%s cannot be reached from here: leave the choice of hosts to muster", text.Shorten(host, 100)))
	default:
		c.relay = &pb.Relay{To: uint32(to), Id: uint32(len(m.forwarded)), Script: []byte(script), Environment: text.Bytes(c.Env)}
		m.forwarded = append(m.forwarded, c)
		m.send(c.relay)
	}
}

// serve takes a request from the first part, which may be repeated.
func (m *mpiPart) serve(request *pb.Relay) {
	if answer, known := m.answers[request.Id]; known {
		if answer != nil {
			m.send(answer)
		}
		return
	}
	m.answers[request.Id] = nil
	at := m.newParent()
	at.relay = request
	m.start(at, func() (*proc.Process, error) {
		d, err := m.describeParent(at)
		if err != nil {
			return nil, err
		}
		// mpiexec's own variables hold the task's --env, and whatever its script has changed since.
		base := m.agent.site.Base(text.Strings(request.Environment)).WithoutAllocation()
		d.process.Env, _ = base.Task(taskenv.Layers{MilliCPUs: at.booking.Need.MilliCPUs, Own: at.variables(d.process.Dir)})
		d.process.Path, d.process.Args, d.process.TimeLimit = "/bin/sh", []string{"/bin/sh", "-c", string(request.Script)}, 0
		d.captured = true
		return d.spawn()
	})
}

func (m *mpiPart) answer(request *pb.Relay, exitCode int32) {
	m.answers[request.Id] = &pb.Relay{Id: request.Id, ExitCode: exitCode}
	m.send(m.answers[request.Id])
}

func (m *mpiPart) send(relay *pb.Relay) {
	relay.Job, relay.Slot = m.job.id, m.task.Slot
	m.agent.news.relays = append(m.agent.news.relays, relay)
	m.agent.news.hurry()
}

// take accepts a nil part, which has not been launched: the request will be repeated.
func (m *mpiPart) take(relay *pb.Relay) {
	switch {
	case m == nil || m.stopping:
	case len(relay.Script) > 0:
		m.serve(relay)
	case int(relay.Id) < len(m.forwarded):
		m.forwarded[relay.Id].finish(callAnswer{ExitCode: int(relay.ExitCode)})
	}
}

// repeatRequests makes up for what a lost connection may have taken with it. It accepts a nil part.
func (m *mpiPart) repeatRequests() {
	for i := 0; m != nil && i < len(m.forwarded); i++ {
		if !m.forwarded[i].finished {
			m.send(m.forwarded[i].relay)
		}
	}
}
