package batchscript

import (
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/node/taskenv"
)

const (
	// stepGrace is the time from SIGTERM to SIGKILL.
	stepGrace = 5 * time.Second
	// endNoticeTime is how long the script's parent may take to note that the whole job has had SIGTERM.
	endNoticeTime = 100 * time.Millisecond
)

// A Step is one call of srun inside a job.
type Step struct {
	Layout
	Streams
	Command   []string
	Variables taskenv.Variables
	// Dir is an absolute path.
	Dir       string
	MPI       MPI
	TimeLimit time.Duration
	// StopsOnFailure ends all ranks when one fails. HidesGPUs gives them none.
	StopsOnFailure, HidesGPUs bool
}

// A runningStep belongs to the goroutine of Run.
type runningStep struct {
	*Step
	job    *Job
	folder Folder
	number int
	// places has each rank's.
	places []Place
	// nodes take the orders for their ranks.
	nodes  []func(order)
	events chan event
	// isStopping is set once it has ended its ranks itself.
	isStopping bool
}

// Run returns the highest exit code of the ranks.
func (s *Step) Run(folder Folder, job *Job) (code int, _ error) {
	b, err := folder.newBooking()
	if err != nil {
		return 1, err
	}
	// Its locks last for as long as it is open.
	defer func() { _ = b.file.Close() }()
	r := &runningStep{Step: s, job: job, folder: folder, number: b.step, events: make(chan event)}
	launches, err := r.plan(b)
	if err != nil {
		return 1, fmt.Errorf("cannot create a step of job %d: %w", job.ID, err)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1,
		syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGCONT)
	if err := b.markRunning(); err != nil {
		return 1, err
	}
	streams, err := r.openStreams(launches)
	if err != nil {
		return 1, err
	}
	for _, l := range launches {
		r.nodes = append(r.nodes, r.start(l))
	}
	code = r.attend(streams, signals)
	if err := streams.close(); err != nil {
		return max(1, code), fmt.Errorf("cannot write the step's output: %w", err)
	}
	return code, nil
}

func (r *runningStep) plan(b *booking) ([]*launch, error) {
	candidates, err := r.candidates(r.job)
	if err != nil {
		return nil, err
	}
	shares, err := r.shares(r.job, len(candidates))
	if err != nil {
		return nil, err
	}
	// A step inside another would wait for ever, and MPI's daemons do no work.
	isInside := os.Getenv("SLURM_STEP_ID") != "" || r.isMPIDaemon()
	if here := slices.Index(candidates, r.job.Here); isInside && here > 0 && len(r.Hosts) == 0 {
		candidates = slices.Concat(candidates[here:], candidates[:here])
	}
	if r.Overlaps || isInside {
		for i := range shares {
			shares[i].node, shares[i].devices = candidates[i], upTo(shares[i].gpus)
		}
	} else if err := b.book(r.job, shares, candidates, r.sayThatItWaits); err != nil {
		return nil, err
	}
	ranks := r.Layout.number(shares)
	size := 0
	for _, s := range shares {
		size += s.ranks
	}
	if size > 1 && r.isMPIProgram() {
		return r.planMpiexec(size)
	}
	r.places = make([]Place, size)
	shared := r.sharedVariables(shares, size)
	var launches []*launch
	for i, s := range shares {
		launches = append(launches, r.launchOf(s, i, ranks[i], shared))
	}
	return launches, nil
}

func (r *runningStep) sayThatItWaits() {
	fmt.Fprintf(os.Stderr, "srun: step %d.%d waits for CPUs or GPUs that other steps have\n", r.job.ID, r.number)
}

func (r *runningStep) planMpiexec(size int) ([]*launch, error) {
	command, err := r.mpiexec(size)
	r.places = []Place{{Step: fmt.Sprint(r.number), Host: r.job.Nodes[r.job.Here].Name}}
	return []*launch{{Node: r.job.Here, Command: command, Dir: r.Dir, Variables: r.Variables, Ranks: []rank{{}}}}, err
}

func (r *runningStep) sharedVariables(shares []share, size int) taskenv.Variables {
	var nodes, counts []int
	for _, s := range shares {
		nodes, counts = append(nodes, s.node), append(counts, s.ranks)
	}
	v := maps.Clone(r.Variables)
	set(v, r.number, "SLURM_STEP_ID", "SLURM_STEPID")
	set(v, size, "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS")
	set(v, len(shares), "SLURM_NNODES", "SLURM_STEP_NUM_NODES")
	set(v, r.job.nodeList(nodes), "SLURM_STEP_NODELIST")
	set(v, formatCounts(counts), "SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE")
	if r.CPUsPerRank > 0 {
		set(v, r.CPUsPerRank, "SLURM_CPUS_PER_TASK")
	}
	if size > 1 && r.MPI == MPIUnsaid && !r.isMPIDaemon() {
		maps.Copy(v, taskenv.Parse(withoutMPI))
	}
	return v
}

// launchOf takes a share with its place among the step's, and its ranks.
func (r *runningStep) launchOf(s share, place int, ranks []int, shared taskenv.Variables) *launch {
	node := r.job.Nodes[s.node]
	l := &launch{Node: s.node, Command: r.Command, Dir: r.Dir, Variables: maps.Clone(shared)}
	set(l.Variables, place, "SLURM_NODEID")
	set(l.Variables, node.Name, "SLURMD_NODENAME")
	set(l.Variables, strings.Trim(strings.ReplaceAll(fmt.Sprint(ranks), " ", ","), "[]"), "SLURM_GTIDS")
	if r.CPUsPerRank > 0 || s.ranks > 1 {
		l.Variables.SetThreads(r.cpusPerRank(r.job, s.ranks))
	}
	for local, number := range ranks {
		own := taskenv.Variables{}
		set(own, number, "SLURM_PROCID")
		set(own, local, "SLURM_LOCALID")
		devices := s.devices
		if each := r.gpusPerRank(r.job); each > 0 && len(devices) >= each*s.ranks {
			devices = devices[local*each:][:each]
		}
		if node.GPUVariable != "" && (len(devices) > 0 || r.HidesGPUs) {
			set(own, node.namesOf(devices), node.GPUVariable, "SLURM_STEP_GPUS")
		}
		l.Ranks = append(l.Ranks, rank{Number: number, Variables: own})
		r.places[number] = Place{Step: fmt.Sprint(r.number), Rank: number, Node: place, Host: node.Name}
	}
	return l
}

func (n Node) namesOf(devices []int) string {
	var names []string
	for _, device := range devices {
		names = append(names, n.GPUs[device])
	}
	return strings.Join(names, ",")
}

func (r *runningStep) start(l *launch) func(order) {
	emit := func(e event) { r.events <- e }
	if l.Node != r.job.Here {
		return r.job.startRemote(l, emit)
	}
	return startRanks(l, emit).obey
}

func (r *runningStep) tell(o order) {
	for _, obey := range r.nodes {
		obey(o)
	}
}

// attend returns when all ranks have ended.
func (r *runningStep) attend(streams *openStreams, signals <-chan os.Signal) (code int) {
	var limit, grace, term <-chan time.Time
	if r.TimeLimit > 0 {
		limit = time.After(r.TimeLimit)
	}
	stop := func() {
		if !r.isStopping {
			r.isStopping, grace = true, time.After(stepGrace)
			r.tell(order{Signal: syscall.SIGTERM})
		}
	}
	for running := len(r.places); running > 0; {
		select {
		case e := <-r.events:
			if !streams.take(e) {
				stop()
			}
			if e.HasEnded {
				running--
				code = r.noteEnd(e, code)
			}
			if e.Code != 0 && r.StopsOnFailure {
				stop()
			}
		case o := <-streams.input:
			r.tell(o)
		case received := <-signals:
			if received == syscall.SIGTERM {
				term = time.After(endNoticeTime)
			} else {
				r.tell(order{Signal: received.(syscall.Signal)})
			}
		case <-term:
			// At the job's end the ranks have had their own.
			if !r.folder.isEnding() {
				r.tell(order{Signal: syscall.SIGTERM})
			}
		case <-limit:
			fmt.Fprintf(os.Stderr, "srun: error: *** STEP %d.%d CANCELLED DUE TO TIME LIMIT ***\n", r.job.ID, r.number)
			code = max(code, 128+int(syscall.SIGTERM))
			stop()
		case <-grace:
			r.tell(order{Signal: syscall.SIGKILL})
		}
	}
	return code
}

// noteEnd returns the step's exit code so far. A rank that the step has stopped does not hide the cause.
func (r *runningStep) noteEnd(e event, code int) int {
	wasStopped := r.isStopping && e.Code > 128 && code != 0
	if e.Code == 0 || wasStopped {
		return code
	}
	fmt.Fprintf(os.Stderr, "srun: error: %s: task %d: %s\n", r.places[e.Rank].Host, e.Rank, e.Problem)
	return max(code, e.Code)
}
