// Package simulate runs a plan on the real core, with a virtual clock, virtual nodes and the recorded durations.
package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	// poolAttribute stands in for the pools, which virtual nodes have none of.
	poolAttribute = "recorded_pool"
	// MostNodes bounds a simulation.
	MostNodes = 100_000
)

// Machine is what to simulate on. What is 0 is as it was at the record's peak.
type Machine struct {
	Nodes     int
	MilliCPUs int64
}

// Result is one simulation.
type Result struct {
	replay.Counts
	Nodes int `json:"nodes"`
	// CPUs is their sum.
	CPUs float64 `json:"cpus"`
	// Utilisation is the share of CoreHours that tasks have booked.
	Utilisation float64 `json:"utilisation"`
	CoreHours   float64 `json:"core_hours"`
}

// Run changes the plan to suit the machine, and returns notes on how.
func Run(plan *replay.Plan, machine Machine) (result Result, notes []string, err error) {
	w := newWorld()
	site, err := w.addNodes(plan.Record, machine)
	if err != nil {
		return Result{}, nil, err
	}
	requirePools(plan)
	notes, err = plan.Fit(site)
	if err != nil {
		return Result{}, notes, err
	}
	guessed, err := w.run(plan.Batches)
	if err != nil {
		return Result{}, notes, err
	}
	if guessed > 0 {
		const note = " had not finished in the record; each is given the mean time of those like it"
		notes = append(notes, text.Count(guessed, "task")+note)
	}
	return w.result(plan), notes, nil
}

// run submits each batch once those that it follows have ended. When all have, it returns how many of the attempts'
// times were guessed.
func (w *world) run(batches []*replay.Batch) (guessed int, err error) {
	ids := map[*replay.Batch]string{}
	awaitAll := func(some []*replay.Batch) error {
		for _, b := range some {
			if err := w.await(ids[b]); err != nil {
				return fmt.Errorf("%s %w", b.Title(), err)
			}
		}
		return nil
	}
	jobs := make([]*job, len(batches))
	for i, b := range batches {
		if err := awaitAll(b.Follows); err != nil {
			return 0, err
		}
		b.NameEarlier(func(earlier *replay.Batch) string { return ids[earlier] })
		jobs[i] = newJob(b)
		if ids[b], err = w.submit(b.Spec, jobs[i]); err != nil {
			return 0, fmt.Errorf("%s: %w", b.Title(), err)
		}
	}
	err = awaitAll(batches)
	for _, j := range jobs {
		guessed += j.guessed
	}
	return guessed, err
}

func (w *world) result(plan *replay.Plan) Result {
	status := w.core.Status()
	cpus := units.FromMilli(status.MilliCpus)
	result := Result{
		Nodes:     len(w.nodes),
		CPUs:      cpus,
		CoreHours: cpus * w.lastEnd.Hours(),
		Counts: replay.Counts{
			Tasks:           int64(plan.Tasks()),
			Succeeded:       status.Tasks.Succeeded,
			Failed:          status.Tasks.Failed,
			Cancelled:       status.Tasks.Cancelled,
			Batches:         len(plan.Batches),
			MakespanSeconds: w.lastEnd.Seconds(),
		},
	}
	if w.lastEnd > 0 {
		result.Utilisation = w.work / float64(status.MilliCpus) / w.lastEnd.Seconds()
	}
	return result
}

// addNodes copies the nodes of the record's peak, over and over if the machine has more.
func (w *world) addNodes(r *record.Record, machine Machine) (replay.Site, error) {
	site := replay.Site{Virtual: true, Refuses: w.refuses}
	models := r.PeakNodes()
	if len(models) == 0 {
		if machine.MilliCPUs == 0 {
			return site, errors.New("the record has no nodes: say how large they are with --cpus")
		}
		models = []record.Node{{Name: "node", Offer: resource.Amount{MemoryMiB: units.Largest}}}
	}
	for i := range cmp.Or(machine.Nodes, len(models)) {
		model := models[i%len(models)]
		name := model.Name
		if i >= len(models) {
			name = fmt.Sprintf("%s+%d", name, i)
		}
		offer := machine.resize(model.Offer)
		attributes := map[string]string{poolAttribute: r.PoolOf(model)}
		maps.Copy(attributes, model.Attributes)
		w.addNode(name, offer, attributes)
		site.MilliCPUs = append(site.MilliCPUs, offer.MilliCPUs)
	}
	w.settle()
	return site, nil
}

// resize gives a recorded node the machine's CPUs. Its memory grows with them, and does not shrink.
func (m Machine) resize(offer resource.Amount) resource.Amount {
	if m.MilliCPUs <= 0 {
		return offer
	}
	growth := max(1, float64(m.MilliCPUs)/float64(max(1, offer.MilliCPUs)))
	offer.MemoryMiB = int64(min(units.Largest, float64(offer.MemoryMiB)*growth))
	offer.MilliCPUs = m.MilliCPUs
	return offer
}

// requirePools turns each --pool into a requirement on poolAttribute.
func requirePools(plan *replay.Plan) {
	for _, b := range plan.Batches {
		for _, group := range b.Spec.Groups {
			if t := group.Template; t.Pool != "" {
				t.Require = fmt.Sprintf("string(%s) == %q && (%s)", poolAttribute, t.Pool, cmp.Or(t.Require, "true"))
			}
		}
	}
	plan.ChoosePools(func(string) string { return "" })
}
