package option

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// request is the field of an amount that may also come from a column, or have tiers. Then the draft keeps its text.
func request(k kind[int64], place func(*Draft) *int64, written func(*pb.Sizing) *string) field {
	fixed := one(k, place)
	return field{
		set: func(d *Draft, s string) error {
			s = text.Valid(strings.TrimSpace(s))
			*written(d.Sizing) = ""
			if spec.HasPlaceholder(s) || s == spec.AutoMemory || strings.Contains(s, ",") {
				*written(d.Sizing) = s
			}
			if spec.HasPlaceholder(s) {
				return nil
			}
			return fixed.set(d, s)
		},
		get: func(d *Draft) []any {
			if s := *written(d.Sizing); s != "" {
				return []any{s}
			}
			return fixed.get(d)
		},
	}
}

func firstTier(parse func(string) ([]int64, error), format func(int64) any) kind[int64] {
	return kind[int64]{format: format, parse: func(s string) (int64, error) {
		tiers, err := parse(s)
		if err != nil {
			return 0, err
		}
		return tiers[0], nil
	}}
}

var (
	cpusField = request(amount(ParseCPUs),
		func(d *Draft) *int64 { return &d.Task.Needs.MilliCpus },
		func(s *pb.Sizing) *string { return &s.Cpus })
	gpusField = request(anyAmount,
		func(d *Draft) *int64 { return &d.Task.Needs.MilliGpus },
		func(s *pb.Sizing) *string { return &s.Gpus })
	memoryField = request(firstTier(spec.MemoryTiers, func(mib int64) any { return FormatSize(mib) }),
		func(d *Draft) *int64 { return &d.Task.Needs.MemoryMib },
		func(s *pb.Sizing) *string { return &s.Memory })
	timeField = request(firstTier(spec.TimeTiers, func(limit int64) any { return FormatTime(time.Duration(limit)) }),
		func(d *Draft) *int64 { return &d.Task.TimeLimit },
		func(s *pb.Sizing) *string { return &s.Time })
)

// Amendable names the options that a retry can change.
var Amendable = []string{"cpus", "gpus", "mem", "time", "resource", "env"}

// Amendment returns what some of those change, or nil for no settings.
func Amendment(settings []Setting) (amendment *pb.Amendment, _ error) {
	d := NewDraft()
	sizing := &pb.Sizing{Named: map[string]string{}}
	texts := map[string]*string{"cpus": &sizing.Cpus, "gpus": &sizing.Gpus, "mem": &sizing.Memory, "time": &sizing.Time}
	for _, s := range settings {
		if !slices.Contains(Amendable, s.Option.Name) {
			return nil, fmt.Errorf("a retry can change %s, and not %s", strings.Join(Amendable, ", "), s.Option.Name)
		}
		if err := s.Apply(d); err != nil {
			return nil, err
		}
		value := text.Valid(strings.TrimSpace(s.Value))
		if place := texts[s.Option.Name]; place != nil {
			*place = value
		}
		if name, count, _ := strings.Cut(value, "="); s.Option.Name == "resource" {
			sizing.Named[name] = count
		}
		amendment = &pb.Amendment{Sizing: sizing, Env: d.Task.Env}
	}
	return amendment, nil
}
