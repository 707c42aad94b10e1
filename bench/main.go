// Command bench times muster beside something else that does the same work. Run it with `make bench`, on an otherwise
// idle machine.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

const program = "/bin/true"

type bench struct {
	muster, scratch     string
	tasks, pairs, nodes int
}

func main() {
	var b bench
	flag.StringVar(&b.muster, "muster", "bin/muster", "the binary to measure")
	flag.IntVar(&b.tasks, "tasks", 20_000, "tasks in each run")
	flag.IntVar(&b.nodes, "nodes", 2000, "hollow agents, for monitor and pages")
	flag.IntVar(&b.pairs, "pairs", 9, "pairs of runs")
	name := flag.String("measure", "spawn", "spawn, functions, simulate, monitor, pages (through test/browser/isolated.sh), or inside a Slurm allocation, gang")
	folder := flag.String("in", "", "where the workspaces go (default: the temporary folder); syncs in memory cost nothing")
	flag.Parse()
	measure := map[string]func() error{
		"spawn": b.spawn, "gang": b.gang, "monitor": b.monitorCost, "pages": b.pageTimes, "simulate": b.simulation, "functions": b.functions,
	}[*name]
	var err error
	if measure == nil || b.pairs < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if b.scratch, err = os.MkdirTemp(*folder, "muster-bench-"); err == nil {
		err = errors.Join(measure(), os.RemoveAll(b.scratch))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A runner checks its own results: a fast wrong run must not count.
type runner func() (time.Duration, error)

// compare prints each pair's figures, and muster's over the peer's.
func (b *bench) compare(peerName string, peer, muster runner, figure func(time.Duration) float64) error {
	fmt.Printf("%-8s %8s %8s %8s\n", "pair", peerName, "muster", "ratio")
	var theirs, ours, ratios []float64
	for pair := range b.pairs {
		var figures [2]float64
		// The order alternates, so that a drift in the machine's speed favours neither.
		for _, which := range []int{pair % 2, 1 - pair%2} {
			took, err := []runner{peer, muster}[which]()
			if err != nil {
				return err
			}
			figures[which] = figure(took)
		}
		theirs, ours, ratios = append(theirs, figures[0]), append(ours, figures[1]), append(ratios, figures[1]/figures[0])
		fmt.Printf("%-8d %8.0f %8.0f %8.2f\n", pair+1, figures[0], figures[1], ratios[pair])
	}
	fmt.Printf("%-8s %8.0f %8.0f %8.2f (%.2f to %.2f)\n", "median", median(theirs), median(ours), median(ratios), slices.Min(ratios), slices.Max(ratios))
	return nil
}

// ask reads the one object that a muster command prints.
func (b *bench) ask(into any, arguments ...string) error {
	out, _, err := timed(exec.Command(b.muster, append(arguments, "--json")...))
	return errors.Join(err, json.Unmarshal(out, into))
}

func timed(command *exec.Cmd) ([]byte, time.Duration, error) {
	began := time.Now()
	out, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", command.Args[0], err, failure.Stderr)
	}
	return out, time.Since(began), err
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
