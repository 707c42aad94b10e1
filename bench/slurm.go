package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
)

func allocatedNodes() (int, error) {
	nodes, err := strconv.Atoi(os.Getenv("SLURM_JOB_NUM_NODES"))
	if err != nil {
		return 0, errors.New("run this inside a Slurm allocation, with -in naming a folder that its nodes share")
	}
	return nodes, nil
}

// retried covers srun, which now and then loses its connection.
func retried(c contender) contender {
	return contender{c.name, func() (result figures, err error) {
		for range 3 {
			if result, err = c.run(); err == nil {
				break
			}
		}
		return result, err
	}}
}

// steps times spawn's job beside a step of Slurm's for each task.
func (b *bench) steps() error {
	nodes, err := allocatedNodes()
	if err != nil {
		return err
	}
	tasks, width := b.sized(spawnedTasks/10), strconv.Itoa(nodes*runtime.NumCPU())
	return b.compare(fmt.Sprintf("%d runs of %s on %d nodes", tasks, program, nodes), []string{rate},
		contender{"muster", func() (figures, error) { return b.runArray(tasks, timed) }},
		retried(b.fedLines("srun steps", b.sized(spawnedTasks/500), "xargs", "-P", width, "-n1", "srun", "-N1", "-n1", "--overlap", program)))
}

// gang times a gang on nodes that are up, beside a step of Slurm's on the same nodes.
func (b *bench) gang() (err error) {
	nodes, err := allocatedNodes()
	if err != nil {
		return err
	}
	s := b.newSite()
	if err := s.up("--here"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.command("down").Run()) }()
	return b.compare(fmt.Sprintf("%s on each of %d nodes", program, nodes), []string{elapsed},
		contender{"muster", func() (figures, error) {
			took, err := s.muster("run", "--nodes", fmt.Sprint(nodes), program)
			var task struct{ Nodes []string }
			if err = cmp.Or(err, s.ask(&task, "tasks", "last")); err == nil && len(task.Nodes) != nodes {
				err = fmt.Errorf("the gang ran on %v", task.Nodes)
			}
			return figures{elapsed: milliseconds(took)}, err
		}},
		retried(contender{"srun", func() (figures, error) {
			f, err := timed(exec.Command("srun", fmt.Sprint("-N", nodes), "--overlap", program))
			return figures{elapsed: milliseconds(f.took)}, err
		}}))
}
