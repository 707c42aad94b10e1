// Command bench measures muster, beside its peers where it has any. Run it with `make bench`, on an otherwise idle
// machine. docs/performance.md describes each measure.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// program is what tasks run where only muster's own cost is measured.
const program = "/bin/true"

type bench struct {
	// binary is the muster that is measured.
	binary string
	// scratch is a folder that lasts for one measure.
	scratch string
	scale   float64
	rounds  int
}

type measure struct {
	name string
	run  func(*bench) error
	// inside is where it must be run, if not just anywhere. Such a measure runs only when it is named.
	inside string
}

var measures = []measure{
	{name: "spawn", run: (*bench).spawn},
	{name: "sync", run: (*bench).slowSync},
	{name: "utilisation", run: (*bench).utilisation},
	{name: "cold", run: (*bench).cold},
	{name: "functions", run: (*bench).functions},
	{name: "ray", run: (*bench).besideRay},
	{name: "dispatch", run: (*bench).dispatch},
	{name: "agents", run: (*bench).mostAgents},
	{name: "array", run: (*bench).array},
	{name: "graph", run: (*bench).graph},
	{name: "items", run: (*bench).itemSteps},
	{name: "resume", run: (*bench).resume},
	{name: "needs", run: (*bench).needs},
	{name: "jobs", run: (*bench).singleJobs},
	{name: "unlike-jobs", run: (*bench).unlikeJobs},
	{name: "tables", run: (*bench).tables},
	{name: "schedule", run: (*bench).schedule},
	{name: "schedule-real", run: (*bench).scheduleForReal},
	{name: "restart", run: (*bench).restart},
	{name: "output", run: (*bench).output},
	{name: "simulate", run: (*bench).simulation},
	{name: "monitor", run: (*bench).monitorCost},
	{name: "pages", run: (*bench).pageTimes, inside: "test/browser/isolated.sh"},
	{name: "steps", run: (*bench).steps, inside: "a Slurm allocation"},
	{name: "gang", run: (*bench).gang, inside: "a Slurm allocation"},
	{name: "workflows", run: (*bench).workflows, inside: "bench/workflows.sh"},
}

func main() {
	var usual, others []string
	for _, m := range measures {
		if m.inside == "" {
			usual = append(usual, m.name)
		} else {
			others = append(others, fmt.Sprintf("%s (in %s)", m.name, m.inside))
		}
	}
	var b bench
	flag.StringVar(&b.binary, "muster", "bin/muster", "the binary to measure")
	flag.Float64Var(&b.scale, "scale", 1, "multiplies the numbers of tasks, agents and bytes")
	flag.IntVar(&b.rounds, "rounds", 9, "how often each runs")
	names := flag.String("measure", strings.Join(usual, ","), "some of the default, or "+strings.Join(others, ", "))
	folder := flag.String("in", "",
		"where the workspaces go (default: the temporary folder); syncs in memory cost nothing")
	flag.Parse()
	if b.rounds < 1 || b.scale <= 0 {
		exitWithUsage()
	}

	var chosen []measure
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.IndexFunc(measures, func(m measure) bool { return m.name == name })
		if i < 0 {
			exitWithUsage()
		}
		chosen = append(chosen, measures[i])
	}
	for _, m := range chosen {
		if err := b.runMeasure(m, *folder); err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", m.name, err)
			os.Exit(1)
		}
	}
}

func exitWithUsage() {
	flag.Usage()
	os.Exit(2)
}

func (b *bench) runMeasure(m measure, folder string) (err error) {
	fmt.Printf("\n== %s\n", m.name)
	b.binary, err = filepath.Abs(b.binary)
	if err != nil {
		return err
	}
	b.scratch, err = os.MkdirTemp(folder, "muster-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	return m.run(b)
}

// scaled applies -scale to a number.
func (b *bench) scaled(full int) int { return max(2, int(float64(full)*b.scale)) }
