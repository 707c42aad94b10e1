package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// membership is what makes an attempt one process of a gang. It is zero for any other.
type membership struct {
	part *part
	// member is its number plus 1, as in pb.Result. It is 0 for mpiexec and its daemons.
	member  uint32
	service bool
	// placeholders are the values of gang.Placeholders.
	placeholders []string
	// defaultEnv has variables that give way to the user's.
	defaultEnv []string
	// sharedGPUs, if any, are what it sees in place of its own.
	sharedGPUs []int

	// mpiHelper is set for the mpiexec that muster has added, and for its daemons.
	mpiHelper bool
	// relay is set for a daemon of any mpiexec, and is the request that it serves.
	relay *pb.Relay
	// caller is set for an MPI rank, and is its RankProgram. inheritedEnv has the variables that it takes from that.
	caller       *call
	inheritedEnv []string
}

// belongsToMPI is true of a process that is MPI's own, and runs no command of the user's.
func (m *membership) belongsToMPI() bool { return m.mpiHelper || m.relay != nil }

// handleLaunch takes an order that the server repeats whenever one of the gang's nodes connects anew.
func (p *part) handleLaunch(order *pb.Launch) {
	switch {
	case p.launched() || p.stopping:
		p.mpi.repeatRequests()
	case p.agent.mayStart(p.template):
		p.launch(order)
	default:
		p.delayedLaunch = order
	}
}

// retryLaunches tries again those that mayStart has held up.
func (a *agent) retryLaunches() {
	for _, p := range slices.Clone(a.parts) {
		if order := p.delayedLaunch; order != nil {
			p.delayedLaunch = nil
			p.handleLaunch(order)
		}
	}
}

func (p *part) launch(order *pb.Launch) {
	p.roster = gang.NewRoster(p.template.Gang, order.Peers)
	p.here = int(order.Here)
	p.ports.release()
	if order.TimeLeft > 0 {
		p.endsAt = time.Now().Add(time.Duration(order.TimeLeft))
	}
	if p.startErr == nil {
		p.startErr = p.writeFiles(order)
	}
	if p.startErr != nil {
		p.failToStart(fmt.Errorf("on node %s: %w", p.agent.name, p.startErr))
		return
	}
	p.owesOutputs = p.sandbox != nil

	// The launch counts as a process meanwhile, so that the part does not leave between two starts.
	p.processes++
	if p.template.Gang.Mpi {
		p.launchMPI(p.newMembers())
	} else {
		p.startMembers(p.newMembers())
	}
	p.handleCalls()
	p.processes--
	p.leaveIfDone()
}

func (p *part) startMembers(members []*attempt) {
	for _, at := range members {
		if !at.service {
			p.mustSucceed++
		}
	}
	for _, at := range members {
		p.start(at, at.launch)
	}
}

func (p *part) start(at *attempt, launch launchFunc) {
	if !p.stopping {
		p.processes++
		at.start(launch)
	}
}

func (p *part) hostFile() string { return filepath.Join(p.folder, "hosts") }

// writeFiles writes what tells the members where the others are.
func (p *part) writeFiles(order *pb.Launch) error {
	var lines strings.Builder
	for _, member := range p.roster.Members {
		lines.WriteString(p.roster.Peers[member.Peer].Address + "\n")
	}
	if err := os.WriteFile(p.hostFile(), []byte(lines.String()), 0o600); err != nil {
		return err
	}
	return p.writeLocation(order.Location)
}

// variables lists those that all the part's processes get.
func (p *part) variables() []string {
	return []string{
		taskenv.Size + "=" + strconv.Itoa(len(p.roster.Members)),
		taskenv.HostFile + "=" + p.hostFile(),
		taskenv.Scratch + "=" + p.folder,
	}
}

// newMembers returns an attempt for each member on this node, in the order of their local ranks.
func (p *part) newMembers() []*attempt {
	var withGPUs, others []*attempt
	seen := make([]int, len(p.counts))
	for _, member := range p.roster.Members {
		if member.Peer != p.here {
			continue
		}
		at := p.newMember(member, p.booking.Members[member.Role][seen[member.Role]])
		seen[member.Role]++
		if len(at.booking.GPUs) > 0 {
			withGPUs = append(withGPUs, at)
		} else {
			others = append(others, at)
		}
	}
	shared := p.sharedGPUs(withGPUs)
	for _, at := range withGPUs {
		at.sharedGPUs = shared
	}
	// With those that have GPUs first, a local rank is also a place in the list of devices.
	members := slices.Concat(withGPUs, others)
	p.setVariables(members)
	return members
}

func (p *part) newMember(member gang.Member, booking runqueue.Booking) *attempt {
	role := p.roster.Roles[member.Role]
	return &attempt{
		agent:    p.agent,
		job:      p.job,
		task:     p.task,
		template: role.Template,
		recipe:   p.recipes[member.Role],
		booking:  booking,
		membership: membership{
			part:         p,
			member:       uint32(member.Number + 1),
			service:      role.Service,
			placeholders: p.roster.Values(member, p.hostFile()),
		},
	}
}

func (p *part) setVariables(members []*attempt) {
	address := p.roster.Peers[p.here].Address
	training := framework.NewTraining(p.roster)
	gpusBefore := 0
	for localRank, at := range members {
		member := p.roster.Members[at.member-1]
		if !p.isCluster && !spec.IsScript(p.template) {
			local := framework.Local{
				Rank: localRank, Size: len(members), Interface: p.interfaces[address], GPUs: len(at.booking.GPUs),
			}
			if at.sharedGPUs != nil {
				local.FirstGPU = gpusBefore
				gpusBefore += local.GPUs
			}
			at.ownEnv, at.defaultEnv = training.Variables(member, local)
		}
		at.ownEnv = append(at.ownEnv,
			taskenv.Role+"="+p.roster.Roles[member.Role].Name,
			taskenv.Rank+"="+strconv.Itoa(member.Rank),
			taskenv.Port+"="+fmt.Sprint(member.Port),
			taskenv.Address+"="+address,
		)
		at.ownEnv = append(at.ownEnv, p.variables()...)
	}
}

// sharedGPUs returns nil if each member is to see only its own. CUDA refuses a list that names a device twice, so
// members that split one cannot share a list.
func (p *part) sharedGPUs(members []*attempt) (devices []int) {
	for _, at := range members {
		if p.template.Gang.OwnGpus || at.splitsGPU() {
			return nil
		}
		devices = append(devices, at.booking.GPUs...)
	}
	return devices
}
