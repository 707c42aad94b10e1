package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// DefaultRole is the role of a gang that is given only by its number of ranks or nodes.
const DefaultRole = "worker"

// Gang makes a task several processes, its members, that start together and end as one.
type Gang struct {
	// With no Roles, the gang has a member of DefaultRole on each of its Nodes.
	Roles []Role
	// Nodes spreads the members evenly over so many. At 0 they are packed on as few as will do.
	Nodes   int
	MPI     bool
	OwnGPUs bool
	// OwnMpiexec says whether the command calls mpiexec itself. If it is nil, muster looks.
	OwnMpiexec *bool
}

// Role is members that are alike. What it leaves empty is the task's.
type Role struct {
	Name  string
	Ranks int
	// Service members are stopped when all others have succeeded.
	Service bool
	// Shell counts only with a Command.
	Command []string
	Shell   bool
	Needs   *Resources
	// SoftMemory reserves the memory in Needs, and lets members outgrow it.
	SoftMemory bool
	// Env is added to the task's.
	Env   []string
	Image string
}

func (t TaskSpec) encodeGang() (*pb.Gang, error) {
	roles := t.Gang.Roles
	if len(roles) == 0 {
		roles = []Role{{Name: DefaultRole, Ranks: max(1, t.Gang.Nodes)}}
	}
	if !areCounts(append(convert(roles, func(role Role) int { return role.Ranks }), t.Gang.Nodes)...) {
		return nil, errors.New("the number of ranks or nodes is negative or too large")
	}
	gang := &pb.Gang{Nodes: uint32(t.Gang.Nodes), Mpi: t.Gang.MPI, OwnGpus: t.Gang.OwnGPUs, OwnMpiexec: t.Gang.OwnMpiexec}
	for _, role := range roles {
		member := t
		if len(role.Command) > 0 {
			member.Command, member.Shell = role.Command, role.Shell
		}
		member.Needs, member.Env, member.Image = *cmp.Or(role.Needs, &t.Needs), slices.Concat(t.Env, role.Env), cmp.Or(role.Image, t.Image)
		// A role that runs outside any container has no use for the others' volumes.
		if member.Image == "" && slices.ContainsFunc(roles, func(other Role) bool { return other.Image != "" }) {
			member.Volumes = nil
		}
		template, err := member.encodeTemplate()
		if err != nil {
			return nil, err
		}
		template.SoftMemory = role.SoftMemory
		gang.Roles = append(gang.Roles, &pb.Role{Name: role.Name, Size: uint32(role.Ranks), Service: role.Service, Template: template})
	}
	return gang, nil
}

func (t TaskSpec) encodeContainer() (*pb.Container, error) {
	if t.Image == "" && len(t.Volumes) == 0 {
		return nil, nil
	}
	container := &pb.Container{Image: []byte(t.Image), Pull: t.Pull}
	for _, volume := range t.Volumes {
		paths, readOnly := strings.CutSuffix(strings.TrimSuffix(volume, ":rw"), ":ro")
		host, inside, two := strings.Cut(paths, ":")
		if strings.Contains(inside, ":") {
			return nil, fmt.Errorf("the volume %q must be written HOST:INSIDE, or HOST:INSIDE:ro", volume)
		}
		if !two {
			inside = host
		}
		container.Volumes = append(container.Volumes, &pb.Volume{Host: []byte(host), Inside: []byte(inside), ReadOnly: readOnly})
	}
	return container, nil
}
