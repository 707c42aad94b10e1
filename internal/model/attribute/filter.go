// Package attribute says what ClassAd expressions can ask of nodes, and of all else that muster lists.
package attribute

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/lazy"
)

// Filter is a constraint, or a task's --require.
type Filter struct {
	*classad.Expr
	// condorStates is set if the expression compares a node's state with one of HTCondor's words.
	condorStates bool
	// lastNode is the result of Node, whose memory the next call uses again.
	lastNode classad.Ad
}

// Names ignore case, so muster's state and HTCondor's State are one attribute. It takes the words that the
// expression compares it with.
var condorState = lazy.Regexp(`(?i)\b(owner|unclaimed|matched|claimed|preempting)\b`)

// Parse reads an expression, and refuses calls that could only give an error.
func Parse(source string) (*Filter, error) {
	expr, err := classad.Parse(source)
	if err != nil {
		return nil, err
	}
	if err := expr.Check(); err != nil {
		return nil, err
	}
	condorStates := slices.ContainsFunc(expr.StringsBeside("state"), condorState().MatchString)
	return &Filter{Expr: expr, condorStates: condorStates}, nil
}

// ParseConstraint is Parse for the value of a flag. It refuses an empty one, which an unset shell variable gives.
func ParseConstraint(source string) (*Filter, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("it is empty")
	}
	return Parse(source)
}

// ErrSlowPattern is for a filter that has TimedOut, and so may have passed over what it should match.
var ErrSlowPattern = errors.New("a regular expression in the constraint takes too long: simplify it")

// Explain says why none of the items matches. noun is what one of them is called.
func Explain[T any](f *Filter, items []T, adOf func(T) classad.Ad, noun string, now time.Time) string {
	return f.WhyNone(func(yield func(classad.Ad) bool) {
		for _, item := range items {
			if !yield(adOf(item)) {
				return
			}
		}
	}, noun, now)
}
