package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/history/simulate"
	"github.com/muster-hpc/muster/internal/model/option"
)

// asRecorded, as a number of nodes, stands for those that the record had.
const asRecorded = 0

// addNodeCounts is --nodes.
func (r *replayer) addNodeCounts(list string) error {
	for digits := range strings.SplitSeq(list, ",") {
		nodes, err := option.Count(1)(digits)
		if err != nil {
			return err
		}
		if nodes > simulate.MostNodes {
			return fmt.Errorf("it must be %s or less", text.Number(simulate.MostNodes))
		}
		r.nodes = append(r.nodes, nodes)
	}
	return nil
}

// simulate prints the sizes that can run the record, even if others cannot.
func (r *replayer) simulate() error {
	if r.nodes == nil {
		r.nodes = []int{asRecorded}
	}
	var results []simulate.Result
	var faults []error
	said := map[string]bool{}
	for _, nodes := range r.nodes {
		machine := simulate.Machine{Nodes: nodes, MilliCPUs: units.ToMilli(r.cpus)}
		result, notes, err := simulate.Run(replay.NewPlan(r.plan.Record, r.choice), machine)
		for _, note := range notes {
			if !said[note] {
				r.say("%s", note)
				said[note] = true
			}
		}
		switch {
		case err != nil && nodes == asRecorded:
			faults = append(faults, err)
		case err != nil:
			faults = append(faults, fmt.Errorf("on %s: %w", text.Count(nodes, "node"), err))
		case result.Tasks == 0:
			return usagef("the record has no task that can be simulated")
		default:
			results = append(results, result)
		}
	}
	fault := usage(errors.Join(faults...))
	if len(results) == 0 {
		return fault
	}
	if !r.choice.Failed {
		r.say("the recorded makespan is %s, on up to %s",
			units.FormatTime(r.plan.Record.Makespan()), text.Count(len(r.plan.Record.PeakNodes()), "node"))
	}
	err := printList(r.app, r.asJSON, itemsOf(results), "NODES CPUS MAKESPAN UTILISATION CORE-HOURS", simulationRow)
	return errors.Join(err, fault)
}

func simulationRow(result simulate.Result) []any {
	cpus := units.FormatMilli(units.ToMilli(result.CPUs))
	makespan := units.FormatTime(time.Duration(result.MakespanSeconds * float64(time.Second)))
	return []any{result.Nodes, cpus, makespan, text.Percent(result.Utilisation), text.Figure(result.CoreHours)}
}
