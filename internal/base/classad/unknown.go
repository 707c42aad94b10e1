package classad

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
)

// mostAdsForHint bounds the ads among whose names the nearest to an unknown one is looked for.
const mostAdsForHint = 2000

// A NameCheck finds an attribute that an expression reads and no ad has. With a mistyped name an expression may
// still match, as `rak =!= 7` matches everything.
type NameCheck struct {
	unknown []string
	ads     int
	seen    map[string]bool
}

// NameCheck returns one that has seen no ad.
func (e *Expr) NameCheck() *NameCheck {
	check := &NameCheck{seen: map[string]bool{}}
	for n := range e.root.all() {
		if n.form == referenceForm && !n.isClock() {
			check.unknown = append(check.unknown, n.name)
		}
	}
	return check
}

// IsSettled is true once all names are known, so that further ads change nothing.
func (c *NameCheck) IsSettled() bool { return len(c.unknown) == 0 }

// See takes an ad's names as known, even those whose value is undefined.
func (c *NameCheck) See(ad Ad) {
	c.ads++
	c.unknown = slices.DeleteFunc(c.unknown, func(name string) bool { return ad.find(name) != nil })
	if c.IsSettled() || c.ads > mostAdsForHint {
		return
	}
	for _, a := range ad.attributes {
		c.seen[a.name] = true
	}
}

// Fault describes the first unknown name, in the manner of WhyNone. It is "" if there is none, or no ad was seen.
func (c *NameCheck) Fault(noun string) string {
	if c.IsSettled() || c.ads == 0 {
		return ""
	}
	name := c.unknown[0]
	return noAttribute(noun, name) + text.Suggest(name, slices.Sorted(maps.Keys(c.seen)))
}

func noAttribute(noun, name string) string {
	return fmt.Sprintf("no %s has the attribute %s", noun, brief(name))
}
