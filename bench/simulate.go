package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// A workload is job files, which run one after the other. At full scale its tasks sleep for about a second.
type workload struct {
	name string
	jobs []string
}

func (b *bench) workloads() []workload {
	random := rand.New(rand.NewPCG(1, 2))
	meanMilliseconds := b.scaled(1000)
	randomSleep := func() string {
		return fmt.Sprintf("command = ['sleep', '%.0fe-3']\n", (0.5+random.Float64())*float64(meanMilliseconds))
	}

	array := fmt.Sprintf("array = '1-100'\ncommand = 'sleep $((({index} * 7 %% 10 + 5) * %d))e-4'", meanMilliseconds)

	const layers, width = 6, 12
	var graph string
	for i := range layers * width {
		graph += fmt.Sprintf("[[task]]\nname = 't%d'\n%s", i, randomSleep())
		if i >= width {
			lastOfLayerBefore := i/width*width - 1
			first := lastOfLayerBefore - random.IntN(width)
			second := lastOfLayerBefore - random.IntN(width)
			graph += fmt.Sprintf("after = ['t%d', 't%d']\n", first, second)
		}
	}

	shapes := []string{"cpus = 1", "cpus = 2", "cpus = 3", "ranks = 6", "array = '1-4'"}
	var mixed string
	for i := range 30 {
		mixed += fmt.Sprintf("[[task]]\nname = 't%d'\n%s%s\n", i, randomSleep(), shapes[i%len(shapes)])
	}

	return []workload{
		{"array", []string{array}},
		{"graph", []string{graph}},
		{"gangs and sizes", []string{mixed, "array = '1-12'\n" + randomSleep()}},
	}
}

// simulation compares simulated with real makespans, and then times a large simulation.
func (b *bench) simulation() error {
	fmt.Printf("%-16s %12s %10s %10s %8s\n", "makespan of", "4-CPU nodes", "real", "simulated", "error")
	for _, w := range b.workloads() {
		// Both sizes are simulated from the record of the first.
		var firstRecord string
		for _, nodes := range []int{2, 4} {
			record, took, err := b.runWorkload(w, nodes)
			if err != nil {
				return err
			}
			if firstRecord == "" {
				firstRecord = record
			}
			simulated, _, err := b.simulate(firstRecord, nodes)
			if err != nil {
				return err
			}
			percentOff := 100 * (simulated.Makespan/took.Seconds() - 1)
			fmt.Printf("%-16s %12d %9.2fs %9.2fs %+7.1f%%\n", w.name, nodes, took.Seconds(), simulated.Makespan, percentOff)
		}
	}
	return b.largeSimulation()
}

// runWorkload times the commands from outside, on nodes that are up.
func (b *bench) runWorkload(w workload, nodes int) (record string, took time.Duration, err error) {
	_, err = b.withServer(nil, func(d *deployment) (figures, error) {
		_, err := d.muster("pool", "add", "p", "--on", "local", "--cpus", "4",
			fmt.Sprint("--min-pilots=", nodes), fmt.Sprint("--max-pilots=", nodes))
		if err != nil {
			return nil, err
		}
		if err := d.awaitNodes(nodes); err != nil {
			return nil, err
		}
		for _, job := range w.jobs {
			jobTime, err := d.runFile(job)
			if err != nil {
				return nil, err
			}
			took += jobTime
		}
		record = d.dir + ".record"
		return nil, d.command("record", record).Run()
	})
	return record, took, err
}

// A simulationSummary is what `muster replay --simulate --json` prints.
type simulationSummary struct {
	Tasks, Succeeded int
	Makespan         float64 `json:"makespan_s"`
}

func (b *bench) simulate(record string, nodes int) (summary simulationSummary, took time.Duration, err error) {
	replay := exec.Command(b.binary, "replay", record, "--simulate", "--json", fmt.Sprint("--nodes=", nodes))
	result, err := timeCommand(replay)
	if err != nil {
		return summary, 0, err
	}
	if err := json.Unmarshal([]byte(result.out), &summary); err != nil {
		return summary, 0, err
	}
	if summary.Succeeded != summary.Tasks {
		return summary, 0, fmt.Errorf("only %d of %d simulated tasks succeeded", summary.Succeeded, summary.Tasks)
	}
	return summary, result.took, nil
}

func (b *bench) largeSimulation() error {
	if err := writeLargeRecord(b.scratch, b.scaled(1_000_000)); err != nil {
		return err
	}
	for _, nodes := range []int{1, 100, 2000} {
		summary, took, err := b.simulate(b.scratch, nodes)
		if err != nil {
			return err
		}
		fmt.Printf("%d tasks on %d nodes of 32 CPUs: a makespan of %.1fs, simulated in %.1fs\n",
			summary.Tasks, nodes, summary.Makespan, took.Seconds())
	}
	return nil
}

// writeLargeRecord makes up the record of an array, as running it would take days.
func writeLargeRecord(dir string, tasks int) error {
	random := rand.New(rand.NewPCG(3, 4))
	attempts := []byte("job\ttask\tstate\texit_code\treason\tnodes\tcpus\tcpu_seconds\tpeak_kib\tstart\tseconds\n")
	for task := range tasks {
		start := task / 32
		seconds := 0.5 + random.Float64()
		attempts = fmt.Appendf(attempts, "1\t%d\tsucceeded\t0\t\t1\t1\t0.5\t1000\t%d\t%.6f\n", task+1, start, seconds)
	}
	files := map[string]string{
		"record.toml":  "format = 1\n[[job]]\nid = 1\nfile = 'job.toml'\n[[node]]\nid = 1\nname = 'n'\ncpus = 32\n",
		"job.toml":     fmt.Sprintf("array = '1-%d'\ncommand = ['work']\n", tasks),
		"attempts.tsv": string(attempts),
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
