package option

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Or is the name of the option that adds an alternative.
const Or = "or"

// An Alternative is how one --or differs from a task's needs, which may yet change.
type Alternative struct {
	// MilliCPUs is the task's at 0. MilliGPUs never is.
	MilliCPUs, MilliGPUs int64
	// MemoryMiB is the task's if it is nil.
	MemoryMiB *int64
	// Named is laid over the task's. A count of 0 drops one.
	Named map[string]int64
}

func addAlternative(d *Draft, s string) error {
	if strings.TrimSpace(s) == "" {
		return errors.New("it is empty: say what will do instead, such as cpus=16")
	}
	var alternative Alternative
	seen := map[string]bool{}
	for pair := range strings.SplitSeq(s, ",") {
		name, value, hasValue := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		switch {
		case !hasValue:
			return fmt.Errorf("%q must be written NAME=VALUE with commas between, such as cpus=16,mem=32G", s)
		case seen[name]:
			return fmt.Errorf("%q has %s twice: keep one, or make two alternatives", s, name)
		}
		seen[name] = true
		if err := alternative.set(name, strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("%s: %w", cmp.Or(name, pair), err)
		}
	}
	d.Alternatives = append(d.Alternatives, alternative)
	return nil
}

func (a *Alternative) set(name, value string) (err error) {
	switch name {
	case "cpus":
		a.MilliCPUs, err = InThousandths(ParseCPUs)(value)
	case "gpus":
		a.MilliGPUs, err = anyAmount.parse(value)
	case "mem":
		a.MemoryMiB = new(int64)
		*a.MemoryMiB, err = units.ParseSize(value)
	default:
		if a.Named, err = WithResource(a.Named, name+"="+value); err != nil {
			return fmt.Errorf("what is not cpus, gpus or mem is a named resource, and %w", err)
		}
	}
	return err
}

func getAlternatives(d *Draft) (values []any) {
	for _, alternative := range d.Alternatives {
		values = append(values, alternative.String())
	}
	return values
}

// String writes it as for --or.
func (a Alternative) String() string {
	var pairs []string
	if a.MilliCPUs != 0 {
		pairs = append(pairs, "cpus="+units.FormatMilli(a.MilliCPUs))
	}
	if a.MemoryMiB != nil {
		pairs = append(pairs, "mem="+FormatSize(*a.MemoryMiB))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Named)) {
		pairs = append(pairs, fmt.Sprint(name, "=", a.Named[name]))
	}
	if a.MilliGPUs != 0 || len(pairs) == 0 {
		pairs = append(pairs, "gpus="+units.FormatMilli(a.MilliGPUs))
	}
	return strings.Join(pairs, ",")
}

// complete fills in from the task's needs what the alternative leaves out.
func (a Alternative) complete(needs *pb.Resources) (*pb.Resources, error) {
	whole := &pb.Resources{
		MilliCpus: cmp.Or(a.MilliCPUs, needs.MilliCpus),
		MilliGpus: a.MilliGPUs,
		MemoryMib: *cmp.Or(a.MemoryMiB, &needs.MemoryMib),
		Named:     map[string]int64{},
	}
	maps.Copy(whole.Named, needs.Named)
	for _, name := range slices.Sorted(maps.Keys(a.Named)) {
		// A mistyped name would leave the task waiting for what it was meant to do without.
		if _, isNeeded := needs.Named[name]; a.Named[name] == 0 && !isNeeded {
			suggestion := text.Suggest(name, slices.Sorted(maps.Keys(needs.Named)))
			return nil, fmt.Errorf("it drops the resource %q, which the task does not ask for%s", name, suggestion)
		}
		whole.Named[name] = a.Named[name]
	}
	maps.DeleteFunc(whole.Named, func(_ string, count int64) bool { return count == 0 })
	return whole, nil
}

// alternativeOf is the reverse of complete.
func alternativeOf(whole, needs *pb.Resources) Alternative {
	a := Alternative{MilliGPUs: whole.GetMilliGpus(), Named: map[string]int64{}}
	if whole.GetMilliCpus() != needs.MilliCpus {
		a.MilliCPUs = whole.GetMilliCpus()
	}
	if whole.GetMemoryMib() != needs.MemoryMib {
		a.MemoryMiB = new(whole.GetMemoryMib())
	}
	for _, named := range []map[string]int64{needs.Named, whole.GetNamed()} {
		for name := range named {
			if count := whole.GetNamed()[name]; count != needs.Named[name] {
				a.Named[name] = count
			}
		}
	}
	return a
}

func (d *Draft) finishAlternatives() (all []*pb.Resources, _ error) {
	for i, alternative := range d.Alternatives {
		whole, err := alternative.complete(d.Task.Needs)
		if err != nil {
			return nil, fmt.Errorf("alternative %d: %w", i+1, err)
		}
		all = append(all, whole)
	}
	return all, nil
}
