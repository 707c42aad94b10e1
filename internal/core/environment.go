package core

import (
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A fact has only the hash of an environment that a job holds. A job holds each that it has had until it is forgotten,
// so whatever is in a fact that a compaction keeps is there for all later facts.

// specIn returns the job that a fact describes, and where its spec is. That is nil for other facts.
func specIn(fact *pb.Fact) (job uint32, _ **pb.JobSpec) {
	switch kind := fact.Kind.(type) {
	case *pb.Fact_JobSubmitted:
		return kind.JobSubmitted.Job, &kind.JobSubmitted.Spec
	case *pb.Fact_JobRevised:
		return kind.JobRevised.Job, &kind.JobRevised.Spec
	}
	return 0, nil
}

func (c *Core) packEnvironment(fact *pb.Fact) {
	if _, described := specIn(fact); described != nil {
		*described = c.environments.Pack(*described)
	}
}

// unpackSpec returns a stored spec in today's form, with its variables, which the job holds from here on.
func (c *Core) unpackSpec(j *job, stored *pb.JobSpec) (*pb.JobSpec, error) {
	spec.PackCells(stored)
	whole, held, err := c.environments.Hold(stored)
	if held != nil {
		j.environments = append(j.environments, held)
	}
	return whole, err
}

func (c *Core) releaseEnvironments(j *job) {
	for _, held := range j.environments {
		c.environments.Release(held)
	}
	j.environments = nil
}

// passOnEnvironment gives an environment to the first job that has it and stays.
func (k *Compaction) passOnEnvironment(fact *pb.Fact) {
	job, described := specIn(fact)
	if described == nil {
		return
	}
	// The core has applied these facts, so it is known.
	whole, _, err := k.read.Hold(*described)
	if err != nil || k.forgotten[job] {
		return
	}
	packed, _ := k.written.Add(whole)
	// The jobs that have it so far may be forgotten before this fact, if it had the variables itself.
	if len((*described).GetEnvironmentHash()) > 0 {
		*described = packed
	}
}
