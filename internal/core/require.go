package core

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// mostSamples bounds how many of its hosts a pool remembers.
const mostSamples = 32

// A requirement is a class's --require. It sees only what is fixed about a node, so its answers can be kept.
type requirement struct {
	filter  *attribute.Filter
	answers map[*node]bool
	// An expression that may read the clock has its answers for a second.
	timed bool
	asked int64
}

// newRequirement returns nil for none.
func newRequirement(source string) *requirement {
	if source == "" {
		return nil
	}
	filter, err := attribute.Parse(source)
	if err != nil {
		// Another release has accepted it. No node is safer than any node.
		filter, _ = attribute.Parse("false")
	}
	return &requirement{filter: filter, answers: map[*node]bool{}, timed: strings.Contains(strings.ToLower(source), "time")}
}

func (c *Core) clock() time.Time { return time.Unix(0, c.now) }

func (c *Core) meets(n *node, class *class) bool {
	r := class.requirement
	if r == nil {
		return true
	}
	if r.timed && c.since(r.asked).Abs() >= time.Second {
		clear(r.answers)
		r.asked = c.now
	}
	answer, known := r.answers[n]
	if !known {
		answer = r.filter.Matches(attribute.Fixed(n.view()), c.clock())
		r.answers[n] = answer
	}
	return answer
}

// futureNodes describes what a pool's next node may be like: on a host that it lists or knows nothing of, or on one that it has had.
func (c *Core) futureNodes(pool *pool, s *shape) []classad.Ad {
	var ads []classad.Ad
	hosts := []*pb.Offer{{Resources: s.offer.Proto()}}
	if len(pool.spec.Hosts) > 0 {
		hosts = nil
	}
	for _, entry := range pool.spec.Hosts {
		hosts = append(hosts, hostOffer(entry, s))
	}
	for _, host := range append(hosts, s.samples...) {
		ads = append(ads, attribute.Fixed(c.futureNode(pool, s, host)))
	}
	return ads
}

func (c *Core) futureNode(pool *pool, s *shape, host *pb.Offer) *pb.Node {
	future := &pb.Node{
		Offer: &pb.Offer{Name: host.Name, Host: host.Host, Resources: host.Resources, Attributes: pool.spec.Attributes},
		Pool:  pool.spec.Name, System: pool.spec.System, Joined: c.now,
	}
	if pool.spec.TimeLimit > 0 {
		future.Ends = c.now + int64(s.timeLeft())
		future.Retires = future.Ends - int64(spec.DefaultLead(s.timeLeft()))
	}
	return future
}

// offers reports whether nodes of that pool and shape are open to the class, whatever its needs.
func (c *Core) offers(pool *pool, s *shape, class *class) bool {
	if class.pool != "" && class.pool != pool.spec.Name {
		return false
	}
	return class.requirement == nil ||
		slices.ContainsFunc(c.futureNodes(pool, s), func(ad classad.Ad) bool { return class.requirement.filter.Matches(ad, c.clock()) })
}

// unmet says why no node or pool meets the class's requirement, or returns "".
func (c *Core) unmet(class *class) string {
	if class.requirement == nil {
		return ""
	}
	var ads []classad.Ad
	for _, n := range c.liveNodes {
		if c.controls(n.pilot) && (class.pool == "" || class.pool == n.poolName()) {
			if c.meets(n, class) {
				return ""
			}
			ads = append(ads, attribute.Fixed(n.view()))
		}
	}
	for _, pool := range c.poolsInOrder() {
		if !c.settings.Temporary && (class.pool == "" || class.pool == pool.spec.Name) {
			if c.offers(pool, pool.shape, class) {
				return ""
			}
			ads = append(ads, c.futureNodes(pool, pool.shape)...)
		}
	}
	if len(ads) == 0 || c.expectsNodes(class) {
		return ""
	}
	return "its --require cannot be met by any node or pool: " + class.requirement.filter.WhyNone(slices.Values(ads), "node", c.clock())
}
