package core

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	// After a failed pilot a pool waits firstBackOff, and twice as long after each further one.
	firstBackOff   = 5 * time.Second
	longestBackOff = time.Hour
	// startUpTime is the least that a pilot has used of its time limit when its agents join.
	startUpTime = time.Second
)

type pool struct {
	spec    *pb.PoolSpec
	shape   *shape
	removed bool
	// failures counts pilots that have failed since one last did any work.
	failures  int
	failedAt  int64
	lastError string
}

// A shape is the most that a node of a pool offers. It is a guess until one has joined.
type shape struct {
	offer resource.Amount
	seen  bool
	// samples are the latest of its hosts.
	samples []*pb.Offer
	// timeLimit is what the pool asks for, and longest is the most that was left in any of so many pilots.
	timeLimit, longest time.Duration
	timedPilots        int
}

// timeLeft trusts the pilots over the request only when several agree: one may have joined late by chance.
func (s *shape) timeLeft() time.Duration {
	if s.timedPilots >= 3 {
		return s.longest
	}
	return s.timeLimit
}

func expectedShape(set *pb.PoolSet) *shape {
	s := &shape{offer: resource.From(set.Expected), timeLimit: math.MaxInt64}
	for _, amount := range []*int64{&s.offer.MilliCPUs, &s.offer.MilliGPUs, &s.offer.MemoryMiB} {
		if *amount < 0 {
			*amount = units.Largest
		}
	}
	if limit := time.Duration(set.Spec.GetTimeLimit()); limit > 0 {
		s.timeLimit = limit - startUpTime
	}
	return s
}

func (s *shape) learn(n *node) {
	if !s.seen {
		s.offer, s.seen = resource.Amount{}, true
	}
	if len(n.pilot.nodes) == 1 {
		s.timedPilots++
	}
	timeLeft := time.Duration(math.MaxInt64)
	if n.ends != 0 {
		timeLeft = time.Duration(n.ends-n.joined) - startUpTime
	}
	s.samples = slices.DeleteFunc(s.samples, func(sample *pb.Offer) bool { return sample.Host == n.info.GetHost() })
	s.samples = append(s.samples[max(0, len(s.samples)+1-mostSamples):], n.info)
	s.offer, s.longest = s.offer.Max(n.offer), max(s.longest, timeLeft)
}

// lack says why the shape cannot hold the class's tasks, or returns "".
func (s *shape) lack(class *class) string {
	if s.timeLeft() <= max(class.minTime, class.lead) {
		return lackOfTime(class)
	}
	if class.spans() {
		return ""
	}
	return s.offer.Lack(class.need)
}

func lackOfTime(class *class) string {
	if class.lead > class.minTime {
		return fmt.Sprintf("needs over %s of time left (--signal), has less", units.FormatTime(class.lead))
	}
	if class.minTime == 0 {
		return "cannot start, as the pilot is about to end"
	}
	return fmt.Sprintf("needs %s of time left (--min-time), has less", units.FormatTime(class.minTime))
}

// describe leaves out what is not known yet.
func (s *shape) describe() string {
	known := s.offer
	for _, amount := range []*int64{&known.MilliCPUs, &known.MilliGPUs, &known.MemoryMiB} {
		if *amount == units.Largest {
			*amount = 0
		}
	}
	if known.MilliCPUs == 0 {
		return ""
	}
	return " of " + known.String()
}

func (p *pool) retryAt() int64 {
	if p.failures == 0 {
		return 0
	}
	return p.failedAt + int64(min(firstBackOff<<min(p.failures-1, 16), longestBackOff))
}

func (c *Core) poolsInOrder() []*pool {
	var pools []*pool
	for _, name := range slices.Sorted(maps.Keys(c.pools)) {
		pools = append(pools, c.pools[name])
	}
	return pools
}

func (c *Core) noSuchPool(name string) error {
	if hint := text.Suggest(name, slices.Sorted(maps.Keys(c.pools))); hint != "" {
		return fmt.Errorf("there is no pool %q%s", name, hint)
	}
	return fmt.Errorf("there is no pool %q: `muster pools` lists them, and `muster pool add` makes one", name)
}

// SetPool adds or changes a pool that spec.CheckPool has accepted. expected is as in pb.PoolSet.
func (c *Core) SetPool(request *pb.SetPoolRequest, expected *pb.Resources) error {
	if _, repeated := c.answers[request.Request]; repeated {
		return nil
	}
	name := request.Spec.Name
	switch old := c.pools[name]; {
	case c.settings.Temporary:
		return fmt.Errorf("a temporary server has no pools: use `muster up`")
	case request.Create && old != nil:
		return fmt.Errorf("there is already a pool %q: change it with `muster pool set`", name)
	case !request.Create && old == nil:
		return c.noSuchPool(name)
	}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_PoolSet{PoolSet: &pb.PoolSet{Spec: request.Spec, Expected: expected}}})
	return nil
}

// RemovePool removes a pool. Its pilots are given back as soon as their tasks have ended.
func (c *Core) RemovePool(request *pb.RemovePoolRequest) error {
	if _, repeated := c.answers[request.Request]; repeated {
		return nil
	}
	if c.pools[request.Name] == nil {
		return c.noSuchPool(request.Name)
	}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_PoolRemoved{PoolRemoved: &pb.PoolRemoved{Name: request.Name}}})
	c.reviewPilots()
	return nil
}

func (c *Core) applyPoolSet(fact *pb.Fact, set *pb.PoolSet) {
	p := c.pools[set.Spec.GetName()]
	if p == nil {
		p = &pool{}
		c.pools[set.Spec.GetName()] = p
	}
	if p.spec == nil || !sameNodes(p.spec, set.Spec) {
		p.shape = expectedShape(set)
	}
	p.spec, p.failures, p.lastError, p.shape.timedPilots = set.Spec, 0, "", 0
	c.remember(fact, answer{})
}

func sameNodes(a, b *pb.PoolSpec) bool {
	return a.System == b.System && proto.Equal(a.Resources, b.Resources) && a.TimeLimit == b.TimeLimit &&
		bytes.Equal(a.Setup, b.Setup) && slices.EqualFunc(a.NativeArguments, b.NativeArguments, bytes.Equal)
}

func (c *Core) applyPoolPaused(paused *pb.PoolPaused) error {
	p := c.pools[paused.Name]
	if p == nil {
		return c.noSuchPool(paused.Name)
	}
	p.spec = proto.CloneOf(p.spec)
	p.spec.Paused = true
	return nil
}

func (c *Core) applyPoolRemoved(fact *pb.Fact, removed *pb.PoolRemoved) error {
	p := c.pools[removed.Name]
	if p == nil {
		return c.noSuchPool(removed.Name)
	}
	p.removed = true
	delete(c.pools, removed.Name)
	c.remember(fact, answer{})
	return nil
}
