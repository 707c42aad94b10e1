package spec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// Bounds on one gang.
const (
	MaxMembers = 100_000
	MaxRoles   = 100
)

// Templates returns what a task's processes run: a template for each role of a gang, or else the task's own.
func Templates(task *pb.Template) []*pb.Template {
	if task.Gang == nil {
		return []*pb.Template{task}
	}
	var templates []*pb.Template
	for _, role := range task.Gang.Roles {
		templates = append(templates, role.Template)
	}
	return templates
}

// Ranks is how many processes run that one of the task's Templates.
func Ranks(task *pb.Template, role int) int {
	if task.Gang == nil {
		return 1
	}
	return int(task.Gang.Roles[role].Size)
}

var roleName = lazy.Regexp(`^[A-Za-z]([A-Za-z0-9_-]{0,62}[A-Za-z0-9])?$`)

func checkGang(g *pb.Gang) error {
	var names []string
	var members, workers int
	for _, role := range g.Roles {
		switch {
		case !roleName().MatchString(role.Name):
			return fmt.Errorf(`%q cannot name a role: start with a letter, and use up to 64 letters, digits, "_" and "-"`,
				text.Shorten(role.Name, 40))
		case slices.Contains(names, placeholder.Canonical(role.Name)):
			return fmt.Errorf("there are two roles named %q", role.Name)
		case role.Template.GetGang() != nil:
			return errors.New("a role cannot be a gang itself")
		case len(names) == MaxRoles:
			return fmt.Errorf("a gang may have at most %d roles", MaxRoles)
		}
		names = append(names, placeholder.Canonical(role.Name))
		members += int(role.Size)
		if !role.Service {
			workers += int(role.Size)
		}
	}
	switch {
	case members > MaxMembers:
		return fmt.Errorf("a gang may have at most %s members", text.Number(MaxMembers))
	case workers == 0:
		return errors.New("a gang needs a member that is no service, or it would never end")
	case int(g.Nodes) > members:
		return fmt.Errorf("%s cannot be spread over %s", text.Count(members, "member"), text.Count(g.Nodes, "node"))
	case g.Mpi && len(g.Roles) > 1:
		return errors.New("an MPI gang has one role: " +
			"to run several programs, make the command mpiexec with its own arguments")
	}
	return nil
}

// aboutRole names the role in an error, if the task has several.
func aboutRole(task *pb.Template, role int, err error) error {
	if len(task.Gang.GetRoles()) < 2 {
		return err
	}
	return fmt.Errorf("role %s: %w", task.Gang.Roles[role].Name, err)
}

// Gang returns the task's gang, or nil.
func (l *Layout) Gang(slot uint32) *pb.Gang { return l.groups[l.Group(slot)].Template.Gang }
