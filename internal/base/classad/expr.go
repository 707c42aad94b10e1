// Package classad reads and evaluates ClassAd expressions as HTCondor's command line does.
//
// Parse (lex.go, parse.go) makes a tree of nodes, and eval.go walks it. operator.go has the operators, and function.go
// the table of functions, in which a new one is a row. WhyNone (why.go) explains an expression that matches nothing.
package classad

import (
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
)

// Expr is a parsed expression. It is safe for concurrent use.
type Expr struct {
	source string
	root   *node
	// slowMatches counts the regular expression matches that ran out of time.
	slowMatches atomic.Int32
}

// String returns the source.
func (e *Expr) String() string { return e.source }

// Eval gives the value that `condor_status -af` prints, where TARGET names no ad.
func (e *Expr) Eval(ad Ad, now time.Time) Value {
	return e.evaluate(e.root, scope{ad: ad, now: now.Unix()})
}

// Matches reports whether the expression, as a constraint, selects the ad: it is true or a number other than zero.
// Both MY and TARGET name the ad.
func (e *Expr) Matches(ad Ad, now time.Time) bool { return e.passes(e.root, ad, now) }

func (e *Expr) passes(n *node, ad Ad, now time.Time) bool {
	return e.evaluate(n, scope{ad: ad, now: now.Unix(), isTarget: true}).isTrue()
}

// Check returns a *SyntaxError for the first call that cannot work: an unknown function, a wrong number of
// arguments or a bad literal pattern. Parse accepts these, as HTCondor does.
func (e *Expr) Check() error {
	if call := faultyCall(e.root); call != nil {
		return errorAt(e.source, call.fault.offset, call.fault.cause)
	}
	return nil
}

// TimedOut reports whether a regular expression has run out of time, so that ads may have been passed over.
func (e *Expr) TimedOut() bool { return e.slowMatches.Load() > 0 }

type form uint8

const (
	literalForm form = iota
	referenceForm
	unaryForm
	// A chain is a run of operators of one precedence. It is flat so that a long run needs no deep stack.
	chainForm
	conditionalForm
	listForm
	callForm
)

type node struct {
	form form
	// start and end are offsets in the source, and leave out enclosing parentheses.
	start, end int
	operands   []*node
	operators  []operator
	value      Value
	// name is that of an attribute or a function.
	name     string
	ofTarget bool
	// hasScope is set after MY or TARGET.
	hasScope bool
	function *function
	fault    *fault
	// pattern is the regular expression that the call used last.
	pattern atomic.Pointer[pattern]
}

// fault is why a call cannot work.
type fault struct {
	offset int
	cause  string
}

// all yields n and everything under it, in the order of the source.
func (n *node) all() iter.Seq[*node] {
	return func(yield func(*node) bool) { n.walk(yield) }
}

func (n *node) walk(yield func(*node) bool) bool {
	if !yield(n) {
		return false
	}
	for _, operand := range n.operands {
		if !operand.walk(yield) {
			return false
		}
	}
	return true
}

func (n *node) isChainOf(op operator) bool { return n.form == chainForm && n.operators[0] == op }

func faultyCall(root *node) *node {
	for n := range root.all() {
		if n.fault != nil {
			return n
		}
	}
	return nil
}

// bind finds a call's function, or its fault.
func (n *node) bind() {
	f := functionsByName[fold(n.name)]
	switch {
	case f == nil:
		cause := fmt.Sprintf("there is no function %q", text.Shorten(n.name, 40))
		n.fault = &fault{n.start, cause + text.Suggest(n.name, functionNames())}
	case len(n.operands) < f.minArgs || len(n.operands) > f.maxArgs:
		n.fault = &fault{n.start, fmt.Sprintf("%s takes %s, not %d", f.name, f.arity(), len(n.operands))}
	default:
		n.function = f
		if f.optionsAt > 0 {
			n.precompile()
		}
	}
}

// References yields each attribute that the expression reads, and whether MY or TARGET stands before it.
func (e *Expr) References() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for n := range e.root.all() {
			if n.form == referenceForm && !yield(n.name, n.hasScope) {
				return
			}
		}
	}
}

// StringsBeside returns the literals, as text, of those conditions that read an attribute, whose name ignores case.
func (e *Expr) StringsBeside(attribute string) []string { return e.root.stringsBeside(fold(attribute)) }

func (n *node) stringsBeside(attribute string) (found []string) {
	joinsConditions := n.isChainOf(and) || n.isChainOf(or) || n.form == conditionalForm || n.form == unaryForm
	if joinsConditions {
		for _, operand := range n.operands {
			found = append(found, operand.stringsBeside(attribute)...)
		}
		return found
	}
	reads := false
	for part := range n.all() {
		switch {
		case part.form == referenceForm && fold(part.name) == attribute:
			reads = true
		case part.form == literalForm:
			found = append(found, part.value.String())
		}
	}
	if !reads {
		return nil
	}
	return found
}
