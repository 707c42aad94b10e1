package cli

import (
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// mostExplained bounds the items that are kept to say why nothing matches.
const mostExplained = 100_000

// parseFilter refuses an empty expression, which an unset shell variable gives.
func parseFilter(source string) (*attribute.Filter, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("it is empty")
	}
	return attribute.Parse(source)
}

// both makes a flag that repeats mean "and".
func both(earlier, next string) string {
	if earlier == "" {
		return next
	}
	return "(" + earlier + ") && (" + next + ")"
}

// listing is the flags that every list has.
type listing struct {
	*app
	noun, source string
	asJSON       *bool
	filter       *attribute.Filter
}

func (a *app) listFlags(command *cobra.Command, noun string) *listing {
	l := &listing{app: a, noun: noun, asJSON: jsonFlag(command)}
	command.Flags().VarP(flagguard.Repeating{Value: flagValue{"EXPR", func(s string) (err error) {
		if _, err = parseFilter(s); err == nil {
			l.source = both(l.source, s)
			l.filter, err = parseFilter(l.source)
		}
		return err
	}}}, "constraint", "c", "list only those for which this ClassAd expression holds")
	return l
}

// list is printList for the items that match. If none does, it says why.
func list[T any](l *listing, items iter.Seq2[T, error], headings string, row func(T) []any) error {
	items = masked(items)
	if l.filter == nil {
		return printList(l.app, *l.asJSON, items, headings, row)
	}
	adOf := func(item T) classad.Ad { return adOf(l.filter, item) }
	var rejected []T
	now, matched := time.Now(), false
	err := printList(l.app, *l.asJSON, func(yield func(T, error) bool) {
		for item, err := range items {
			if err != nil || l.filter.Matches(adOf(item), now) {
				if matched = true; !yield(item, err) {
					return
				}
			} else if !matched && len(rejected) <= mostExplained {
				rejected = append(rejected, item)
			}
		}
	}, headings, row)
	switch {
	case err == nil && l.filter.TimedOut():
		return usage(attribute.ErrSlowPattern)
	case err != nil || matched || len(rejected) == 0:
	case len(rejected) > mostExplained:
		l.say("nothing matches. Of the first %s: %s", text.Number(mostExplained), attribute.Explain(l.filter, rejected, adOf, l.noun, now))
	default:
		l.say("%s", attribute.Explain(l.filter, rejected, adOf, l.noun, now))
	}
	return err
}

// masked comes before a filter, whose explanation quotes values.
func masked[T any](items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if !yield(secret.MaskFields(item), err) {
				return
			}
		}
	}
}

func adOf(filter *attribute.Filter, item any) classad.Ad {
	n, isNode := item.(view.Node)
	if !isNode {
		return attribute.Listed(item)
	}
	nanoseconds := func(t *time.Time) int64 {
		if t == nil {
			return 0
		}
		return t.UnixNano()
	}
	node := &pb.Node{
		Offer: &pb.Offer{Name: n.Name, Host: n.Host, Resources: amountOf(n.Resources).Proto(), Attributes: n.Attributes},
		Pool:  n.Pool, System: n.System, Handle: n.Handle, State: n.State, Connected: n.Connected, Reason: n.Reason,
		Used: amountOf(n.Used).Proto(), Running: uint32(n.Running),
		Joined: nanoseconds(n.Joined), Since: nanoseconds(n.Since), Retires: nanoseconds(n.Retires), Ends: nanoseconds(n.Ends),
	}
	if n.Pilot != nil {
		node.Pilot = uint32(*n.Pilot)
	}
	return filter.Node(node)
}
