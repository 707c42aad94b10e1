package gang

import (
	"net/netip"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Loopback is the address of all members of a gang that has one host.
const Loopback = "127.0.0.1"

// Addresses chooses one for each endpoint. Host names are of no use here: they may not resolve, or lead to another
// network. It prefers a network that all the hosts are on.
func Addresses(endpoints []*pb.Endpoint) []string {
	hosts := make([]host, len(endpoints))
	// An agent beside the server reaches it by loopback, so the others know better which of its addresses works.
	reachesServer := map[string]bool{}
	for i, endpoint := range endpoints {
		hosts[i] = hostOf(endpoint)
		reachesServer[endpoint.Via] = true
	}
	chosen := slices.Repeat([]string{Loopback}, len(hosts))
	hasSeveralHosts := slices.ContainsFunc(hosts, func(h host) bool { return !sameHost(hosts[0], h) })
	if !hasSeveralHosts {
		return chosen
	}
	for i, own := range hosts {
		proven := slices.IndexFunc(own, func(p netip.Prefix) bool { return reachesServer[p.Addr().String()] })
		if proven > 0 {
			own[0], own[proven] = own[proven], own[0]
		}
		if len(own) > 0 {
			chosen[i] = own[0].Addr().String()
		}
	}
	for _, network := range hosts[0] {
		if common := within(network, hosts); common != nil {
			return common
		}
	}
	return chosen
}

// A host is its addresses, each with its network. The most promising comes first.
type host []netip.Prefix

func hostOf(endpoint *pb.Endpoint) (h host) {
	for _, address := range endpoint.Addresses {
		if prefix, err := netip.ParsePrefix(address); err == nil {
			h = append(h, prefix)
		}
	}
	return h
}

func sameHost(a, b host) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(p netip.Prefix) bool { return !slices.Contains(b, p) })
}

// within returns each host's address in a network, or nil. Two hosts with the same address show that the network
// is private to each, as a container runtime's bridge is.
func within(network netip.Prefix, hosts []host) []string {
	var addresses []string
	owners := map[netip.Addr]host{}
	for _, own := range hosts {
		i := slices.IndexFunc(own, func(p netip.Prefix) bool { return network.Contains(p.Addr()) })
		if i < 0 {
			return nil
		}
		address := own[i].Addr()
		if other, taken := owners[address]; taken && !sameHost(other, own) {
			return nil
		}
		owners[address] = own
		addresses = append(addresses, address.String())
	}
	return addresses
}

// OpenAddress chooses one for peers that are not all known yet: in the network of a peer that is, or one at which an
// agent has reached the server, or else the most promising.
func OpenAddress(endpoint *pb.Endpoint, peer string, proven map[string]bool) string {
	near, _ := netip.ParseAddr(peer)
	best := Loopback
	bestScore := -1
	for _, prefix := range hostOf(endpoint) {
		score := 0
		switch {
		case prefix.Addr() == near:
			return peer
		case prefix.Contains(near):
			score = 2
		case proven[prefix.Addr().String()]:
			score = 1
		}
		if score > bestScore {
			best = prefix.Addr().String()
			bestScore = score
		}
	}
	return best
}
