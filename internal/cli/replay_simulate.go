package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/history/simulate"
	"github.com/muster-hpc/muster/internal/model/option"
)

func (r *replaying) addNodes(list string) error {
	for digits := range strings.SplitSeq(list, ",") {
		n, err := option.Count(1)(digits)
		if err != nil {
			return err
		}
		if r.nodes = append(r.nodes, n); n > simulate.MostNodes {
			return fmt.Errorf("it must be %s or less", text.Number(simulate.MostNodes))
		}
	}
	return nil
}

// simulate prints the sizes that can run the record, even if others cannot.
func (r *replaying) simulate() error {
	var results []simulate.Result
	var said []string
	var faults error
	if r.nodes == nil {
		r.nodes = []int{0}
	}
	for _, nodes := range r.nodes {
		result, notes, err := simulate.Run(replay.NewPlan(r.plan.Record, r.choice), simulate.Machine{Nodes: nodes, MilliCPUs: units.ToMilli(r.cpus)})
		for _, note := range notes {
			if !slices.Contains(said, note) {
				r.say("%s", note)
				said = append(said, note)
			}
		}
		switch {
		case err == nil && result.Tasks == 0:
			return usagef("the record has no task that can be simulated")
		case err == nil:
			results = append(results, result)
		case nodes == 0:
			faults = err
		default:
			faults = errors.Join(faults, fmt.Errorf("on %s: %w", text.Count(nodes, "node"), err))
		}
	}
	if len(results) == 0 {
		return usage(faults)
	}
	if !r.choice.Failed {
		r.say("the recorded makespan is %s, on up to %s", units.FormatTime(r.plan.Record.Makespan()), text.Count(len(r.plan.Record.PeakNodes()), "node"))
	}
	err := printList(r.app, r.asJSON, all(results, nil), "NODES CPUS MAKESPAN UTILISATION CORE-HOURS", func(result simulate.Result) []any {
		makespan := units.FormatTime(time.Duration(result.MakespanSeconds * float64(time.Second)))
		return []any{result.Nodes, units.FormatMilli(units.ToMilli(result.CPUs)), makespan, text.Percent(result.Utilisation), text.Figure(result.CoreHours)}
	})
	return errors.Join(err, usage(faults))
}
