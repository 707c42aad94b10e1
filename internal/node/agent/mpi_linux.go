package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// In an MPI gang the first part runs mpiexec, which starts a daemon on each other host through RshProgram. In place
// of each rank it gets RankProgram, which has the agent start that member, with what MPI has given it. So ranks are
// members like any others. An mpiexec in the user's own command starts its ranks itself.

// startUpTime is how long mpiexec is given for itself, on top of a time limit.
const startUpTime = 30 * time.Second

// mpiPart is what a part of an MPI gang has besides.
type mpiPart struct {
	*part
	members []*attempt
	// ownLauncher is set if the user's command calls mpiexec.
	ownLauncher bool
	// In the first part, a request's id is its place among those that were forwarded.
	forwarded []*call
	// answers has an entry for each request that was served here: nil while its command runs.
	answers map[uint32]*pb.Relay
}

// hideAllocation keeps mpiexec from using all of the batch job's nodes, and its launcher.
func (p *part) hideAllocation() {
	job := *p.job
	job.env = job.env.WithoutAllocation()
	p.job = &job
}

func (p *part) launchMPI(members []*attempt) {
	m := &mpiPart{part: p, members: members, answers: map[uint32]*pb.Relay{}}
	p.mpi = m
	first, err := members[0].describe()
	if err == nil {
		err = cmp.Or(m.chooseLauncher(first), m.link())
	}
	if err != nil {
		p.cannotStart(0, err)
	} else if p.here == 0 {
		at := m.newParent()
		p.owed = 1
		p.start(at, func() (*proc.Process, error) { return m.launchMpiexec(at) })
	}
}

func (m *mpiPart) chooseLauncher(first description) error {
	if said := m.template.Gang.OwnMpiexec; said != nil {
		m.ownLauncher = *said
	} else if m.ownLauncher = framework.CallsMpiexec(first.command.Words, first.read); m.ownLauncher && m.here == 0 &&
		!framework.CallsMpiexec(first.command.Words[:1], func(string) string { return "" }) {
		const note = "muster: the command seems to call mpiexec, so it runs once; --own-mpiexec says so, and --own-mpiexec=false runs it for each rank\n"
		m.agent.news.addOutput(m.newParent(), pb.Stream_STREAM_STDERR, []byte(note))
	}
	switch {
	case !m.ownLauncher:
		return m.forbidLaunchers()
	case first.at.template.Container != nil:
		return errors.New("with --image, make the command the MPI program itself: muster runs mpiexec outside the container")
	case m.sandbox != nil && len(m.roster.Peers) > 1:
		return errors.New("with staging or no shared folder, make the command the MPI program itself: " +
			"your own mpiexec would look for one node's sandbox on the others")
	case len(m.neighbours()) > len(m.members) && len(first.at.booking.GPUs) > 0:
		return errors.New("two of the gang's nodes are on one host, where your own mpiexec would give all ranks the GPUs of one: leave mpiexec to muster")
	}
	return nil
}

// forbidLaunchers makes a rank that calls mpiexec fail. It would run the whole program once for each rank.
func (m *mpiPart) forbidLaunchers() error {
	const refusal = "#!/bin/sh\necho 'muster: this command is run for each rank, and calls mpiexec itself: add --own-mpiexec' >&2\nexit 126\n"
	err := os.Mkdir(m.rankPath(), 0o700)
	for _, name := range framework.Launchers {
		err = cmp.Or(err, os.WriteFile(filepath.Join(m.rankPath(), name), []byte(refusal), 0o700))
	}
	return err
}

func (m *mpiPart) rankPath() string { return filepath.Join(m.folder, "bin") }

// read returns the start of a script, which is named as a program or as a file.
func (d *description) read(name string) string {
	if !isFile(under(d.process.Dir, name)) {
		name, _ = d.at.job.programs.find(program{name, d.wanted.path, d.process.Dir})
	}
	if name = under(d.process.Dir, name); !isFile(name) {
		return ""
	}
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, 256<<10))
	return string(start)
}

// link makes the names under which mpiexec calls muster. It sees one host where there may be several nodes, so the
// ranks of the others lead to their folders.
func (m *mpiPart) link() error {
	binary, err := os.Executable()
	err = errors.Join(err, os.Symlink(binary, filepath.Join(m.folder, RshProgram)), os.Symlink(binary, filepath.Join(m.folder, RankProgram)))
	for _, member := range m.neighbours() {
		if peer := m.roster.Members[member].Peer; peer != m.here {
			err = errors.Join(err, os.Symlink(string(m.roster.Peers[peer].Scratch), rankLink(m.folder, member)))
		}
	}
	return err
}

// neighbours lists the members on this host.
func (m *mpiPart) neighbours() (numbers []int) {
	for _, member := range m.roster.Members {
		if m.roster.Peers[member.Peer].Address == m.roster.Peers[m.here].Address {
			numbers = append(numbers, member.Number)
		}
	}
	return numbers
}

// newParent returns mpiexec or a daemon. It has what the node's ranks have together.
func (m *mpiPart) newParent() *attempt {
	rank := m.members[0]
	at := &attempt{task: m.task, agent: m.agent, job: m.job, template: rank.template, recipe: rank.recipe}
	// Open MPI leaves its files in the temporary folder when it is killed.
	at.membership = membership{part: m.part, placeholders: rank.placeholders, own: append(m.variables(), "TMPDIR="+m.folder)}
	at.booking.Need, at.scaffold = rank.booking.Need, !m.ownLauncher
	for _, member := range m.members {
		at.booking.CPUs = append(at.booking.CPUs, member.booking.CPUs...)
		for _, device := range member.booking.GPUs {
			if !slices.Contains(at.booking.GPUs, device) {
				at.booking.GPUs = append(at.booking.GPUs, device)
			}
		}
	}
	return at
}

func (m *mpiPart) describeParent(at *attempt) (description, error) {
	// mpiexec and its daemons take this much for themselves.
	const launcherMiB = 128
	d, err := at.describe()
	if err == nil && d.process.MemoryLimitMiB > 0 {
		if d.process.MemoryLimitMiB = d.process.MemoryLimitMiB*int64(len(m.neighbours())) + launcherMiB; !m.ownLauncher {
			d.process.MemoryLimitMiB = 0
		}
	}
	return d, err
}

func (m *mpiPart) launchMpiexec(at *attempt) (*proc.Process, error) {
	var hosts []framework.MPIHost
	for _, peer := range m.roster.Peers {
		if len(hosts) == 0 || hosts[len(hosts)-1].Address != peer.Address {
			hosts = append(hosts, framework.MPIHost{Address: peer.Address})
		}
		hosts[len(hosts)-1].Ranks += int(peer.Counts[0])
	}
	files, own, defaults := framework.MPISetup(hosts, m.folder, filepath.Join(m.folder, RshProgram))
	at.own, at.defaults = append(at.own, own...), defaults
	d, err := m.describeParent(at)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(m.folder, name), []byte(content), 0o600))
	}
	if err != nil {
		return nil, err
	}
	if m.ownLauncher {
		return d.start()
	}
	// Each node has its own folder, so the variable is read there.
	d.process.Args = framework.MpiexecCommand(len(m.roster.Members), "/bin/sh", "-c", fmt.Sprintf(`exec "$%s/%s"`, taskenv.Scratch, RankProgram))
	d.wanted.name, d.captured = framework.Mpiexec, true
	// The ranks have their own limits, and need mpiexec through their grace.
	if d.process.TimeLimit > 0 {
		d.process.TimeLimit += d.process.Grace + startUpTime
	}
	if d.process.Path, err = at.job.programs.find(d.wanted); err != nil {
		return nil, fmt.Errorf("--mpi needs your MPI's launcher, so load its module first: %w", err)
	}
	return d.spawn()
}

// removeScaffold waits for the ranks, which need MPI for as long as their grace lasts.
func (m *mpiPart) removeScaffold() {
	// By then the other parts are dismissed too, and keep quiet about the loss of this one.
	const lead = 100 * time.Millisecond
	if slices.ContainsFunc(m.members, func(at *attempt) bool { return m.agent.running[at] }) {
		return
	}
	for at := range m.agent.running {
		if at.part == m.part && at.scaffold {
			time.AfterFunc(lead, func() { m.agent.inbox.post(func() { at.end(pb.Outcome_OUTCOME_CANCELLED, hastyGrace) }) })
		}
	}
}

// startRank takes a call from RankProgram.
func (m *mpiPart) startRank(c *call) {
	i := slices.IndexFunc(m.members, func(at *attempt) bool { return int(at.member) == c.Rank+1 && at.caller == nil })
	if i < 0 {
		m.cannotStart(0, fmt.Errorf("mpiexec has put rank %d on node %s, and muster has not: do not set its mapping", c.Rank, m.agent.name))
		return
	}
	at := m.members[i]
	at.caller, at.inherited = c, framework.RankVariables(c.Env, c.channel != nil)
	at.inherited = slices.DeleteFunc(at.inherited, func(variable string) bool { return !taskenv.Passes(variable) })
	if path := taskenv.Parse(at.inherited)["PATH"]; path != "" {
		at.inherited = append(at.inherited, "PATH="+m.rankPath()+":"+path)
	}
	// The user may have asked mpiexec to bind it.
	if len(at.booking.CPUs) == 0 {
		at.booking.CPUs = c.CPUs
	}
	m.start(at, at.launch)
	c.dropChannel()
}
