package core

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core/provision"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// After a failed pilot a pool waits firstBackOff, and twice as long after each further one.
const (
	firstBackOff   = 5 * time.Second
	longestBackOff = time.Hour
	// longestLimitWait is how late a pool at its site's limit notices that one of the user's other jobs has ended.
	longestLimitWait = 5 * time.Minute
)

type pool struct {
	provision.Pool
	// backOff is its latest wait, or 0 if no pilot has failed since one last did any work.
	backOff   time.Duration
	lastError string
	// limitRefusal is set if its wait is for the site's limit on jobs.
	limitRefusal string
}

func (p *pool) name() string    { return p.Spec.Name }
func (p *pool) mostNodes() int  { return int(p.Spec.MaxPilots) * int(p.Spec.Nodes) }
func (p *pool) isFailing() bool { return p.lastError != "" }

func nextBackOff(last time.Duration) time.Duration {
	return min(max(2*last, firstBackOff), longestBackOff)
}

func (p *pool) noteFailure(reason string, when int64) {
	p.backOff = nextBackOff(p.backOff)
	p.RetryAt = when + int64(p.backOff)
	p.lastError = reason
	p.limitRefusal = ""
}

func (p *pool) noteLimit(refusal string, when int64) {
	p.backOff = min(nextBackOff(p.backOff), longestLimitWait)
	p.RetryAt = when + int64(p.backOff)
	p.limitRefusal = refusal
}

func (p *pool) resetBackOff() {
	p.backOff = 0
	p.RetryAt = 0
	p.limitRefusal = ""
}

func (c *Core) poolsInOrder() (pools []*pool) {
	for _, name := range slices.Sorted(maps.Keys(c.pools)) {
		pools = append(pools, c.pools[name])
	}
	return pools
}

// usablePools are none for a temporary server.
func (c *Core) usablePools() []*pool {
	if c.settings.Temporary {
		return nil
	}
	return c.poolsInOrder()
}

// poolsFor returns the pools whose nodes could hold the class's tasks.
func (c *Core) poolsFor(class *class) []*pool {
	return slices.DeleteFunc(c.usablePools(), func(pool *pool) bool { return !pool.CanHold(&class.Class, c.now) })
}

func (c *Core) noSuchPool(name string) error {
	if hint := text.Suggest(name, slices.Sorted(maps.Keys(c.pools))); hint != "" {
		return fmt.Errorf("there is no pool %q%s", name, hint)
	}
	return fmt.Errorf("there is no pool %q: `muster pools` lists them, and `muster pool add` makes one", name)
}

// SetPool adds or changes a pool that spec.CheckPool has accepted. expected is as in pb.PoolSet.
func (c *Core) SetPool(request *pb.SetPoolRequest, expected *pb.Resources) error {
	if c.answers.has(request.Request) {
		return nil
	}
	name := request.Spec.Name
	switch exists := c.pools[name] != nil; {
	case c.settings.Temporary:
		return errors.New("a temporary server has no pools: use `muster up`")
	case request.Create && exists:
		return fmt.Errorf("there is already a pool %q: change it with `muster pool set`", name)
	case !request.Create && !exists:
		return c.noSuchPool(name)
	}
	set := &pb.PoolSet{Spec: request.Spec, Expected: expected}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_PoolSet{PoolSet: set}})
	return nil
}

// RemovePool removes a pool. Its pilots are given back as soon as their tasks have ended.
func (c *Core) RemovePool(request *pb.RemovePoolRequest) error {
	if c.answers.has(request.Request) {
		return nil
	}
	if c.pools[request.Name] == nil {
		return c.noSuchPool(request.Name)
	}
	removed := &pb.PoolRemoved{Name: request.Name}
	c.emit(&pb.Fact{Request: request.Request, Kind: &pb.Fact_PoolRemoved{PoolRemoved: removed}})
	c.reviewPilots()
	return nil
}

func (c *Core) applyPoolSet(fact *pb.Fact, set *pb.PoolSet) {
	p := c.pools[set.Spec.GetName()]
	if p == nil {
		p = &pool{}
		c.pools[set.Spec.GetName()] = p
	}
	if p.Spec == nil || !askForSameNodes(p.Spec, set.Spec) {
		p.Shape = provision.ExpectedShape(set.Expected, time.Duration(set.Spec.GetTimeLimit()))
	}
	p.Spec = set.Spec
	p.lastError = ""
	p.resetBackOff()
	p.Shape.TrustRequestedTime()
	c.answers.remember(fact, answer{})
}

func askForSameNodes(a, b *pb.PoolSpec) bool {
	return a.System == b.System &&
		a.TimeLimit == b.TimeLimit &&
		proto.Equal(a.Resources, b.Resources) &&
		bytes.Equal(a.Setup, b.Setup) &&
		slices.EqualFunc(a.NativeArguments, b.NativeArguments, bytes.Equal)
}

func (c *Core) applyPoolPaused(paused *pb.PoolPaused) error {
	p := c.pools[paused.Name]
	if p == nil {
		return c.noSuchPool(paused.Name)
	}
	p.Spec = proto.CloneOf(p.Spec)
	p.Spec.Paused = true
	return nil
}

func (c *Core) applyPoolRemoved(fact *pb.Fact, removed *pb.PoolRemoved) error {
	p := c.pools[removed.Name]
	if p == nil {
		return c.noSuchPool(removed.Name)
	}
	p.IsRemoved = true
	delete(c.pools, removed.Name)
	c.answers.remember(fact, answer{})
	return nil
}
