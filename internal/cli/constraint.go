package cli

import (
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
)

// mostExplained bounds the items that are kept to say why nothing matches.
const mostExplained = 100_000

// both makes a flag that repeats mean "and".
func both(earlier, next string) string {
	if earlier == "" {
		return next
	}
	return "(" + earlier + ") && (" + next + ")"
}

// A constraint is all of a command's -c flags in one expression. filter is nil if there are none.
type constraint struct {
	expression string
	filter     *attribute.Filter
}

func (c *constraint) addFlag(command *cobra.Command, help string) {
	command.Flags().VarP(repeating("EXPR", c.add), "constraint", "c", help)
}

func (c *constraint) add(expression string) (err error) {
	// On its own, so that an error points into what the user has written.
	if _, err := attribute.ParseConstraint(expression); err != nil {
		return err
	}
	c.expression = both(c.expression, expression)
	c.filter, err = attribute.ParseConstraint(c.expression)
	return err
}

// A listing has the flags that every list has.
type listing struct {
	*app
	constraint
	// noun is what one item is called.
	noun   string
	asJSON *bool
}

func (a *app) listFlags(command *cobra.Command, noun string) *listing {
	l := &listing{app: a, noun: noun, asJSON: jsonFlag(command)}
	l.addFlag(command, "list only those for which this ClassAd expression holds")
	return l
}

// list is printList for the items that match. If none does, it says why.
func list[T any](l *listing, items iter.Seq2[T, error], headings string, row func(T) []any) error {
	adOf := func(item T) classad.Ad {
		if node, ok := any(item).(view.Node); ok {
			return l.filter.Node(view.EncodeNode(node))
		}
		return attribute.Listed(item)
	}
	return listWith(l, items, adOf, func(matching iter.Seq2[T, error]) error {
		return printList(l.app, *l.asJSON, matching, headings, row)
	})
}

// listWith is list for items that have their own attributes, or their own way to be shown.
func listWith[T any](
	l *listing, items iter.Seq2[T, error], adOf func(T) classad.Ad, show func(iter.Seq2[T, error]) error,
) error {
	items = masked(items)
	if l.filter == nil {
		return show(items)
	}
	m := &matcher[T]{filter: l.filter, adOf: adOf, now: time.Now(), names: l.filter.NameCheck()}
	if err := show(m.matching(items)); err != nil {
		return err
	}
	if l.filter.TimedOut() {
		return usage(attribute.ErrSlowPattern)
	}
	if !m.hasMatched && len(m.rejected) > 0 {
		l.say("%s", m.whyNone(l.noun))
	} else if fault := m.names.Fault(l.noun); fault != "" {
		l.say("%s", fault)
	}
	return nil
}

// masked hides secrets. It comes before a filter, whose explanation quotes values.
func masked[T any](items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if !yield(secret.MaskFields(item), err) {
				return
			}
		}
	}
}

// A matcher applies a filter to a list, and keeps the items that it rejects until one matches.
type matcher[T any] struct {
	filter     *attribute.Filter
	adOf       func(T) classad.Ad
	now        time.Time
	names      *classad.NameCheck
	hasMatched bool
	rejected   []T
}

func (m *matcher[T]) matching(items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if err != nil {
				yield(item, err)
				return
			}
			if m.accept(item) && !yield(item, nil) {
				return
			}
		}
	}
}

func (m *matcher[T]) accept(item T) bool {
	ad := m.adOf(item)
	m.names.See(ad)
	if m.filter.Matches(ad, m.now) {
		m.hasMatched = true
		return true
	}
	if !m.hasMatched && len(m.rejected) <= mostExplained {
		m.rejected = append(m.rejected, item)
	}
	return false
}

func (m *matcher[T]) whyNone(noun string) string {
	why := attribute.Explain(m.filter, m.rejected, m.adOf, noun, m.now)
	if len(m.rejected) > mostExplained {
		return fmt.Sprintf("nothing matches. Of the first %s: %s", text.Number(mostExplained), why)
	}
	return why
}
