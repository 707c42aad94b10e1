package gang

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/pb"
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
	for role := range gang.Roles {
		for place, peer := range peers {
			for range peer.Counts[role] {
				member := Member{Number: len(r.Members), Role: role, Rank: len(r.Hosts[role]), Peer: place, Port: peer.Ports[portsUsed[place]]}
				portsUsed[place]++
				r.Members = append(r.Members, member)
				r.Hosts[role] = append(r.Hosts[role], net.JoinHostPort(peer.Address, fmt.Sprint(member.Port)))
			}
		}
		r.hostLists = append(r.hostLists, strings.Join(r.Hosts[role], ","))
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

var ofEveryGang = []string{"role", "rank", "node_rank", "nodes", "master_addr", "master_port", "hostfile"}

// IsPlaceholder reports whether a name is one in some gang.
func IsPlaceholder(name string) bool {
	return slices.Contains(ofEveryGang, name) || strings.HasSuffix(name, hostsSuffix)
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
