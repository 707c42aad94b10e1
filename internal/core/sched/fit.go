package sched

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Admits reports whether a class may use the node, whatever its needs.
func (n *Node) Admits(class *Class, now int64) bool {
	return class.AllowsPool(n.Pool) &&
		n.TimeLeft(now) > class.LeastTime(n.Life()) &&
		class.Requirement.IsMetBy(n, now)
}

// Suits reports whether the node could run a class's tasks if it were empty.
func (n *Node) Suits(class *Class, now int64) bool {
	return n.Admits(class, now) && class.On(n.Offer) != nil
}

// TimeLeft is the longest time there is for a node with no limit.
func (n *Node) TimeLeft(now int64) time.Duration {
	if n.Ends == 0 {
		return math.MaxInt64
	}
	return time.Duration(n.Ends - now)
}

// Life is the time that it had when it joined.
func (n *Node) Life() time.Duration { return n.TimeLeft(n.Joined) }

// AllowsPool takes "" for nodes of no pool.
func (c *Class) AllowsPool(name string) bool {
	return c.Pool == name || c.Pool == "" && !strings.HasPrefix(name, spec.TrialPrefix)
}

// LeastTime is how long a node with so long a life must have left, so that no task starts only to be warned at once.
func (c *Class) LeastTime(life time.Duration) time.Duration {
	switch {
	case c.Lead > 0:
		return max(c.MinTime, c.Lead)
	case c.MinTime > 0:
		// They are not warned before they have had that.
		return c.MinTime
	}
	return spec.DefaultLead(life)
}

// Spans reports whether one of the class's tasks may take several nodes.
func (c *Class) Spans() bool { return c.Gang != nil && c.Cluster == nil }

// Capacity is how many of the class's tasks an empty node holds.
func (c *Class) Capacity(offer resource.Amount) int {
	if c.IsElastic() {
		return min(offer.Capacity(c.Need), int(c.Cluster.Spec.PerNode))
	}
	return offer.Capacity(cmp.Or(c.On(offer), c).Need)
}

// On returns the first of the class and its alternatives that fits an offer, or nil.
func (c *Class) On(offer resource.Amount) *Class {
	for as := c; as != nil; as = as.Or {
		if offer.Fits(as.Need) > 0 {
			return as
		}
	}
	return nil
}

func (c *Class) main() *Class { return cmp.Or(c.Main, c) }

// Needs yields each that a node could be asked to hold: those of the alternatives, or of a gang's roles.
func (c *Class) Needs() iter.Seq[resource.Amount] {
	return func(yield func(resource.Amount) bool) {
		if c.Spans() {
			slices.Values(c.Gang.Needs)(yield)
			return
		}
		for as := c; as != nil && yield(as.Need); as = as.Or {
		}
	}
}

// WholeNeed is that of one task, or of all a gang's members.
func (c *Class) WholeNeed() resource.Amount {
	if c.Spans() {
		return c.Gang.Need(c.Gang.Sizes)
	}
	return c.Need
}

// A Requirement is a class's --require. It sees only what is fixed about a node, so it keeps its answers.
type Requirement struct {
	*attribute.Filter
	answers map[*Node]bool
	// An expression that reads the clock keeps them for a second.
	readsClock bool
	askedAt    int64
}

// NewRequirement returns nil for "".
func NewRequirement(source string) *Requirement {
	if source == "" {
		return nil
	}
	filter, err := attribute.Parse(source)
	if err != nil {
		// Another release has accepted it. No node is safer than any node.
		filter, _ = attribute.Parse("false")
	}
	// This covers time() and CurrentTime. A needless yes costs only some evaluations.
	readsClock := strings.Contains(strings.ToLower(source), "time")
	return &Requirement{Filter: filter, answers: map[*Node]bool{}, readsClock: readsClock}
}

// Accepts takes a nil requirement, which accepts all.
func (r *Requirement) Accepts(ad classad.Ad, now int64) bool {
	return r == nil || r.Matches(ad, time.Unix(0, now))
}

// IsMetBy takes a nil requirement, which all meet.
func (r *Requirement) IsMetBy(n *Node, now int64) bool {
	if r == nil {
		return true
	}
	if r.readsClock && time.Duration(now-r.askedAt).Abs() >= time.Second {
		clear(r.answers)
		r.askedAt = now
	}
	answer, known := r.answers[n]
	if !known {
		answer = r.Accepts(n.Ad(), now)
		r.answers[n] = answer
	}
	return answer
}

// ForgetAnswers frees their memory. It takes a nil requirement.
func (r *Requirement) ForgetAnswers() {
	if r != nil {
		r.answers = map[*Node]bool{}
	}
}
