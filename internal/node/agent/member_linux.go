package agent

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// membership is what makes an attempt one process of a gang. It is zero for any other.
type membership struct {
	part *part
	// member is as in pb.Result.
	member  uint32
	service bool
	// placeholders are the values of gang.Placeholders.
	placeholders  []string
	own, defaults []string
	// sharedGPUs, if any, are what it sees in place of its own.
	sharedGPUs []int
	// scaffold is set for the mpiexec that muster has added, and for its daemons.
	scaffold bool
	// relay is set for one of mpiexec's daemons, and caller for a rank, which inherits some of its variables.
	relay     *pb.Relay
	caller    *call
	inherited []string
}

func (p *part) takeLaunch(order *pb.Launch) {
	switch {
	case p.roster != nil || p.stopping:
		p.mpi.repeatRequests()
	case p.agent.mayStart(p.template):
		p.launch(order)
	default:
		p.pendingLaunch = order
	}
}

// launchParts tries again those that mayStart has held up.
func (a *agent) launchParts() {
	for i := 0; i < len(a.parts); i++ {
		if p, order := a.parts[i], a.parts[i].pendingLaunch; order != nil {
			p.pendingLaunch = nil
			p.takeLaunch(order)
		}
	}
}

func (p *part) launch(order *pb.Launch) {
	p.roster, p.here = gang.NewRoster(p.template.Gang, order.Peers), int(order.Here)
	if p.ports.letGo(); order.TimeLeft > 0 {
		p.ends = time.Now().Add(time.Duration(order.TimeLeft))
	}
	if p.obstacle == nil {
		p.obstacle = cmp.Or(p.writeHostFile(), p.writeLocation(order.Location))
	}
	if p.obstacle != nil {
		p.cannotStart(0, fmt.Errorf("on node %s: %w", p.agent.name, p.obstacle))
		return
	}
	p.owesOutputs = p.sandbox != nil
	// It counts as live itself meanwhile, so that it does not leave between two starts.
	p.live++
	if members := p.members(); p.template.Gang.Mpi {
		p.launchMPI(members)
	} else {
		for _, at := range members {
			if !at.service {
				p.owed++
			}
		}
		for _, at := range members {
			p.start(at, at.launch)
		}
	}
	p.takeCalls()
	p.live--
	p.leaveIfDone()
}

func (p *part) start(at *attempt, launch launcher) {
	if !p.stopping {
		p.live++
		p.agent.start(at, launch)
	}
}

func (p *part) hostFile() string { return filepath.Join(p.folder, "hosts") }

func (p *part) writeHostFile() error {
	var lines strings.Builder
	for _, m := range p.roster.Members {
		lines.WriteString(p.roster.Peers[m.Peer].Address + "\n")
	}
	return os.WriteFile(p.hostFile(), []byte(lines.String()), 0o600)
}

// setting reads a variable that is meant for the agent from the task's environment, or else from the agent's own.
func (p *part) setting(name string) string {
	if value, set := taskenv.Parse(text.Strings(p.template.Env))[name]; set {
		return value
	}
	if value, set := p.job.env.Lookup(name); set {
		return value
	}
	return os.Getenv(name)
}

func (p *part) variables() []string {
	return []string{
		taskenv.Size + "=" + strconv.Itoa(len(p.roster.Members)), taskenv.HostFile + "=" + p.hostFile(), taskenv.Scratch + "=" + p.folder,
	}
}

// members describes those on this node, in the order of their local ranks.
func (p *part) members() []*attempt {
	var members []*attempt
	used := make([]int, len(p.counts))
	for _, m := range p.roster.Members {
		if m.Peer == p.here {
			role := p.roster.Roles[m.Role]
			members = append(members, &attempt{
				task: p.task, agent: p.agent, job: p.job, template: role.Template, recipe: p.recipes[m.Role], booking: p.booking.Members[m.Role][used[m.Role]],
				membership: membership{part: p, member: uint32(m.Number + 1), service: role.Service, placeholders: p.roster.Values(m, p.hostFile())},
			})
			used[m.Role]++
		}
	}
	// With those that have GPUs first, a local rank is also a place in the list of devices.
	slices.SortStableFunc(members, func(a, b *attempt) int { return min(len(b.booking.GPUs), 1) - min(len(a.booking.GPUs), 1) })
	shared, training := p.sharedGPUs(members), framework.NewTraining(p.roster)
	for local, at := range members {
		m := p.roster.Members[at.member-1]
		seat := framework.Local{Rank: local, Size: len(members), Interface: p.interfaces[p.roster.Peers[p.here].Address]}
		if p.share == nil {
			at.own, at.defaults = training.Variables(m, seat)
		}
		at.own = append(at.own, taskenv.Role+"="+p.roster.Roles[m.Role].Name, taskenv.Rank+"="+strconv.Itoa(m.Rank))
		at.own = append(at.own, taskenv.Port+"="+fmt.Sprint(m.Port), taskenv.Address+"="+p.roster.Peers[p.here].Address)
		if at.own = append(at.own, p.variables()...); len(at.booking.GPUs) > 0 {
			at.sharedGPUs = shared
		}
	}
	return members
}

// sharedGPUs returns nil if each member is to see only its own. CUDA refuses a list that names a device twice, so
// members that split one cannot share a list.
func (p *part) sharedGPUs(members []*attempt) (devices []int) {
	for _, at := range members {
		if p.template.Gang.OwnGpus || at.booking.Need.MilliGPUs%units.Milli != 0 {
			return nil
		}
		devices = append(devices, at.booking.GPUs...)
	}
	return devices
}

func (at *attempt) visibleGPUs() []int {
	if at.sharedGPUs != nil {
		return at.sharedGPUs
	}
	return at.booking.GPUs
}

// gpuIDs names the GPUs that the attempt sees, as the node's own variables do.
func (at *attempt) gpuIDs() (ids []string) {
	for _, i := range at.visibleGPUs() {
		ids = append(ids, at.agent.share.GPUs[i])
	}
	return ids
}
