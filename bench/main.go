// Command bench measures muster, beside its peers where it has any. Run it with `make bench`, on an otherwise idle machine.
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

const program = "/bin/true"

type bench struct {
	muster, scratch string
	scale           float64
	rounds          int
}

type measure struct {
	name string
	run  func(*bench) error
	// needs is what keeps it from running unless it is named.
	needs string
}

var measures = []measure{
	{"spawn", (*bench).spawn, ""}, {"sync", (*bench).slowSync, ""}, {"utilisation", (*bench).utilisation, ""}, {"cold", (*bench).cold, ""},
	{"functions", (*bench).functions, ""}, {"dispatch", (*bench).dispatch, ""}, {"array", (*bench).array, ""}, {"graph", (*bench).graph, ""},
	{"needs", (*bench).needs, ""}, {"restart", (*bench).restart, ""}, {"output", (*bench).output, ""}, {"simulate", (*bench).simulation, ""},
	{"monitor", (*bench).monitorCost, ""}, {"pages", (*bench).pageTimes, "test/browser/isolated.sh"},
	{"steps", (*bench).steps, "a Slurm allocation"}, {"gang", (*bench).gang, "a Slurm allocation"},
}

func main() {
	var b bench
	var usual, others []string
	for _, m := range measures {
		if m.needs == "" {
			usual = append(usual, m.name)
		} else {
			others = append(others, fmt.Sprintf("%s (in %s)", m.name, m.needs))
		}
	}
	flag.StringVar(&b.muster, "muster", "bin/muster", "the binary to measure")
	flag.Float64Var(&b.scale, "scale", 1, "multiplies the numbers of tasks, agents and bytes")
	flag.IntVar(&b.rounds, "rounds", 9, "how often each runs")
	names := flag.String("measure", strings.Join(usual, ","), "some of the default, or "+strings.Join(others, ", "))
	folder := flag.String("in", "", "where the workspaces go (default: the temporary folder); syncs in memory cost nothing")
	flag.Parse()
	var chosen []measure
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.IndexFunc(measures, func(m measure) bool { return m.name == name })
		if i < 0 || b.rounds < 1 || b.scale <= 0 {
			flag.Usage()
			os.Exit(2)
		}
		chosen = append(chosen, measures[i])
	}
	for _, m := range chosen {
		if err := b.take(m, *folder); err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", m.name, err)
			os.Exit(1)
		}
	}
}

func (b *bench) take(m measure, folder string) (err error) {
	fmt.Printf("\n== %s\n", m.name)
	if b.muster, err = filepath.Abs(b.muster); err == nil {
		b.scratch, err = os.MkdirTemp(folder, "muster-bench-")
	}
	if err != nil {
		return err
	}
	return errors.Join(m.run(b), os.RemoveAll(b.scratch))
}

func (b *bench) sized(full int) int { return max(2, int(float64(full)*b.scale)) }
