package tfrun

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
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
	// Server is a bare server's command. It prints Ready itself.
	Server       []string
	Env, Volumes []string
	Pull         bool
	Pool         string
	// Each member prints these on standard error: Ready with its address when it starts, and Done after a success.
	Ready, Done string
}

// Job returns the cluster's gang.
func (c Cluster) Job(name string) (*pb.JobSpec, error) {
	d, err := newDraft([]string{"cluster"}, c.Pool, c.Volumes, c.Pull)
	if err != nil {
		return nil, err
	}
	d.Task.Env = append(d.Task.Env, text.Bytes(c.Env)...)
	d.Gang.Visited = true
	// These two roles must exist, even if empty, since {ps_hosts} and {worker_hosts} name them.
	for _, name := range []string{serverRole, workerRole} {
		if !slices.ContainsFunc(c.Jobs, func(job Job) bool { return job.Name == name }) {
			c.Jobs = append(c.Jobs, Job{Name: name})
		}
	}
	var roles []role
	for _, job := range c.Jobs {
		r, err := c.roleOf(job)
		if err != nil {
			return nil, fmt.Errorf("job %s: %w", job.Name, err)
		}
		roles = append(roles, r)
	}
	return finishJob(d, name, roles)
}

func (j Job) endsByItself() bool { return j.Num > 0 && j.Cmd != "" && j.Name != serverRole }

func (c Cluster) roleOf(job Job) (role, error) {
	// A role that never ends is stopped when the others have ended, if there are such others.
	isService := !job.endsByItself() && slices.ContainsFunc(c.Jobs, Job.endsByItself)
	r := role{
		Role:    option.Role{Name: job.Name, Size: job.Num, SoftMemory: true, Service: isService},
		command: c.Server,
		needs:   needsOf(job.CPUs, job.GPUs, job.Mem),
	}
	if job.Cmd == "" {
		return r, nil
	}
	source, err := script(job.Cmd, hooks{})
	if err != nil {
		return role{}, err
	}
	const wrapper = `echo "$1 $MUSTER_ADDRESS $MUSTER_PORT" >&2; /bin/sh -c "$3" && echo "$2" >&2`
	r.command = []string{"/bin/sh", "-c", wrapper, "sh", c.Ready, c.Done, source}
	return r, nil
}
