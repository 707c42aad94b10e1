package mesos

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// amounts counts resources in thousandths, which is all the precision Mesos keeps.
type amounts map[string]int64

func thousandths(x float64) int64 { return int64(math.Round(x * 1000)) }

// of returns a resource in whole units.
func (a amounts) of(name string) float64 { return float64(a[name]) / 1000 }

func (a amounts) add(b amounts) {
	for name, n := range b {
		a[name] += n
	}
}

func (a amounts) subtract(b amounts) {
	for name, n := range b {
		a[name] -= n
	}
}

func (a amounts) within(b amounts) bool {
	for name, n := range a {
		if n > b[name] {
			return false
		}
	}
	return true
}

func (a amounts) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if a[name] > 0 {
			parts = append(parts, fmt.Sprintf("%s:%g", name, a.of(name)))
		}
	}
	return strings.Join(parts, "; ")
}

// needs totals the resources. Those reserved for a role, or allocated to another, get a name that no offer has.
func (t taskInfo) needs(role string) (amounts, error) {
	total := amounts{}
	for _, r := range t.Resources {
		isScalar := r.Type == "SCALAR" && r.Scalar != nil
		if !isScalar || r.Scalar.Value < 0 {
			return nil, refuse("Task uses invalid resources: Invalid scalar resource")
		}
		if r.Allocation != nil && r.Allocation.Role != role {
			r.Name += "(allocated: " + r.Allocation.Role + ")"
		}
		if r.Role != "" && r.Role != "*" {
			r.Name += "(reservations: [(STATIC," + r.Role + ")])"
		}
		total[r.Name] += thousandths(r.Scalar.Value)
	}
	if total["gpus"]%1000 != 0 {
		return nil, refuse("Task uses invalid resources: The 'gpus' resource must be an unsigned integer")
	}
	return total, nil
}
