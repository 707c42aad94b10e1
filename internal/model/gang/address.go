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
	hosts, oneHost := make([][]netip.Prefix, len(endpoints)), true
	server := map[string]bool{}
	for i, endpoint := range endpoints {
		for _, address := range endpoint.Addresses {
			if prefix, err := netip.ParsePrefix(address); err == nil {
				hosts[i] = append(hosts[i], prefix)
			}
		}
		// An agent beside the server reaches it by loopback, so the others know better which of its addresses works.
		server[endpoint.Via] = true
	}
	for i := range hosts {
		oneHost = oneHost && sameHost(hosts[0], hosts[i])
	}
	chosen := slices.Repeat([]string{Loopback}, len(hosts))
	if oneHost {
		return chosen
	}
	for i, own := range hosts {
		if proven := slices.IndexFunc(own, func(p netip.Prefix) bool { return server[p.Addr().String()] }); proven > 0 {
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

func sameHost(a, b []netip.Prefix) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(p netip.Prefix) bool { return !slices.Contains(b, p) })
}

// within returns each host's address in a network, or nil. Two hosts with the same address show that the network
// is private to each, as a container runtime's bridge is.
func within(network netip.Prefix, hosts [][]netip.Prefix) []string {
	var addresses []string
	owners := map[netip.Addr][]netip.Prefix{}
	for _, own := range hosts {
		i := slices.IndexFunc(own, func(p netip.Prefix) bool { return network.Contains(p.Addr()) })
		if i < 0 {
			return nil
		}
		if other, taken := owners[own[i].Addr()]; taken && !sameHost(other, own) {
			return nil
		}
		owners[own[i].Addr()], addresses = own, append(addresses, own[i].Addr().String())
	}
	return addresses
}

// OpenAddress chooses one for peers that are not all known yet: in the network of a peer that is, or one at which an
// agent has reached the server, or else the most promising.
func OpenAddress(endpoint *pb.Endpoint, peer string, proven map[string]bool) string {
	near, _ := netip.ParseAddr(peer)
	best, bestScore := Loopback, -1
	for _, address := range endpoint.Addresses {
		prefix, err := netip.ParsePrefix(address)
		score := 0
		switch {
		case err != nil:
			continue
		case prefix.Addr() == near:
			return peer
		case prefix.Contains(near):
			score = 2
		case proven[prefix.Addr().String()]:
			score = 1
		}
		if score > bestScore {
			best, bestScore = prefix.Addr().String(), score
		}
	}
	return best
}
