package gang

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// hostsSuffix makes a role's name into the placeholder for its addresses.
const hostsSuffix = "_hosts"

// commonNames are the placeholders of every gang. Those for its roles' addresses follow them.
var commonNames = []string{"role", "rank", "node_rank", "nodes", "master_addr", "master_port", "hostfile"}

// These are positions in commonNames, and so in a member's values.
const (
	roleValue = iota
	rankValue
	nodeRankValue
	nodesValue
	firstAddressValue
)

// IsPlaceholder reports whether a name is one in some gang.
func IsPlaceholder(name string) bool {
	return slices.Contains(commonNames, name) || strings.HasSuffix(name, hostsSuffix)
}

// IsAddress reports whether a name is a placeholder whose value only the gang's nodes know.
func IsAddress(name string) bool {
	return IsPlaceholder(name) && !slices.Contains(commonNames[:firstAddressValue], name)
}

// Placeholders lists those of a gang's members. gang may be nil.
func Placeholders(gang *pb.Gang) []string {
	if gang == nil {
		return nil
	}
	names := slices.Clone(commonNames)
	for _, role := range gang.Roles {
		names = append(names, role.Name+hostsSuffix)
	}
	return names
}

// UnplacedValues fills the Placeholders that do not depend on placement, and leaves the others in braces.
func UnplacedValues(gang *pb.Gang, role, rank int) []string {
	if gang == nil {
		return nil
	}
	values := Placeholders(gang)
	for i, name := range values {
		values[i] = "{" + name + "}"
	}
	values[roleValue] = gang.Roles[role].Name
	values[rankValue] = strconv.Itoa(rank)
	return values
}

// PlacedValues fills all Placeholders but the addresses.
func PlacedValues(gang *pb.Gang, m Member, nodes int) []string {
	values := UnplacedValues(gang, m.Role, m.Rank)
	values[nodeRankValue] = strconv.Itoa(m.Peer)
	values[nodesValue] = strconv.Itoa(nodes)
	return values
}

// Values fills all Placeholders for a member.
func (r *Roster) Values(m Member, hostFile string) []string {
	address, port := r.Master()
	values := []string{
		r.Roles[m.Role].Name, strconv.Itoa(m.Rank), strconv.Itoa(m.Peer), strconv.Itoa(len(r.Peers)),
		address, port, hostFile,
	}
	return append(values, r.hostLists...)
}
