package tfrun

import (
	"os"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// A role is one of tfmesos's jobs.
type role struct {
	option.Role
	command []string
	needs   *pb.Resources
}

// needsOf gives some CPU even to a role that asks for none.
func needsOf(cpus, gpus, memoryMiB float64) *pb.Resources {
	needs := &pb.Resources{MilliCpus: units.ToMilli(cpus), MilliGpus: units.ToMilli(gpus), MemoryMib: int64(memoryMiB)}
	if needs.MilliCpus == 0 {
		needs.MilliCpus = 1
	}
	return needs
}

// newDraft has what all roles share. The command is only shown.
func newDraft(command []string, pool string, volumes []string, pull bool) (*option.Draft, error) {
	d := option.NewDraft()
	d.Task.Command = text.Bytes(command)
	d.Task.Env = text.Bytes(variables())
	d.Task.Pool = pool
	d.Gang.OwnGpus = true
	image := os.Getenv("DOCKER_IMAGE")
	if image == "" {
		return d, nil
	}
	d.Container = &pb.Container{Image: []byte(image), Pull: pull}
	for _, volume := range append([]string{"/etc/passwd:ro", "/etc/group:ro"}, volumes...) {
		if err := d.Set("volume", volume); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// finishJob adds the roles to the draft.
func finishJob(d *option.Draft, name string, roles []role) (*pb.JobSpec, error) {
	d.Job.Name = name
	for _, r := range roles {
		r.Edit = func(member *option.Draft) error {
			member.Task.Command = text.Bytes(r.command)
			member.Task.Needs = r.needs
			return nil
		}
		d.Roles = append(d.Roles, r.Role)
	}
	job, err := d.FinishJob()
	if err != nil {
		return nil, err
	}
	return job, origin.Complete(job)
}
