package option

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// DefaultRole is the role of a gang that is given only by its number of ranks or nodes.
const DefaultRole = "worker"

// Role is members of a gang that are alike.
type Role struct {
	Name                string
	Size                int
	Service, SoftMemory bool
	// Edit, if set, changes a copy of the task's draft into the members'.
	Edit func(member *Draft) error
}

// ReplaceRoles drops those that the draft has inherited.
func (d *Draft) ReplaceRoles(roles []Role) {
	d.Roles = roles
	d.services = nil
}

// allRoles returns none for a task that is no gang.
func (d *Draft) allRoles() ([]Role, error) {
	switch {
	case d.Gang.OwnMpiexec != nil && !d.Gang.Mpi:
		return nil, errors.New(`"own-mpiexec" needs "mpi"`)
	case d.ranks > 0 && len(d.Roles) > 0:
		return nil, errors.New(`"ranks" and "role" cannot be combined: give each role its own number`)
	case d.ranks > 0:
		return []Role{{Name: DefaultRole, Size: int(d.ranks)}}, nil
	case len(d.Roles) > 0:
		return d.Roles, nil
	case len(d.services) > 0:
		return nil, fmt.Errorf("the service %q is no role: add --role %[1]s=N, and a role that does the work", d.services[0])
	case d.Gang.Nodes > 0:
		return []Role{{Name: DefaultRole, Size: int(d.Gang.Nodes)}}, nil
	case d.Gang.Mpi || d.Gang.OwnGpus:
		return nil, errors.New("say how large the gang is, with --ranks or --nodes")
	}
	return nil, nil
}

func (d *Draft) finishGang() (*pb.Gang, error) {
	roles, err := d.allRoles()
	if roles == nil {
		return nil, err
	}
	if err := d.checkServices(roles); err != nil {
		return nil, err
	}
	for _, role := range roles {
		template, err := d.memberTemplate(role)
		if err != nil {
			return nil, err
		}
		isService := role.Service || slices.Contains(d.services, role.Name)
		d.Gang.Roles = append(d.Gang.Roles, &pb.Role{
			Name: role.Name, Size: uint32(role.Size), Service: isService, Template: template,
		})
	}
	dropUnusedVolumes(d.Gang.Roles)
	return d.Gang, nil
}

func (d *Draft) checkServices(roles []Role) error {
	var names []string
	for _, role := range roles {
		names = append(names, role.Name)
	}
	for _, service := range d.services {
		if !slices.Contains(names, service) {
			return fmt.Errorf("the service %q is not one of the roles (%s)%s",
				service, strings.Join(names, ", "), text.Suggest(service, names))
		}
	}
	return nil
}

func (d *Draft) memberTemplate(role Role) (*pb.Template, error) {
	member := d.ForEntry()
	member.Task.SoftMemory = role.SoftMemory
	// The gang stages its files as a whole.
	member.Task.StageIn = nil
	member.Task.StageOut = nil
	if role.Edit != nil {
		if err := role.Edit(member); err != nil {
			return nil, err
		}
	}
	return member.finishTask(), nil
}

// dropUnusedVolumes is for a role that runs outside any container, beside others that have one.
func dropUnusedVolumes(roles []*pb.Role) {
	hasImage := func(role *pb.Role) bool { return len(role.Template.Container.GetImage()) > 0 }
	if !slices.ContainsFunc(roles, hasImage) {
		return
	}
	for _, role := range roles {
		if !hasImage(role) {
			role.Template.Container = nil
		}
	}
}
