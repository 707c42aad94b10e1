package main

import (
	"cmp"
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
	random, milliseconds := rand.New(rand.NewPCG(1, 2)), b.sized(1000)
	sleep := func() string {
		return fmt.Sprintf("command = ['sleep', '%.0fe-3']\n", (0.5+random.Float64())*float64(milliseconds))
	}
	graph, mixed := "", ""
	for i := range 72 {
		if graph += fmt.Sprintf("[[task]]\nname = 't%d'\n%s", i, sleep()); i >= 12 {
			graph += fmt.Sprintf("after = ['t%d', 't%d']\n", i/12*12-1-random.IntN(12), i/12*12-1-random.IntN(12))
		}
	}
	for i := range 30 {
		mixed += fmt.Sprintf("[[task]]\nname = 't%d'\n%s%s\n", i, sleep(), []string{"cpus = 1", "cpus = 2", "cpus = 3", "ranks = 6", "array = '1-4'"}[i%5])
	}
	return []workload{
		{"array", []string{fmt.Sprintf("array = '1-100'\ncommand = 'sleep $((({index} * 7 %% 10 + 5) * %d))e-4'", milliseconds)}},
		{"graph", []string{graph}},
		{"gangs and sizes", []string{mixed, "array = '1-12'\n" + sleep()}},
	}
}

// simulation compares simulated with real makespans, and then times a large simulation.
func (b *bench) simulation() error {
	fmt.Printf("%-16s %12s %10s %10s %8s\n", "makespan of", "4-CPU nodes", "real", "simulated", "error")
	for _, w := range b.workloads() {
		record := ""
		// Both are simulated from the first one's record.
		for _, nodes := range []int{2, 4} {
			own, took, err := b.runWorkload(w, nodes)
			if record = cmp.Or(record, own); err != nil {
				return err
			}
			simulated, _, err := b.simulate(record, nodes)
			if err != nil {
				return err
			}
			fmt.Printf("%-16s %12d %9.2fs %9.2fs %+7.1f%%\n", w.name, nodes, took.Seconds(), simulated.Makespan, 100*(simulated.Makespan/took.Seconds()-1))
		}
	}
	return b.largeSimulation()
}

// runWorkload times the commands from outside, on nodes that are up.
func (b *bench) runWorkload(w workload, nodes int) (record string, took time.Duration, err error) {
	_, err = b.withServer(nil, func(s *site) (figures, error) {
		_, err := s.muster("pool", "add", "p", "--on", "local", "--cpus", "4", fmt.Sprint("--min-pilots=", nodes), fmt.Sprint("--max-pilots=", nodes))
		if err == nil {
			err = s.awaitNodes(nodes)
		}
		for i := 0; err == nil && i < len(w.jobs); i++ {
			var one time.Duration
			one, err = s.runFile(w.jobs[i])
			took += one
		}
		record = s.dir + ".record"
		return nil, cmp.Or(err, s.command("record", record).Run())
	})
	return record, took, err
}

type simulated struct {
	Tasks, Succeeded int
	Makespan         float64 `json:"makespan_s"`
}

func (b *bench) simulate(record string, nodes int) (result simulated, took time.Duration, err error) {
	f, err := timed(exec.Command(b.muster, "replay", record, "--simulate", "--json", fmt.Sprint("--nodes=", nodes)))
	if err = cmp.Or(err, json.Unmarshal([]byte(f.out), &result)); err == nil && result.Succeeded != result.Tasks {
		err = fmt.Errorf("only %d of %d simulated tasks succeeded", result.Succeeded, result.Tasks)
	}
	return result, f.took, err
}

// largeSimulation writes its record, as running it would take days.
func (b *bench) largeSimulation() error {
	random, tasks := rand.New(rand.NewPCG(3, 4)), b.sized(1_000_000)
	attempts := []byte("job\ttask\tstate\texit_code\treason\tnodes\tcpus\tcpu_seconds\tpeak_kib\tstart\tseconds\n")
	for task := range tasks {
		attempts = fmt.Appendf(attempts, "1\t%d\tsucceeded\t0\t\t1\t1\t0.5\t1000\t%d\t%.6f\n", task+1, task/32, 0.5+random.Float64())
	}
	var err error
	for name, content := range map[string]string{
		"record.toml":  "format = 1\n[[job]]\nid = 1\nfile = 'job.toml'\n[[node]]\nid = 1\nname = 'n'\ncpus = 32\n",
		"job.toml":     fmt.Sprintf("array = '1-%d'\ncommand = ['work']\n", tasks),
		"attempts.tsv": string(attempts),
	} {
		err = cmp.Or(err, os.WriteFile(filepath.Join(b.scratch, name), []byte(content), 0o600))
	}
	for _, nodes := range []int{1, 100, 2000} {
		result, took, errRun := b.simulate(b.scratch, nodes)
		if err = cmp.Or(err, errRun); err != nil {
			return err
		}
		fmt.Printf("%d tasks on %d nodes of 32 CPUs: a makespan of %.1fs, simulated in %.1fs\n", result.Tasks, nodes, result.Makespan, took.Seconds())
	}
	return nil
}
