package framework

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Local is a member's place among those of its node.
type Local struct {
	Rank, Size int
	// Interface is the one that has the node's address.
	Interface string
	// The member's own GPUs start at FirstGPU among those that it sees.
	FirstGPU, GPUs int
}

// Training tells the members of one gang how to find each other.
type Training struct {
	roster *gang.Roster
	// cluster is the part of TF_CONFIG that lists all members.
	cluster []byte
}

// NewTraining does once what is the same for all members.
func NewTraining(roster *gang.Roster) Training {
	hosts := map[string][]string{}
	for role, list := range roster.Hosts {
		if len(list) > 0 {
			hosts[roster.Roles[role].Name] = list
		}
	}
	cluster, _ := json.Marshal(hosts)
	return Training{roster, cluster}
}

// Variables returns those of a member, and some that the user's own may replace.
func (t Training) Variables(m gang.Member, local Local) (own, defaults []string) {
	address, port := t.roster.Master()
	own = []string{
		"RANK=" + strconv.Itoa(m.Number), "WORLD_SIZE=" + strconv.Itoa(len(t.roster.Members)),
		"LOCAL_RANK=" + strconv.Itoa(local.Rank), "LOCAL_WORLD_SIZE=" + strconv.Itoa(local.Size),
		"NODE_RANK=" + strconv.Itoa(m.Peer), "MASTER_ADDR=" + address, "MASTER_PORT=" + port,
	}
	// A gang of many thousands is too large for one variable, and must still start.
	if len(t.cluster) < spec.MaxValueBytes-256 {
		task, _ := json.Marshal(map[string]any{"type": t.roster.Roles[m.Role].Name, "index": m.Rank})
		own = append(own, `TF_CONFIG={"cluster":`+string(t.cluster)+`,"task":`+string(task)+"}")
	}
	// Gloo would bind the address of the host's name, which may be loopback.
	if local.Interface != "" {
		defaults = []string{"GLOO_SOCKET_IFNAME=" + local.Interface}
	}
	// Without this, JAX asks the batch system's variables, which describe no step of its own.
	devices := make([]string, max(1, local.GPUs))
	for i := range devices {
		devices[i] = strconv.Itoa(local.FirstGPU + i)
	}
	return own, append(defaults, "JAX_LOCAL_DEVICE_IDS="+strings.Join(devices, ","))
}
