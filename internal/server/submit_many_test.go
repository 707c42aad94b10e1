package server

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func TestManyJobsAreStoredOnceThoughTheirRequestIsRepeated(t *testing.T) {
	f := newFixture(t)
	request := &pb.SubmitManyRequest{}
	var environments spec.Environments
	for i := range 3 {
		job := f.submitRequest(newTask())
		job.Request = fmt.Sprint("request-", i)
		job.Spec.Environment = [][]byte{[]byte("A=b")}
		packed, err := environments.Add(job.Spec)
		f.check(err)
		job.Spec = packed
		request.Jobs = append(request.Jobs, job)
	}
	for range 2 {
		response, err := f.client.SubmitMany(t.Context(), request)
		f.check(err)
		if len(response.Jobs) != 3 || response.Jobs[2].Job.Id != 3 {
			t.Fatalf("the answer is %v", response)
		}
		f.stop()
		f.start()
	}

	// Without the job that has the variables, their hash means nothing.
	request.Jobs = request.Jobs[1:]
	response, err := f.client.SubmitMany(t.Context(), request)
	f.check(err)
	if _, err := f.client.Submit(t.Context(), request.Jobs[0]); err == nil || response.Refusal == "" {
		t.Fatalf("a job with only a hash was taken: %v", response)
	}
	if jobs := f.stored().Jobs(); len(jobs) != 3 {
		t.Fatalf("%d jobs are stored", len(jobs))
	}
}
