package classad

import (
	"fmt"
	"iter"
	"math/bits"
	"time"
)

// WhyNone says why the expression matches none of the ads, which it reads several times. The noun names one of them,
// like "node". Like an error's, the text starts in lower case and has no final period. It is empty if an ad does match.
func (e *Expr) WhyNone(ads iter.Seq[Ad], noun string, now time.Time) string {
	clauses := operandsOf(e.root, and)
	t := e.tally(clauses, ads, now)
	switch {
	case t.ads == 0:
		return "there are no " + noun + "s"
	case t.longestRun == len(clauses):
		return ""
	}
	for i, clause := range clauses {
		if !t.passed[i] {
			return fmt.Sprintf("no %s passes `%s`", noun, e.quote(clause)) + explainer{e, ads, noun}.explain(clause)
		}
	}
	paired := min(len(clauses), len(t.together))
	for i := range paired {
		// j is the first clause that no ad passes along with clause i.
		if j := bits.TrailingZeros64(^t.together[i]); j < paired {
			return fmt.Sprintf("some %ss pass `%s` and some pass `%s`, but none passes both",
				noun, e.quote(clauses[i]), e.quote(clauses[j]))
		}
	}
	return fmt.Sprintf("no %s that passes the first %d clauses also passes `%s`",
		noun, t.longestRun, e.quote(clauses[t.longestRun]))
}

func (e *Expr) quote(n *node) string { return brief(e.source[n.start:n.end]) }

// operandsOf takes apart a run of && or of ||, through any parentheses.
func operandsOf(n *node, op operator) []*node {
	if !n.isChainOf(op) {
		return []*node{n}
	}
	var operands []*node
	for _, operand := range n.operands {
		operands = append(operands, operandsOf(operand, op)...)
	}
	return operands
}

// A tally is which of an expression's clauses the ads pass.
type tally struct {
	ads    int
	passed []bool
	// together has a bit for each clause that some ad passes along with this one.
	together [64]uint64
	// longestRun is the most clauses, from the first on, that one ad passes.
	longestRun int
}

func (e *Expr) tally(clauses []*node, ads iter.Seq[Ad], now time.Time) tally {
	t := tally{passed: make([]bool, len(clauses))}
	for ad := range ads {
		run := 0
		var passes uint64
		for i, clause := range clauses {
			if e.passes(clause, ad, now) {
				t.passed[i] = true
				passes |= 1 << i
				if run == i {
					run++
				}
			}
		}
		for rest := passes; rest != 0; rest &= rest - 1 {
			t.together[bits.TrailingZeros64(rest)] |= passes
		}
		t.ads++
		t.longestRun = max(t.longestRun, run)
	}
	return t
}
