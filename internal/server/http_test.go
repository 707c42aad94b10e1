package server

import (
	"testing"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestAPilotsKeyIsRefusedOnTheAPI(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pilot := f.newClient(f.pilotKey(1))

	_, err := pilot.ListJobs(t.Context(), &pb.ListJobsRequest{})
	if connect.CodeOf(err) != connect.CodePermissionDenied {
		t.Errorf("a read got %v", err)
	}
	_, err = pilot.Submit(t.Context(), f.submitRequest(newTask()))
	if connect.CodeOf(err) != connect.CodePermissionDenied {
		t.Errorf("a submission got %v", err)
	}
	if jobs := f.status().Jobs; jobs != 0 {
		t.Errorf("the server has %d jobs", jobs)
	}

	if _, err := f.client.Submit(t.Context(), f.submitRequest(newTask())); err != nil {
		t.Errorf("the same submission by the owner got %v", err)
	}
}
