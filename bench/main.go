// Command bench times `muster run` beside a bare C spawn loop. Run it with `make bench`, on an otherwise idle machine.
package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed loop/spawn.c
var loopSource string

const program = "/bin/true"

type bench struct {
	muster, scratch string
	tasks           int
}

func main() {
	var b bench
	flag.StringVar(&b.muster, "muster", "bin/muster", "the binary to measure")
	flag.IntVar(&b.tasks, "tasks", 20_000, "tasks in each run")
	pairs := flag.Int("pairs", 9, "pairs of runs")
	folder := flag.String("in", "", "where the workspaces go (default: the temporary folder); syncs in memory cost nothing")
	flag.Parse()
	var err error
	if b.scratch, err = os.MkdirTemp(*folder, "muster-bench-"); err == nil {
		err = errors.Join(b.compare(max(*pairs, 1)), os.RemoveAll(b.scratch))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) compare(pairs int) error {
	compiler := exec.Command("cc", "-O2", "-x", "c", "-o", filepath.Join(b.scratch, "spawn"), "-")
	compiler.Stdin = strings.NewReader(loopSource)
	if _, _, err := timed(compiler); err != nil {
		return err
	}
	fmt.Printf("%d runs of %s on %d CPUs, in tasks a second\n", b.tasks, program, runtime.NumCPU())
	fmt.Printf("%-8s %8s %8s %8s\n", "pair", "C loop", "muster", "ratio")
	var loop, muster, ratios []float64
	for pair := range pairs {
		var rates [2]float64
		// The order alternates, so that a drift in the machine's speed favours neither.
		for _, which := range []int{pair % 2, 1 - pair%2} {
			took, err := []func() (time.Duration, error){b.runLoop, b.runMuster}[which]()
			if err != nil {
				return err
			}
			rates[which] = float64(b.tasks) / took.Seconds()
		}
		loop, muster, ratios = append(loop, rates[0]), append(muster, rates[1]), append(ratios, rates[1]/rates[0])
		fmt.Printf("%-8d %8.0f %8.0f %8.2f\n", pair+1, rates[0], rates[1], ratios[pair])
	}
	fmt.Printf("%-8s %8.0f %8.0f %8.2f (%.2f to %.2f)\n", "median", median(loop), median(muster), median(ratios), slices.Min(ratios), slices.Max(ratios))
	return nil
}

func (b *bench) runLoop() (time.Duration, error) {
	out, took, err := timed(exec.Command(filepath.Join(b.scratch, "spawn"), strconv.Itoa(b.tasks), strconv.Itoa(runtime.NumCPU()), program))
	if err == nil && strings.TrimSpace(string(out)) != strconv.Itoa(b.tasks) {
		err = fmt.Errorf("the loop ran %s processes, not %d", out, b.tasks)
	}
	return took, err
}

// runMuster times the whole command, with its defaults, and then checks the journal: a fast wrong run must not count.
func (b *bench) runMuster() (time.Duration, error) {
	workspace, err := os.MkdirTemp(b.scratch, "workspace-")
	if err != nil {
		return 0, err
	}
	_, took, err := timed(exec.Command(b.muster, "run", "--workspace", workspace, "--here", "--array", fmt.Sprintf("1-%d", b.tasks), "--", program))
	if err != nil {
		return 0, err
	}
	out, _, err := timed(exec.Command(b.muster, "jobs", "--workspace", workspace, "--json"))
	var job struct{ Succeeded int }
	if err = errors.Join(err, json.Unmarshal(out, &job)); err == nil && job.Succeeded != b.tasks {
		err = fmt.Errorf("muster ran %d tasks, not %d", job.Succeeded, b.tasks)
	}
	return took, err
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
