package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// This file has the options that say which nodes a job may have. All but a lone partition become its --require.

func (r *request) readPlace() error {
	o := r.options
	requirements := []string{r.readPartitions()}
	if hosts := hostlist.Expand(o.last("nodelist")); len(hosts) > 0 {
		if r.size.nodes > len(hosts) {
			return refused("a --nodelist with fewer nodes than --nodes")
		}
		if r.size.nodes == 0 {
			r.size.nodes, r.size.mostNodes = len(hosts), len(hosts)
		}
		requirements = append(requirements, isOneOf("name", hosts))
	}
	if hosts := hostlist.Expand(o.last("exclude")); len(hosts) > 0 {
		// The nodes of a pilot that has not started have no names yet.
		requirements = append(requirements, fmt.Sprintf("%s =!= true", isOneOf("name", hosts)))
	}
	if r.size.gpuType != "" {
		requirements = append(requirements, isOneOf("gpu_type", []string{r.size.gpuType}))
	}
	features, err := constraint(o.last("constraint"))
	for _, requirement := range append(requirements, features) {
		if requirement != "" && err == nil {
			err = r.draft.Set("require", requirement)
		}
	}
	return err
}

func quoted(s string) string { return classad.String(s).String() }

func isOneOf(attribute string, values []string) string {
	return fmt.Sprintf("stringListMember(%s, %s)", attribute, quoted(strings.Join(values, ",")))
}

// readPartitions passes over those that no pool is named after. It returns a requirement, or "".
func (r *request) readPartitions() string {
	asked := splitList(r.options.last("partition"))
	var pools []*pb.Pool
	var names []string
	for _, pool := range r.pools {
		if slices.Contains(asked, pool.Spec.Name) {
			pools, names = append(pools, pool), append(names, pool.Spec.Name)
		}
	}
	r.script.Partition = []byte(cmp.Or(strings.Join(names, ","), strings.Join(asked, ","), allNodes))
	if len(pools) == 0 {
		return ""
	}
	r.pools = pools
	if len(pools) > 1 {
		return isOneOf("pool", names)
	}
	r.draft.Task.Pool = names[0]
	return ""
}

var (
	featurePattern    = lazy.Regexp(`[\w.:+=-]+|[&,|]`)
	constraintPattern = lazy.Regexp(`^[\w.:+=&,|() -]*$`)
)

// constraint asks for features in the nodes' attribute of that name.
func constraint(written string) (string, error) {
	if !constraintPattern().MatchString(written) {
		return "", refused("a --constraint with counts or brackets")
	}
	return featurePattern().ReplaceAllStringFunc(strings.TrimSpace(written), func(word string) string {
		switch word {
		case "&", ",":
			return " && "
		case "|":
			return " || "
		}
		return fmt.Sprintf("stringListMember(%s, string(features))", quoted(word))
	}), nil
}

// offers lists what the nodes that the job may use have, and those that pools would bring.
func (r *request) offers(ctx context.Context) (offers []resource.Amount, _ error) {
	nodes, pools, err := r.Client.Machines(ctx)
	mayUse := func(name string) bool {
		return len(r.pools) == len(pools) && r.draft.Task.Pool == "" ||
			slices.ContainsFunc(r.pools, func(pool *pb.Pool) bool { return pool.Spec.Name == name })
	}
	for _, n := range nodes {
		if takesWork(n) && mayUse(n.Pool) {
			offers = append(offers, resource.From(n.Offer.GetResources()))
		}
	}
	for _, pool := range r.pools {
		offers = append(offers, resource.From(pool.Offer))
	}
	return offers, err
}

func takesWork(n *pb.Node) bool { return n.State == "idle" || n.State == "busy" || n.State == "ending" }
