package batchscript

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
)

// A Layout is what srun's options say of a step's size. 0 leaves a number to the job.
type Layout struct {
	Ranks, Nodes, RanksPerNode, CPUsPerRank int
	GPUs, GPUsPerNode, GPUsPerRank          int
	// Hosts must be used, and Excluded must not. Relative skips so many of the job's nodes.
	Hosts, Excluded []string
	Relative        int
	// Overlaps lets it use CPUs that other steps have, and Overcommits more ranks than there are CPUs.
	Overlaps, Overcommits bool
	// IsCyclic numbers the ranks round the nodes, and not node after node.
	IsCyclic bool
}

// candidates lists the nodes that a step may use, with its Hosts first.
func (l *Layout) candidates(job *Job) (nodes []int, _ error) {
	isNamed := func(n Node, name string) bool { return n.Name == name || strings.HasPrefix(n.Name, name+".") }
	for _, host := range l.Hosts {
		i := slices.IndexFunc(job.Nodes, func(n Node) bool { return isNamed(n, host) })
		if i < 0 {
			return nil, fmt.Errorf("the job has no node %s", host)
		}
		if !slices.Contains(nodes, i) {
			nodes = append(nodes, i)
		}
	}
	if len(nodes) > 0 && l.Nodes <= len(nodes) {
		return nodes, nil
	}
	for i, n := range job.Nodes {
		isExcluded := slices.ContainsFunc(l.Excluded, func(name string) bool { return isNamed(n, name) })
		if i >= l.Relative && !isExcluded && !slices.Contains(nodes, i) {
			nodes = append(nodes, i)
		}
	}
	return nodes, nil
}

// size returns the numbers of ranks and of nodes.
func (l *Layout) size(job *Job, candidates int) (ranks, nodes int) {
	nodes = cmp.Or(l.Nodes, candidates)
	switch {
	case l.Ranks > 0:
		ranks = l.Ranks
	case l.RanksPerNode > 0:
		ranks = nodes * l.RanksPerNode
	default:
		ranks = (job.Ranks*nodes + len(job.Nodes) - 1) / len(job.Nodes)
	}
	if l.Nodes == 0 && l.RanksPerNode > 0 {
		nodes = min(nodes, (ranks+l.RanksPerNode-1)/l.RanksPerNode)
	}
	return ranks, min(nodes, ranks)
}

// shares refuses a step that the job could never hold.
func (l *Layout) shares(job *Job, candidates int) ([]share, error) {
	if max(l.Nodes, 1) > candidates {
		return nil, fmt.Errorf("it asks for %s, and can have %d", text.Count(max(l.Nodes, 1), "node"), candidates)
	}
	ranks, nodes := l.size(job, candidates)
	gpus := len(job.Nodes[0].GPUs)
	var shares []share
	for _, count := range spread(ranks, nodes) {
		s := share{ranks: count, gpus: cmp.Or(l.GPUsPerNode, (l.GPUs+nodes-1)/nodes, count*l.gpusPerRank(job))}
		s.cpus = count * l.cpusPerRank(job, count)
		if l.Overcommits {
			s.cpus = min(s.cpus, job.CPUs)
		}
		switch {
		case l.RanksPerNode > 0 && count > l.RanksPerNode:
			return nil, errors.New("--ntasks is more than --ntasks-per-node allows on the job's nodes")
		case s.cpus > job.CPUs:
			return nil, fmt.Errorf("it needs %s on a node, and the job has %d", text.Count(s.cpus, "CPU"), job.CPUs)
		case s.gpus > gpus:
			return nil, fmt.Errorf("it needs %s on a node, and the job has %d", text.Count(s.gpus, "GPU"), gpus)
		}
		shares = append(shares, s)
	}
	return shares, nil
}

// cpusPerRank is the job's only as far as so many ranks fit on a node.
func (l *Layout) cpusPerRank(job *Job, ranks int) int {
	return cmp.Or(l.CPUsPerRank, max(1, min(job.CPUsPerRank, job.CPUs/ranks)))
}

// gpusPerRank is 0 if the ranks on a node all see the same.
func (l *Layout) gpusPerRank(job *Job) int {
	if l.GPUs+l.GPUsPerNode > 0 {
		return l.GPUsPerRank
	}
	return cmp.Or(l.GPUsPerRank, job.GPUsPerRank)
}

// number returns the ranks of each share.
func (l *Layout) number(shares []share) [][]int {
	ranks := make([][]int, len(shares))
	next := 0
	for i, s := range shares {
		for local := range s.ranks {
			if l.IsCyclic {
				next = local*len(shares) + i
			}
			ranks[i] = append(ranks[i], next)
			next++
		}
	}
	return ranks
}
