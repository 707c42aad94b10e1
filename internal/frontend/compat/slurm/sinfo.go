package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

var sinfoGrammar = grammar{
	honoured:   "format|o= Format|O= Node|N nodes|n= noheader|h partition|p= states|t= summarize|s",
	passedOver: "all|a clusters|M= exact|e federation hide local long|l noconvert responding|r verbose|v",
	rivals:     [][]string{{"format", "Format"}},
}

// A partition is a pool, or all nodes. As a line of sinfo's it has only some of its nodes.
type partition struct {
	name  string
	limit time.Duration
	nodes []*pb.Node
	// offer is that of its first node, or else what its pool would bring.
	offer *pb.Resources
}

func (c *Call) partitions(ctx context.Context) ([]*partition, error) {
	nodes, pools, err := c.Client.Machines(ctx)
	nodes = slices.DeleteFunc(nodes, func(n *pb.Node) bool { return n.State == "gone" })
	partitions := []*partition{{name: allNodes, nodes: nodes}}
	for _, pool := range pools {
		p := &partition{name: pool.Spec.Name, limit: time.Duration(pool.Spec.TimeLimit), offer: pool.Offer}
		p.nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *pb.Node) bool { return n.Pool != p.name })
		partitions[0].offer = cmp.Or(partitions[0].offer, p.offer)
		if p.name != allNodes {
			partitions = append(partitions, p)
		}
	}
	return partitions, err
}

func nodeState(n *pb.Node) state {
	switch {
	case n.State == "draining":
		return state{"draining", "drng"}
	case n.State == "drained":
		return state{"drained", "drain"}
	case n.Used.GetMilliCpus() >= n.Offer.GetResources().GetMilliCpus():
		return state{"allocated", "alloc"}
	case n.Used.GetMilliCpus() > 0:
		return state{"mixed", "mix"}
	}
	return state{"idle", "idle"}
}

func (p *partition) state() state {
	if len(p.nodes) == 0 {
		return state{"n/a", "n/a"}
	}
	return nodeState(p.nodes[0])
}

func (p *partition) resources() *pb.Resources {
	if len(p.nodes) == 0 {
		return p.offer
	}
	return p.nodes[0].Offer.GetResources()
}

func (p *partition) nodeList() string {
	return strings.Join(view.All(p.nodes, func(n *pb.Node) string { return n.Offer.GetName() }), ",")
}

func (p *partition) markedName() string {
	if p.name == allNodes {
		return p.name + "*"
	}
	return p.name
}

func (p *partition) timeLimit() string {
	return strings.ReplaceAll(formatLimit(p.limit, shortClock), "UNLIMITED", "infinite")
}

func (p *partition) gres() string {
	if gpus := p.resources().GetMilliGpus() / units.Milli; gpus > 0 {
		return fmt.Sprint("gpu:", gpus)
	}
	return "(null)"
}

func (p *partition) features() string {
	if len(p.nodes) == 0 {
		return "(null)"
	}
	return orNull(p.nodes[0].Offer.GetAttributes()["features"])
}

// tally writes so much that is allocated, idle, neither, and in all. count returns a node's part of the first and last.
func (p *partition) tally(count func(*pb.Node) (used, all int64)) string {
	var allocated, idle, other int64
	for _, n := range p.nodes {
		used, all := count(n)
		allocated += used
		if takesWork(n) {
			idle += all - used
		} else {
			other += all - used
		}
	}
	return fmt.Sprintf("%d/%d/%d/%d", allocated, idle, other, allocated+idle+other)
}

func countNode(n *pb.Node) (used, all int64) { return min(1, int64(n.Running)), 1 }

func countCPUs(n *pb.Node) (used, all int64) {
	all = n.Offer.GetResources().GetMilliCpus() / units.Milli
	return min(all, int64(units.Whole(n.Used.GetMilliCpus()))), all
}

// sums are the letters of the fields that several nodes add up in. Nodes share a line if they agree in all others.
const sums = "DNFC"

var sinfoFields = []field[*partition]{
	{"P", "Partition", "PARTITION", (*partition).markedName},
	{"R", "PartitionName", "PARTITION", func(p *partition) string { return p.name }},
	{"a", "Available", "AVAIL", constant[*partition]("up")},
	{"l", "Time", "TIMELIMIT", (*partition).timeLimit},
	{"D", "Nodes", "NODES", func(p *partition) string { return fmt.Sprint(len(p.nodes)) }},
	{"t", "StateCompact", "STATE", func(p *partition) string { return p.state().code }},
	{"T", "StateLong", "STATE", func(p *partition) string { return p.state().name }},
	{"N", "NodeList", "NODELIST", (*partition).nodeList},
	{"n", "NodeHost", "HOSTNAMES", (*partition).nodeList},
	{"c", "CPUs", "CPUS", func(p *partition) string { return fmt.Sprint(p.resources().GetMilliCpus() / units.Milli) }},
	{"m", "Memory", "MEMORY", func(p *partition) string { return fmt.Sprint(p.resources().GetMemoryMib()) }},
	{"G", "Gres", "GRES", (*partition).gres},
	{"f", "Features", "AVAIL_FEATURES", (*partition).features},
	{"F", "NodeAIOT", "NODES(A/I/O/T)", func(p *partition) string { return p.tally(countNode) }},
	{"C", "CPUsState", "CPUS(A/I/O/T)", func(p *partition) string { return p.tally(countCPUs) }},
	{"V", "Cluster", "CLUSTER", constant[*partition](cluster)},
}

func (c *Call) sinfo(ctx context.Context, o *arguments) (int, error) {
	partitions, err := c.partitions(ctx)
	if err != nil {
		return 1, err
	}
	columns, err := sinfoColumns(o, partitions)
	if err != nil {
		return 1, err
	}
	var lines []*partition
	for _, p := range partitions {
		if !o.has("partition") || slices.Contains(o.list("partition"), p.name) {
			lines = append(lines, p.asLines(o, columns)...)
		}
	}
	return 0, c.println(table(columns, lines, !o.has("noheader"))...)
}

func sinfoColumns(o *arguments, partitions []*partition) ([]column[*partition], error) {
	if o.has("Format") {
		return columnsByName(o.last("Format"), sinfoFields)
	}
	nameWidth, nodeWidth := len("PARTITION"), len("NODELIST")
	for _, p := range partitions {
		nameWidth = max(nameWidth, len(p.markedName()))
	}
	for _, n := range partitions[0].nodes {
		nodeWidth = max(nodeWidth, len(n.Offer.GetName()))
	}
	format := fmt.Sprintf("%%%dP %%.5a %%.10l %%.6D %%.6t %%N", nameWidth)
	if o.has("summarize") {
		format = fmt.Sprintf("%%%dP %%.5a %%.10l %%.16F %%N", nameWidth)
	} else if o.has("Node") {
		format = fmt.Sprintf("%%%dN %%.6D %%.%dP %%6t", nodeWidth, nameWidth)
	}
	return columnsByLetter(cmp.Or(o.last("format"), os.Getenv("SINFO_FORMAT"), format), sinfoFields)
}

func (p *partition) asLines(o *arguments, columns []column[*partition]) (lines []*partition) {
	names, states := hostlist.Expand(o.last("nodes")), splitList(strings.ToLower(o.last("states")))
	byKey := map[string]*partition{}
	for _, n := range p.nodes {
		s := nodeState(n)
		isNamed := len(names) == 0 || slices.Contains(names, n.Offer.GetName())
		if !isNamed || len(states) > 0 && !slices.Contains(states, s.name) && !slices.Contains(states, s.code) {
			continue
		}
		alone := &partition{name: p.name, limit: p.limit, nodes: []*pb.Node{n}}
		key := line(columns, func(c column[*partition]) string {
			if strings.Contains(sums, c.letter) {
				return ""
			}
			return c.value(alone)
		})
		if alike := byKey[key]; alike != nil && !o.has("Node") {
			alike.nodes = append(alike.nodes, n)
		} else {
			byKey[key], lines = alone, append(lines, alone)
		}
	}
	if len(lines) == 0 && !o.has("Node") {
		lines = append(lines, &partition{name: p.name, limit: p.limit, offer: p.offer})
	}
	return lines
}
