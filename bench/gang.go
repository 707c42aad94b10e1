package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// gang times a gang on nodes that are up, beside a step of Slurm's on the same nodes.
func (b *bench) gang() (err error) {
	nodes, err := strconv.Atoi(os.Getenv("SLURM_JOB_NUM_NODES"))
	if err != nil {
		return errors.New("run this inside a Slurm allocation, with -in naming a folder that its nodes share")
	}
	workspace := filepath.Join(b.scratch, "workspace")
	if _, _, err := timed(exec.Command(b.muster, "up", "--here", "--workspace", workspace)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, exec.Command(b.muster, "down", "--workspace", workspace).Run()) }()
	step := func() (took time.Duration, err error) {
		// Now and then srun loses its connection.
		for range 3 {
			if _, took, err = timed(exec.Command("srun", fmt.Sprint("-N", nodes), "--overlap", program)); err == nil {
				break
			}
		}
		return took, err
	}
	gang := func() (time.Duration, error) {
		_, took, err := timed(exec.Command(b.muster, "run", "--workspace", workspace, "--nodes", fmt.Sprint(nodes), program))
		var task struct{ Nodes []string }
		if err = errors.Join(err, b.ask(&task, "tasks", "last", "--workspace", workspace)); err == nil && len(task.Nodes) != nodes {
			err = fmt.Errorf("the gang ran on %v", task.Nodes)
		}
		return took, err
	}
	fmt.Printf("%s on each of %d nodes, in milliseconds\n", program, nodes)
	return b.compare("srun", step, gang, func(took time.Duration) float64 { return took.Seconds() * 1000 })
}
