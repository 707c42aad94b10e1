package sched

import (
	"github.com/muster-hpc/muster/internal/model/resource"
)

// The line has the classes that wait, each at the rank of its first queue. It is a treap whose subtrees know the least
// and the most that they need, so a search for what fits passes over most of what does not.
type line struct {
	root *Class
	// lastWeight makes the next. Weights only have to look random, and the core draws no random numbers.
	lastWeight uint64
}

// An entry is a class's place in the line.
type entry struct {
	isInLine    bool
	rank        rank
	weight      uint64
	left, right *Class
	// own is the class's, and all is that of its subtree.
	own, all span
}

// A span bounds the needs of some classes.
type span struct {
	leastCPUs, leastGPUs    int64
	leastMemory, mostMemory int64
	// hasDevices is set if one needs GPUs or a named resource.
	hasDevices bool
}

func spanOf(need resource.Amount) span {
	return span{need.MilliCPUs, need.MilliGPUs, need.MemoryMiB, need.MemoryMiB, need.MilliGPUs > 0 || len(need.Named) > 0}
}

func (s *span) widen(other *span) {
	s.leastCPUs = min(s.leastCPUs, other.leastCPUs)
	s.leastGPUs = min(s.leastGPUs, other.leastGPUs)
	s.leastMemory = min(s.leastMemory, other.leastMemory)
	s.mostMemory = max(s.mostMemory, other.mostMemory)
	s.hasDevices = s.hasDevices || other.hasDevices
}

func (s *span) mayFit(in *resource.Amount) bool {
	return s.leastCPUs <= max(0, in.MilliCPUs) &&
		s.leastGPUs <= max(0, in.MilliGPUs) &&
		s.leastMemory <= max(0, in.MemoryMiB)
}

// spanOfClass covers all that a node could be asked for.
func spanOfClass(c *Class) span {
	if c.Cluster != nil {
		return span{}
	}
	var whole *span
	for need := range c.Needs() {
		one := spanOf(need)
		if whole == nil {
			whole = &one
		}
		whole.widen(&one)
	}
	return *whole
}

func (l *line) isEmpty() bool { return l.root == nil }

func (l *line) add(c *Class, at rank) {
	if c.weight == 0 {
		// This is Knuth's linear congruential generator.
		l.lastWeight = l.lastWeight*6364136223846793005 + 1442695040888963407
		c.weight = l.lastWeight | 1
		c.own = spanOfClass(c)
	}
	c.isInLine, c.rank = true, at
	l.root = insert(l.root, c)
}

func (l *line) remove(c *Class) {
	l.root = remove(l.root, c)
	c.isInLine, c.left, c.right = false, nil, nil
}

// lowestPriority is for a line that is not empty.
func (l *line) lowestPriority() int32 {
	last := l.root
	for last.right != nil {
		last = last.right
	}
	return last.Priority
}

// walk visits classes in their order until visit returns false. It leaves out those whose span is not wanted. The line
// must not change meanwhile.
func (l *line) walk(wanted func(*span) bool, visit func(*Class) bool) { walk(l.root, wanted, visit) }

func walk(tree *Class, wanted func(*span) bool, visit func(*Class) bool) (goOn bool) {
	if tree == nil || !wanted(&tree.all) {
		return true
	}
	if !walk(tree.left, wanted, visit) {
		return false
	}
	if wanted(&tree.own) && !visit(tree) {
		return false
	}
	return walk(tree.right, wanted, visit)
}

func insert(tree, c *Class) *Class {
	switch {
	case tree == nil || c.weight > tree.weight:
		c.left, c.right = split(tree, &c.rank)
		return summed(c)
	case c.rank.isBefore(&tree.rank):
		tree.left = insert(tree.left, c)
	default:
		tree.right = insert(tree.right, c)
	}
	return summed(tree)
}

func remove(tree, c *Class) *Class {
	switch {
	case tree == c:
		return join(c.left, c.right)
	case c.rank.isBefore(&tree.rank):
		tree.left = remove(tree.left, c)
	default:
		tree.right = remove(tree.right, c)
	}
	return summed(tree)
}

func split(tree *Class, at *rank) (before, after *Class) {
	if tree == nil {
		return nil, nil
	}
	if tree.rank.isBefore(at) {
		tree.right, after = split(tree.right, at)
		return summed(tree), after
	}
	before, tree.left = split(tree.left, at)
	return before, summed(tree)
}

func join(before, after *Class) *Class {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.weight > after.weight:
		before.right = join(before.right, after)
		return summed(before)
	}
	after.left = join(before, after.left)
	return summed(after)
}

func summed(tree *Class) *Class {
	tree.all = tree.own
	if tree.left != nil {
		tree.all.widen(&tree.left.all)
	}
	if tree.right != nil {
		tree.all.widen(&tree.right.all)
	}
	return tree
}
