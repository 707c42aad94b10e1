package core

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/output"
)

// Settings are what one server brings to the stored state.
type Settings struct {
	Epoch uint64
	Host  string
	// Temporary servers run only the jobs submitted to them, on the pilots that they adopted.
	Temporary bool
	// Loopback is set if the server listens nowhere else, so that all its nodes are on this host.
	Loopback bool
	// Lease is how long a node may be silent.
	Lease time.Duration
	// TagPrefix starts the names of this server's batch jobs. It must be unique.
	TagPrefix string
}

// Heartbeat is how often each end of a session speaks when it has nothing to say.
func (s Settings) Heartbeat() time.Duration { return min(s.Lease/6, 10*time.Second) }

func (s Settings) agentTimeout() time.Duration {
	return min(max(s.Lease/2, 5*time.Second), 30*time.Second)
}

// Effects are the consequences of the inputs since the last Take. Orders may go out only after Output, and then
// Facts, are durable.
type Effects struct {
	Output output.Buffer
	Facts  []*pb.Fact
	// Orders are for agents, by session.
	Orders map[uint64]*pb.Orders
	// Dropped sessions are to be closed, after their orders.
	Dropped []uint64
	Batch   []BatchOrder
}

// Core is not safe for concurrent use. Numbers of jobs, nodes and pilots count from 1.
type Core struct {
	// Work.
	jobs       []*job
	jobsByName map[string]*job
	tasks      counts
	classes    map[classKey]*class
	clusters   []*cluster
	scripts    scripts
	// forgottenJobs counts those of jobs, and overrunJobs lists those that have hasOverrun.
	forgottenJobs int
	overrunJobs   []*job
	environments  spec.Environments
	ends          endLog

	// Machines. liveNodes have not gone, and openPilots may still be in a batch system.
	nodes      []*node
	liveNodes  []*node
	totalOffer resource.Amount
	agents     map[string]*node
	nodeNames  map[string]bool
	pilots     []*pilot
	openPilots []*pilot
	pools      map[string]*pool
	// agentTimeout is that of the latest server's agents.
	agentTimeout time.Duration

	// Output.
	outputEnd int64
	freed     output.Gaps
	// fileOwners has the newest job to name each --stdout or --stderr file.
	fileOwners map[string]*job
	// toCollect are the jobs whose collected files have news.
	toCollect map[*job]bool

	// hooks has the jobs whose --on-finish is owed, or runs.
	hooks map[*job]bool

	answers answers
	history history
	rate    *rate
	outages []outage

	server
}

// server is what is not stored, and starts anew with each server.
type server struct {
	settings  Settings
	isServing bool
	now       int64
	roundTrip time.Duration
	sessions  map[uint64]*node
	effects   Effects

	stopReason string
	// holdReason is why work is on hold, and holdAllowance how much output may still be stored.
	holdReason    string
	holdAllowance int

	// activeClasses have tasks that wait, or that are queued on a node.
	activeClasses []*class
	scheduler     sched.Scheduler
	// The next pass is told of these changes. It looks at all nodes only if lookAtAll is set.
	changedNodes     []*node
	changedQueues    []*jobQueue
	lookAtAll        bool
	ticksSinceReview int

	// shells are by name. changedShells is like changedQueues.
	shells        map[string]*shell
	changedShells []*sched.Queue

	// These have ended without success, and what depends on them is yet to be cancelled.
	failedGroups []*group
	failedJobs   []*job
	failedItems  []unsuccessful
	// succeededJobs have followers, which may be --if-failed.
	succeededJobs []*job
}

// New returns the state of an empty workspace, ready for Apply.
func New() *Core {
	return &Core{
		jobsByName: map[string]*job{},
		classes:    map[classKey]*class{},
		agents:     map[string]*node{},
		nodeNames:  map[string]bool{},
		pools:      map[string]*pool{},
		fileOwners: map[string]*job{},
		toCollect:  map[*job]bool{},
		hooks:      map[*job]bool{},
		outputEnd:  output.Start,
		answers:    answers{byRequest: map[string]answer{}},
		history:    newHistory(),
		server:     server{sessions: map[uint64]*node{}},
	}
}

// SetTime says when the following inputs and questions arrive.
func (c *Core) SetTime(now time.Time) { c.now = now.UnixNano() }

// SetRoundTrip says how long it takes from a task's end until the node has an order in reply.
func (c *Core) SetRoundTrip(d time.Duration) { c.roundTrip = d }

// Serve starts deciding, after the stored facts have been applied.
func (c *Core) Serve(settings Settings) {
	c.settings = settings
	c.isServing = true
	c.effects.Output.Position = c.outputEnd
	// A short lease must not run out before an agent has noticed that the previous server is dead.
	for _, n := range c.liveNodes {
		n.silence = min(0, settings.Lease-c.agentTimeout-reconnectTime)
	}
	c.emit(&pb.Fact{Kind: &pb.Fact_ServerStarted{ServerStarted: &pb.ServerStarted{
		Epoch:        settings.Epoch,
		Host:         settings.Host,
		Temporary:    settings.Temporary,
		AgentTimeout: int64(settings.agentTimeout()),
	}}})
	for _, j := range c.jobs {
		c.recountJob(j)
	}
	c.giveUpHooks()
	for _, p := range c.currentPilots() {
		p.idleSince = c.now
		if p.request.Temporary {
			c.endPilot(p, false, "its temporary server ended")
		}
	}
}

// nodesReviewedPerTick keeps reviews to a small share of the server's time. With more nodes, they come less often.
const nodesReviewedPerTick = 2500

// Tick tells the core that the server has been responsive for so much longer.
func (c *Core) Tick(elapsed time.Duration) {
	if c.isOnHold() && !c.isStopping() {
		return
	}
	c.expireLeases(elapsed)
	c.carryOutOffs()
	c.ticksSinceReview++
	if c.ticksSinceReview*nodesReviewedPerTick >= len(c.liveNodes) {
		c.ticksSinceReview = 0
		c.lookAtAll = true
	}
	c.schedule()
	c.reviewClusters(elapsed)
	c.reviewPilots()
}

// Take places what can be placed, and hands over the effects so far. It gathers further output in spare.
func (c *Core) Take(spare []byte) Effects {
	c.schedule()
	effects := c.effects
	c.effects = Effects{Output: output.Buffer{Position: c.outputEnd, Data: spare[:0]}}
	return effects
}

// LiveNodes counts the nodes that have not gone.
func (c *Core) LiveNodes() int { return len(c.liveNodes) }

// Unstored reports whether there are facts to take, and how many bytes of output.
func (c *Core) Unstored() (facts bool, outputBytes int) {
	return len(c.effects.Facts) > 0, len(c.effects.Output.Data)
}

func (c *Core) since(instant int64) time.Duration { return time.Duration(c.now - instant) }

func (c *Core) clock() time.Time { return time.Unix(0, c.now) }

// emit decides a fact: it takes effect at once, and is stored before any order that follows from it goes out.
func (c *Core) emit(fact *pb.Fact) {
	fact.Time = c.now
	c.packEnvironment(fact)
	if err := c.Apply(fact); err != nil {
		panic(fmt.Sprintf("core: decided a fact that does not apply: %v", err))
	}
	c.ends.stamp(fact)
	c.effects.Facts = append(c.effects.Facts, fact)
}

func (c *Core) ordersFor(session uint64) *pb.Orders {
	orders := c.effects.Orders[session]
	if orders == nil {
		if c.effects.Orders == nil {
			c.effects.Orders = map[uint64]*pb.Orders{}
		}
		orders = &pb.Orders{}
		c.effects.Orders[session] = orders
	}
	return orders
}

// order drops what is meant for a node with no session: its next inventory shows what it missed.
func (c *Core) order(session uint64, order *pb.Order) {
	if session != 0 {
		orders := c.ordersFor(session)
		orders.Orders = append(orders.Orders, order)
	}
}
