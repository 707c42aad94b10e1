package main

import (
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

// withRetries is for srun, which now and then loses its connection.
func withRetries(c contender) contender {
	return contender{c.name, func() (result figures, err error) {
		for range 3 {
			result, err = c.run()
			if err == nil {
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
	tasks := b.scaled(spawnedTasks / 10)
	width := strconv.Itoa(nodes * runtime.NumCPU())
	srun := b.taskPerLine("srun steps", b.scaled(spawnedTasks/500),
		"xargs", "-P", width, "-n1", "srun", "-N1", "-n1", "--overlap", program)
	title := fmt.Sprintf("%d runs of %s on %d nodes", tasks, program, nodes)
	return b.compare(title, []string{rate}, b.musterRun("muster", tasks, timeCommand), withRetries(srun))
}

// gang times a gang on nodes that are up, beside a step of Slurm's on the same nodes.
func (b *bench) gang() (err error) {
	nodes, err := allocatedNodes()
	if err != nil {
		return err
	}
	d := b.newDeployment()
	if err := d.up("--here"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.command("down").Run()) }()
	muster := contender{"muster", func() (figures, error) { return d.runGang(nodes) }}
	srun := contender{"srun", func() (figures, error) {
		result, err := timeCommand(exec.Command("srun", fmt.Sprint("-N", nodes), "--overlap", program))
		return figures{elapsed: milliseconds(result.took)}, err
	}}
	title := fmt.Sprintf("%s on each of %d nodes", program, nodes)
	return b.compare(title, []string{elapsed}, muster, withRetries(srun))
}

func (d *deployment) runGang(nodes int) (figures, error) {
	took, err := d.muster("run", "--nodes", fmt.Sprint(nodes), program)
	if err != nil {
		return nil, err
	}
	var task struct{ Nodes []string }
	if err := d.readJSON(&task, "tasks", "last"); err != nil {
		return nil, err
	}
	if len(task.Nodes) != nodes {
		return nil, fmt.Errorf("the gang ran on %v", task.Nodes)
	}
	return figures{elapsed: milliseconds(took)}, nil
}
