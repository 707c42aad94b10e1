package gang

import (
	"fmt"
	"iter"
	"net"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Member is one process of a gang.
type Member struct {
	// Number counts across the gang, and Rank within the role.
	Number, Role, Rank int
	// Peer is the index of its node among the gang's.
	Peer int
	Port uint32
}

// Roster is a launched gang, as each of its nodes sees it.
type Roster struct {
	*pb.Gang
	Peers []*pb.Peer
	// Members are in the order of their numbers.
	Members []Member
	// Hosts has HOST:PORT for each member of each role.
	Hosts [][]string

	// hostLists has each role's Hosts, with commas between.
	hostLists []string
}

// NewRoster numbers the members.
func NewRoster(gang *pb.Gang, peers []*pb.Peer) *Roster {
	r := &Roster{Gang: gang, Peers: peers, Hosts: make([][]string, len(gang.Roles))}
	portsUsed := make([]int, len(peers))
	for member := range Members(peers) {
		peer := peers[member.Peer]
		member.Port = peer.Ports[portsUsed[member.Peer]]
		portsUsed[member.Peer]++
		r.Members = append(r.Members, member)
		r.Hosts[member.Role] = append(r.Hosts[member.Role], net.JoinHostPort(peer.Address, fmt.Sprint(member.Port)))
	}
	for _, hosts := range r.Hosts {
		r.hostLists = append(r.hostLists, strings.Join(hosts, ","))
	}
	return r
}

// Master is a port on member 0's node that belongs to no member.
func (r *Roster) Master() (address, port string) {
	first := r.Peers[0]
	return first.Address, fmt.Sprint(first.Ports[len(first.Ports)-1])
}

// Name writes a member as ROLE:RANK. The only process of a gang that has no number is its mpiexec.
func Name(gang *pb.Gang, number int) string {
	if number < 0 {
		return "mpiexec"
	}
	for _, role := range gang.GetRoles() {
		if number < int(role.Size) {
			return fmt.Sprintf("%s:%d", role.Name, number)
		}
		number -= int(role.Size)
	}
	return ""
}

// Members yields those of a gang's parts or peers in the order of their numbers. They have no ports.
func Members[P interface{ GetCounts() []uint32 }](parts []P) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		number := 0
		for role := range parts[0].GetCounts() {
			rank := 0
			for place, part := range parts {
				for range part.GetCounts()[role] {
					if !yield(Member{Number: number, Role: role, Rank: rank, Peer: place}) {
						return
					}
					number++
					rank++
				}
			}
		}
	}
}
