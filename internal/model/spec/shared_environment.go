package spec

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// An environment may be a hundred times the size of the rest of a job, and a script's jobs all have the same. So in a
// series of jobs only the first has it, and the others have its hash.

var errUnknownEnvironment = errors.New("the job has only the hash of its environment, which no earlier job has")

// Environments are those of a series of jobs. Its zero value is ready.
type Environments struct {
	byHash map[string]*Environment
	// last saves hashing the same variables again and again.
	last *Environment
}

// An Environment is shared by all the jobs that have it.
type Environment struct {
	hash      string
	variables [][]byte
	holders   int
}

// find returns one with no holders if the variables are new.
func (e *Environments) find(variables [][]byte) *Environment {
	if e.last != nil && slices.EqualFunc(e.last.variables, variables, bytes.Equal) {
		return e.last
	}
	hash := hashOf(variables)
	e.last = e.byHash[hash]
	if e.last == nil {
		e.last = &Environment{hash: hash, variables: variables}
	}
	return e.last
}

func hashOf(variables [][]byte) string {
	hash := sha256.New()
	for _, variable := range variables {
		hash.Write(binary.AppendUvarint(nil, uint64(len(variable))))
		hash.Write(variable)
	}
	return string(hash.Sum(nil))
}

// Pack returns the job, or a copy with the hash in place of an environment that is held.
func (e *Environments) Pack(job *pb.JobSpec) *pb.JobSpec {
	if len(job.GetEnvironment()) == 0 {
		return job
	}
	found := e.find(job.Environment)
	if found.holders == 0 {
		return job
	}
	packed := shallowCopy(job)
	packed.Environment, packed.EnvironmentHash = nil, []byte(found.hash)
	return packed
}

// Hold takes a job that may be packed, and keeps its environment until Release. It returns a copy of the job that has
// the shared variables. The environment is nil if there are none.
func (e *Environments) Hold(job *pb.JobSpec) (*pb.JobSpec, *Environment, error) {
	var held *Environment
	switch {
	case len(job.GetEnvironmentHash()) > 0:
		held = e.byHash[string(job.EnvironmentHash)]
	case len(job.GetEnvironment()) > 0:
		held = e.find(job.Environment)
	default:
		return job, nil, nil
	}
	if held == nil {
		return nil, nil, errUnknownEnvironment
	}
	if e.byHash == nil {
		e.byHash = map[string]*Environment{}
	}
	e.byHash[held.hash] = held
	held.holders++
	whole := shallowCopy(job)
	whole.Environment, whole.EnvironmentHash = held.variables, nil
	return whole, held, nil
}

// Release undoes one Hold.
func (e *Environments) Release(held *Environment) {
	held.holders--
	if held.holders == 0 {
		delete(e.byHash, held.hash)
		e.last = nil
	}
}

// Add returns a job as it goes at the end of a series.
func (e *Environments) Add(job *pb.JobSpec) (*pb.JobSpec, error) {
	packed := e.Pack(job)
	_, _, err := e.Hold(packed)
	return packed, err
}

// shallowCopy avoids protobuf's own reflection, which is slow enough to show with many small jobs.
func shallowCopy(job *pb.JobSpec) *pb.JobSpec {
	copied := &pb.JobSpec{}
	from, to := reflect.ValueOf(job).Elem(), reflect.ValueOf(copied).Elem()
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() {
			field.Set(from.Field(i))
		}
	}
	return copied
}
