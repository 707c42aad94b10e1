package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// In an MPI gang the first part runs mpiexec, which starts a daemon on each other host through RshProgram. In place
// of each rank it gets RankProgram, which has the agent start that member, with what MPI has given it. So ranks are
// members like any others. An mpiexec in the user's own command starts its ranks itself.

const (
	// mpiStartUpTime is how long mpiexec is given for itself, on top of a time limit.
	mpiStartUpTime = 30 * time.Second
	// launcherMiB is what mpiexec, or one of its daemons, takes for itself.
	launcherMiB = 128
)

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
	if err := m.setUp(); err != nil {
		p.failToStart(err)
		return
	}
	if p.here == 0 {
		at := m.newLauncher()
		p.mustSucceed = 1
		p.start(at, func() (*proc.Process, error) { return m.launchMpiexec(at) })
	}
}

func (m *mpiPart) setUp() error {
	first, err := m.members[0].plan()
	if err != nil {
		return err
	}
	m.ownLauncher = m.callsMpiexec(&first)
	if m.ownLauncher {
		err = m.checkOwnLauncher()
	} else {
		err = m.forbidLaunchers()
	}
	if err != nil {
		return err
	}
	return m.makeLinks()
}

// callsMpiexec goes by --own-mpiexec, or else guesses from the first member's command.
func (m *mpiPart) callsMpiexec(first *launchPlan) bool {
	if said := m.template.Gang.OwnMpiexec; said != nil {
		return *said
	}
	words := first.command.Words
	if !framework.CallsMpiexec(words, first.readScript) {
		return false
	}
	isObvious := framework.CallsMpiexec(words[:1], func(string) string { return "" })
	if !isObvious && m.here == 0 {
		m.newLauncher().tellUser("the command seems to call mpiexec, so it runs once; " +
			"--own-mpiexec says so, and --own-mpiexec=false runs it for each rank")
	}
	return true
}

// readScript returns the start of a script, which is named as a program or as a file.
func (p *launchPlan) readScript(name string) string {
	dir := p.process.Dir
	if !isFile(under(dir, name)) {
		name, _ = p.attempt.job.programs.find(program{name, p.program.searchPath, dir})
	}
	path := under(dir, name)
	if !isFile(path) {
		return ""
	}
	return readStart(path, 256<<10)
}

// checkOwnLauncher refuses what cannot work when the user's mpiexec starts the ranks.
func (m *mpiPart) checkOwnLauncher() error {
	first := m.members[0]
	sharesHost := len(m.ranksOnHost()) > len(m.members)
	switch {
	case first.template.Container != nil:
		return errors.New("with --image, make the command the MPI program itself: muster runs mpiexec outside the container")
	case m.sandbox != nil && len(m.roster.Peers) > 1:
		return errors.New("with staging or no shared folder, make the command the MPI program itself: " +
			"your own mpiexec would look for one node's sandbox on the others")
	case sharesHost && len(first.booking.GPUs) > 0:
		return errors.New("two of the gang's nodes are on one host, " +
			"where your own mpiexec would give all ranks the GPUs of one: leave mpiexec to muster")
	}
	return nil
}

// forbidLaunchers makes a rank that calls mpiexec fail. It would run the whole program once for each rank.
func (m *mpiPart) forbidLaunchers() error {
	const refusal = `#!/bin/sh
echo 'muster: this command is run for each rank, and calls mpiexec itself: add --own-mpiexec' >&2
exit 126
`
	if err := os.Mkdir(m.refusalFolder(), 0o700); err != nil {
		return err
	}
	for _, name := range framework.Launchers {
		if err := os.WriteFile(filepath.Join(m.refusalFolder(), name), []byte(refusal), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// refusalFolder comes first on each rank's PATH.
func (m *mpiPart) refusalFolder() string { return filepath.Join(m.folder, "bin") }

// makeLinks makes the names under which mpiexec calls muster. mpiexec sees one host where there may be several nodes,
// so the ranks of the others get links to their parts' folders.
func (m *mpiPart) makeLinks() error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	for _, name := range []string{RshProgram, RankProgram} {
		if err := os.Symlink(binary, filepath.Join(m.folder, name)); err != nil {
			return err
		}
	}
	for _, rank := range m.ranksOnHost() {
		peer := m.roster.Members[rank].Peer
		if peer == m.here {
			continue
		}
		if err := os.Symlink(string(m.roster.Peers[peer].Scratch), rankLink(m.folder, rank)); err != nil {
			return err
		}
	}
	return nil
}

// ranksOnHost lists the members on this host, whichever of its nodes they are on.
func (m *mpiPart) ranksOnHost() (numbers []int) {
	for _, member := range m.roster.Members {
		if m.roster.Peers[member.Peer].Address == m.roster.Peers[m.here].Address {
			numbers = append(numbers, member.Number)
		}
	}
	return numbers
}

// newLauncher returns an attempt for mpiexec or a daemon. It has the CPUs and GPUs of all the node's ranks.
func (m *mpiPart) newLauncher() *attempt {
	rank := m.members[0]
	together := runqueue.Booking{Need: rank.booking.Need}
	for _, member := range m.members {
		together.CPUs = append(together.CPUs, member.booking.CPUs...)
		for _, device := range member.booking.GPUs {
			if !slices.Contains(together.GPUs, device) {
				together.GPUs = append(together.GPUs, device)
			}
		}
	}
	return &attempt{
		agent:    m.agent,
		job:      m.job,
		task:     m.task,
		template: rank.template,
		recipe:   rank.recipe,
		booking:  together,
		// Open MPI leaves its files in the temporary folder when it is killed.
		ownEnv:     append(m.variables(), "TMPDIR="+m.folder),
		membership: membership{part: m.part, placeholders: rank.placeholders, mpiHelper: !m.ownLauncher},
	}
}

func (m *mpiPart) planLauncher(at *attempt) (launchPlan, error) {
	plan, err := at.plan()
	if err != nil {
		return plan, err
	}
	rankMiB := plan.process.MemoryLimitMiB
	if m.ownLauncher && rankMiB > 0 {
		// The host's ranks are its descendants.
		plan.process.MemoryLimitMiB = rankMiB*int64(len(m.ranksOnHost())) + launcherMiB
	} else {
		plan.process.MemoryLimitMiB = 0
	}
	return plan, nil
}

// hosts counts the ranks on each host. The nodes of one host are next to each other among the peers.
func (m *mpiPart) hosts() (hosts []framework.MPIHost) {
	for _, peer := range m.roster.Peers {
		if len(hosts) == 0 || hosts[len(hosts)-1].Address != peer.Address {
			hosts = append(hosts, framework.MPIHost{Address: peer.Address})
		}
		hosts[len(hosts)-1].Ranks += int(peer.Counts[0])
	}
	return hosts
}

// launchMpiexec starts the user's command if that calls mpiexec, and else muster's mpiexec.
func (m *mpiPart) launchMpiexec(at *attempt) (*proc.Process, error) {
	files, own, defaults := framework.MPISetup(m.hosts(), m.folder, filepath.Join(m.folder, RshProgram))
	at.ownEnv = append(at.ownEnv, own...)
	at.defaultEnv = defaults
	plan, err := m.planLauncher(at)
	if err != nil {
		return nil, err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(m.folder, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	if m.ownLauncher {
		if err := m.wrapLaunchers(&plan); err != nil {
			return nil, err
		}
		return plan.start()
	}

	process := plan.process
	// Each node has its own folder, so the variable is read there.
	runRank := fmt.Sprintf(`exec "$%s/%s"`, taskenv.Scratch, RankProgram)
	process.Args = framework.MpiexecCommand(len(m.roster.Members), "/bin/sh", "-c", runRank)
	// The ranks have their own limits, and need mpiexec through their grace.
	if process.TimeLimit > 0 {
		process.TimeLimit += process.Grace + mpiStartUpTime
	}
	plan.noRedirects = true
	plan.program.name = framework.Mpiexec
	process.Path, err = at.job.programs.find(plan.program)
	if err != nil {
		return nil, fmt.Errorf("--mpi needs your MPI's launcher, so load its module first: %w", err)
	}
	options := framework.LauncherOptions(under(process.Dir, process.Path))
	process.Args = slices.Insert(process.Args, 1, options...)
	return plan.spawn()
}

// wrapLaunchers puts a script in front of each launcher on the PATH that needs options.
func (m *mpiPart) wrapLaunchers(plan *launchPlan) error {
	folder := filepath.Join(m.folder, "launchers")
	dir := plan.process.Dir
	for _, name := range append([]string{"mpiexec.hydra"}, framework.Launchers...) {
		path, err := m.job.programs.find(program{name, plan.program.searchPath, dir})
		path = under(dir, path)
		options := framework.LauncherOptions(path)
		if err != nil || options == nil {
			continue
		}
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
		script := fmt.Sprintf("#!/bin/sh\nexec %s %s \"$@\"\n", text.ShellJoin(path), text.ShellJoin(options...))
		if err := os.WriteFile(filepath.Join(folder, name), []byte(script), 0o700); err != nil {
			return err
		}
	}
	if isFolder(folder) {
		plan.program.searchPath = folder + ":" + plan.program.searchPath
		isPath := func(variable string) bool { return strings.HasPrefix(variable, "PATH=") }
		plan.process.Env = append(slices.DeleteFunc(plan.process.Env, isPath), "PATH="+plan.program.searchPath)
	}
	return nil
}

// endHelpers ends muster's mpiexec and its daemons. It does nothing while a rank runs, as the ranks need MPI for as
// long as their grace lasts.
func (m *mpiPart) endHelpers() {
	// By then the other parts are dismissed too, and keep quiet about the loss of this one.
	const delay = 100 * time.Millisecond
	a := m.agent
	if slices.ContainsFunc(m.members, func(at *attempt) bool { return a.running[at] }) {
		return
	}
	for at := range a.running {
		if at.part == m.part && at.mpiHelper {
			end := func() { at.end(pb.Outcome_OUTCOME_CANCELLED, shortGrace) }
			time.AfterFunc(delay, func() { a.inbox.post(end) })
		}
	}
}

// startRank takes a call from RankProgram.
func (m *mpiPart) startRank(c *call) {
	i := slices.IndexFunc(m.members, func(at *attempt) bool { return int(at.member) == c.Rank+1 && at.caller == nil })
	if i < 0 {
		const problem = "mpiexec has put rank %d on node %s, and muster has not: do not set its mapping"
		m.failToStart(fmt.Errorf(problem, c.Rank, m.agent.name))
		return
	}
	at := m.members[i]
	at.caller = c
	for _, variable := range framework.RankVariables(c.Env, c.mpiChannel != nil) {
		if taskenv.Passes(variable) {
			at.inheritedEnv = append(at.inheritedEnv, variable)
		}
	}
	if path := taskenv.Parse(at.inheritedEnv)["PATH"]; path != "" {
		at.inheritedEnv = append(at.inheritedEnv, "PATH="+m.refusalFolder()+":"+path)
	}
	// The user may have asked mpiexec to bind it.
	if len(at.booking.CPUs) == 0 {
		at.booking.CPUs = c.CPUs
	}
	m.start(at, at.launch)
	c.closeMPIChannel()
}
