package tfrun

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/muster-hpc/muster/client"
)

// Job is a role of tfmesos's cluster(). One with no command is a bare server.
type Job struct {
	Name, Cmd       string
	Num             int
	CPUs, GPUs, Mem float64
}

// Cluster is what tfmesos's cluster() takes.
type Cluster struct {
	Jobs []Job
	// Server is a bare server's command. It says Ready itself.
	Server       []string
	Env, Volumes []string
	Pull         bool
	Pool         string
	// Each member says these on standard error: Ready and its address, and Done after a success.
	Ready, Done string
}

// Task returns the cluster's gang.
func (c Cluster) Task() (task client.TaskSpec, _ error) {
	task = client.TaskSpec{Command: []string{"cluster"}, Env: append(variables(), c.Env...), Pool: c.Pool, Gang: &client.Gang{OwnGPUs: true}}
	if task.Image = os.Getenv("DOCKER_IMAGE"); task.Image != "" {
		task.Pull, task.Volumes = c.Pull, append([]string{"/etc/passwd:ro", "/etc/group:ro"}, c.Volumes...)
	}
	// Both have a placeholder.
	for _, name := range []string{serverRole, workerRole} {
		if !slices.ContainsFunc(c.Jobs, func(job Job) bool { return job.Name == name }) {
			c.Jobs = append(c.Jobs, Job{Name: name})
		}
	}
	ends := func(job Job) bool { return job.Num > 0 && job.Cmd != "" && job.Name != serverRole }
	for _, job := range c.Jobs {
		role := client.Role{
			Name: job.Name, Ranks: job.Num, Command: c.Server, SoftMemory: true, Service: !ends(job) && slices.ContainsFunc(c.Jobs, ends),
			Needs: &client.Resources{CPUs: cmp.Or(job.CPUs, 0.001), GPUs: job.GPUs, MemoryMiB: int64(job.Mem)},
		}
		if job.Cmd != "" {
			text, err := script(job.Cmd, hooks{})
			if err != nil {
				return task, fmt.Errorf("job %s: %w", job.Name, err)
			}
			const wrapper = `echo "$1 $MUSTER_ADDRESS $MUSTER_PORT" >&2; /bin/sh -c "$3" && echo "$2" >&2`
			role.Command = []string{"/bin/sh", "-c", wrapper, "sh", c.Ready, c.Done, text}
		}
		task.Gang.Roles = append(task.Gang.Roles, role)
	}
	return task, nil
}
