package jobinput

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
)

const roleKey = "role"

// gangDraft is what has been said of a gang, in any order.
type gangDraft struct {
	ranks, nodes int
	mpi, ownGPUs bool
	ownMpiexec   *bool
	roles        []roleDraft
	services     []string
}

// A roleDraft's table holds the keys under its [[role]] heading, which override the task's.
type roleDraft struct {
	name  string
	ranks int
	soft  bool
	table map[string]any
}

func addRole(d *draft, s string) error {
	name, digits, counted := strings.Cut(s, "=")
	if !counted {
		return fmt.Errorf("%q must be written NAME=N, such as worker=4", s)
	}
	ranks, err := Count(0)(digits)
	// A flag changes the size of a role that the job file has described.
	d.gang.roles = slices.Clone(d.gang.roles)
	if i := slices.IndexFunc(d.gang.roles, func(role roleDraft) bool { return role.name == name && role.table != nil }); i >= 0 {
		d.gang.roles[i].ranks = ranks
	} else {
		d.gang.roles = append(d.gang.roles, roleDraft{name: name, ranks: ranks})
	}
	return err
}

// roleTables returns the tables under [[role]] headings, or nil if the value is anything else.
func roleTables(value any) (tables []map[string]any) {
	list, _ := value.([]any)
	for _, item := range list {
		table, isTable := item.(map[string]any)
		if !isTable {
			return nil
		}
		tables = append(tables, table)
	}
	return tables
}

// keysOfRoles may differ between a gang's roles.
var keysOfRoles = []string{"name", "ranks", "service", "command", "shell", "cpus", "gpus", "mem", "soft-mem", "resource", "env", "image"}

// roleError is a fault under the [[role]] heading of that number.
type roleError struct {
	role int
	key  string
	error
}

func setRoles(d *draft, tables []map[string]any) error {
	d.gang.roles, d.gang.services = nil, nil
	for number, table := range tables {
		role := roleDraft{ranks: 1, table: map[string]any{}}
		for _, key := range slices.Sorted(maps.Keys(table)) {
			if err := role.set(d, key, table); err != nil {
				return roleError{number, key, err}
			}
		}
		if role.name == "" {
			return roleError{number, "", errors.New("every [[role]] needs a name")}
		}
		d.gang.roles = append(d.gang.roles, role)
	}
	return nil
}

func (r *roleDraft) set(d *draft, key string, table map[string]any) error {
	if !slices.Contains(keysOfRoles, key) {
		return fmt.Errorf("%q is not a key of a role, which has %s%s", key, strings.Join(keysOfRoles, ", "), text.Suggest(key, keysOfRoles))
	}
	if !slices.Contains([]string{"name", "ranks", "service", "soft-mem"}, key) {
		r.table[key] = table[key]
		return applyKey(&draft{}, key, table[key], true)
	}
	value, err := scalar(table[key])
	switch {
	case err != nil:
	case key == "name":
		r.name = value
	case key == "ranks":
		r.ranks, err = Count(0)(value)
	case key == "soft-mem":
		r.soft, err = yesOrNo(value)
	default:
		var service bool
		if service, err = yesOrNo(value); service {
			d.gang.services = append(d.gang.services, r.name)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// settleGang puts the gang, if there is one, into the task.
func (d *draft) settleGang() error {
	g := d.gang
	switch {
	case g.ownMpiexec != nil && !g.mpi:
		return errors.New(`"own-mpiexec" needs "mpi"`)
	case g.ranks > 0 && len(g.roles) > 0:
		return errors.New(`"ranks" and "role" cannot be combined: give each role its own number`)
	case g.ranks > 0:
		g.roles = []roleDraft{{name: client.DefaultRole, ranks: g.ranks}}
	case len(g.roles) > 0:
	case len(g.services) > 0:
		return fmt.Errorf("the service %q is no role: add --role %[1]s=N, and a role that does the work", g.services[0])
	case g.nodes == 0 && (g.mpi || g.ownGPUs):
		return errors.New("say how large the gang is, with --ranks or --nodes")
	case g.nodes == 0:
		return nil
	}
	d.task.Gang = &client.Gang{Nodes: g.nodes, MPI: g.mpi, OwnGPUs: g.ownGPUs, OwnMpiexec: g.ownMpiexec}
	var names []string
	for _, role := range g.roles {
		own := draft{task: client.TaskSpec{Needs: d.task.Needs}}
		for _, key := range slices.Sorted(maps.Keys(role.table)) {
			// set has checked it.
			_ = applyKey(&own, key, role.table[key], true)
		}
		if _, said := role.table["shell"]; len(own.task.Command) == 0 && said {
			own.task.Command = d.task.Command
		}
		names, d.task.Gang.Roles = append(names, role.name), append(d.task.Gang.Roles, client.Role{
			Name: role.name, Ranks: role.ranks, Service: slices.Contains(g.services, role.name), SoftMemory: role.soft,
			Command: own.task.Command, Shell: own.task.Shell, Needs: &own.task.Needs, Env: own.task.Env, Image: own.task.Image,
		})
	}
	for _, service := range g.services {
		if !slices.Contains(names, service) {
			return fmt.Errorf("the service %q is not one of the roles (%s)%s", service, strings.Join(names, ", "), text.Suggest(service, names))
		}
	}
	return nil
}
