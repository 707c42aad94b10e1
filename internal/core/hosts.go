package core

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Some pools have a list of hosts, and a pilot's batch id is its entry there.

// hostName reads ssh://user@host:port.
func hostName(entry string) string {
	entry = strings.TrimPrefix(entry, "ssh://")
	entry, _, _ = strings.Cut(entry[strings.LastIndexByte(entry, '@')+1:], ":")
	return entry
}

func hostOffer(entry string, s *shape) *pb.Offer {
	name, _, _ := strings.Cut(hostName(entry), ".")
	return &pb.Offer{Name: name, Host: hostName(entry), Resources: s.offer.Proto()}
}

// parked pilots keep a drained host from getting another. They cost nothing, and do not count toward --max-pilots.
// A change to the pool gives a faulty host a new try.
func (p *pilot) parked() bool {
	if p.pool == nil || p.pool.removed || p.off != nil || !slices.Contains(p.pool.spec.Hosts, p.batchID) {
		return false
	}
	return p.countNodes(func(n *node) bool { return n.drained != "" && (!n.faulty || p.spec == p.pool.spec) }) > 0
}

// unwantedHosts returns those of a pool that no waiting task would accept. A requirement that accepts none by its
// listed name rules out none, as a host may call itself otherwise.
func (c *Core) unwantedHosts(pool *pool, unmet demand) []string {
	var unwanted []string
	for _, w := range unmet {
		if len(pool.spec.Hosts) == 0 || w.tasks == 0 || pool.shape.lack(w.class) != "" || !c.offers(pool, pool.shape, w.class) {
			continue
		}
		refused := slices.DeleteFunc(slices.Clone(pool.spec.Hosts), func(entry string) bool {
			r := w.class.requirement
			return r == nil || r.filter.Matches(attribute.Fixed(c.futureNode(pool, pool.shape, hostOffer(entry, pool.shape))), c.clock())
		})
		if len(refused) == len(pool.spec.Hosts) {
			return nil
		}
		if unwanted != nil {
			refused = slices.DeleteFunc(refused, func(entry string) bool { return !slices.Contains(unwanted, entry) })
		}
		if unwanted = refused; len(unwanted) == 0 {
			return nil
		}
	}
	return unwanted
}
