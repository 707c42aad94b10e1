package agent

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// A command of mpiexec's goes from the first part, through the server, to the part that runs it. Its exit code comes
// back the same way.

// checkCallingMpiexec runs in RshProgram, whose parent is mpiexec.
func checkCallingMpiexec(words []string) error {
	parent, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", os.Getppid()))
	return framework.CheckLauncher(words, strings.Split(string(parent), "\x00"))
}

// forward takes a call from RshProgram.
func (m *mpiPart) forward(c *call) {
	peers := m.roster.Peers
	target, script, err := framework.RemoteCommand(c.Arguments[1:], peers[0].Address)
	if err != nil {
		c.refuse(err.Error())
		return
	}
	to := slices.IndexFunc(peers, func(peer *pb.Peer) bool { return peer.Address == target })
	if to < 0 || m.here > 0 {
		c.refuse(text.Shorten(target, 100) + " cannot be reached from here: leave the choice of hosts to muster")
		return
	}
	c.relay = &pb.Relay{
		To:          uint32(to),
		Id:          uint32(len(m.forwarded)),
		Script:      []byte(script),
		Environment: text.Bytes(c.Env),
	}
	m.forwarded = append(m.forwarded, c)
	m.send(c.relay)
}

// handleRelay takes a request or an answer. It accepts a nil part, which has not been launched: the request will be
// repeated.
func (m *mpiPart) handleRelay(relay *pb.Relay) {
	if m == nil || m.stopping {
		return
	}
	isRequest := len(relay.Script) > 0
	if isRequest {
		m.serve(relay)
	} else if int(relay.Id) < len(m.forwarded) {
		m.forwarded[relay.Id].finish(callAnswer{ExitCode: int(relay.ExitCode)})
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
	at := m.newLauncher()
	at.relay = request
	m.start(at, func() (*proc.Process, error) { return m.launchDaemon(at) })
}

func (m *mpiPart) launchDaemon(at *attempt) (*proc.Process, error) {
	plan, err := m.planLauncher(at)
	if err != nil {
		return nil, err
	}
	process := plan.process
	// mpiexec's own variables hold the task's --env, and whatever its script has changed since.
	base := m.agent.site.Base(text.Strings(at.relay.Environment)).WithoutAllocation()
	process.Env, _ = base.Task(taskenv.Layers{MilliCPUs: at.booking.Need.MilliCPUs, Own: at.variables(process.Dir)})
	process.Path = "/bin/sh"
	process.Args = []string{"/bin/sh", "-c", string(at.relay.Script)}
	process.TimeLimit = 0
	plan.noRedirects = true
	return plan.spawn()
}

func (m *mpiPart) answer(request *pb.Relay, exitCode int32) {
	answer := &pb.Relay{Id: request.Id, ExitCode: exitCode}
	m.answers[request.Id] = answer
	m.send(answer)
}

func (m *mpiPart) send(relay *pb.Relay) {
	relay.Job = m.job.id
	relay.Slot = m.task.Slot
	pending := &m.agent.pending
	pending.relays = append(pending.relays, relay)
	pending.sendNow()
}

// repeatRequests makes up for what a lost connection may have taken with it. It accepts a nil part.
func (m *mpiPart) repeatRequests() {
	if m == nil {
		return
	}
	for _, c := range m.forwarded {
		if !c.finished {
			m.send(c.relay)
		}
	}
}
