package gang

import (
	"fmt"
	"iter"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Member is one process of a gang.
type Member struct {
	// Number counts across the gang, and Rank within the role.
	Number, Role, Rank int
	// Peer is the place of its node.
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

// hostsSuffix makes a role's name into the placeholder for its addresses.
const hostsSuffix = "_hosts"

// placeNames is how many of ofEveryGang say where a member is in the gang.
const placeNames = 4

var ofEveryGang = []string{"role", "rank", "node_rank", "nodes", "master_addr", "master_port", "hostfile"}

// IsPlaceholder reports whether a name is one in some gang.
func IsPlaceholder(name string) bool {
	return slices.Contains(ofEveryGang, name) || strings.HasSuffix(name, hostsSuffix)
}

// IsAddress reports whether a name is a placeholder whose value only the gang's nodes know.
func IsAddress(name string) bool {
	return IsPlaceholder(name) && !slices.Contains(ofEveryGang[:placeNames], name)
}

// Placeholders lists those of a gang's members. gang may be nil.
func Placeholders(gang *pb.Gang) []string {
	if gang == nil {
		return nil
	}
	names := slices.Clone(ofEveryGang)
	for _, role := range gang.Roles {
		names = append(names, role.Name+hostsSuffix)
	}
	return names
}

// Values fills the Placeholders for a member.
func (r *Roster) Values(m Member, hostFile string) []string {
	address, port := r.Master()
	values := []string{r.Roles[m.Role].Name, strconv.Itoa(m.Rank), strconv.Itoa(m.Peer), strconv.Itoa(len(r.Peers)), address, port, hostFile}
	return append(values, r.hostLists...)
}

// UnplacedValues fills the Placeholders that do not depend on placement, and leaves the others in braces.
func UnplacedValues(gang *pb.Gang, role, rank int) []string {
	values := Placeholders(gang)
	for i, name := range values {
		values[i] = "{" + name + "}"
	}
	if gang != nil {
		values[0], values[1] = gang.Roles[role].Name, strconv.Itoa(rank)
	}
	return values
}

// PlacedValues fills all Placeholders but the addresses.
func PlacedValues(gang *pb.Gang, m Member, nodes int) []string {
	values := UnplacedValues(gang, m.Role, m.Rank)
	values[2], values[3] = strconv.Itoa(m.Peer), strconv.Itoa(nodes)
	return values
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
					number, rank = number+1, rank+1
				}
			}
		}
	}
}
