package server

import (
	"context"
	"net"
	"net/http"
	"testing"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// httpClient makes its calls on one connection to the fixture's server.
func (f *fixture) httpClient(key *wire.Credentials) *http.Client {
	conn := f.dial(key, "http/1.1")
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	return &http.Client{Transport: &http.Transport{DialTLSContext: dial}}
}

func TestAPilotsKeyIsRefusedOnTheAPI(t *testing.T) {
	t.Parallel()
	const url = "https://muster"
	f := newFixture(t)
	key := f.pilotKey(1)

	_, err := pbconnect.NewReaderClient(f.httpClient(key), url).ListJobs(t.Context(), &pb.Empty{})
	if connect.CodeOf(err) != connect.CodePermissionDenied {
		t.Errorf("a read got %v", err)
	}
	_, err = pbconnect.NewControlClient(f.httpClient(key), url).Submit(t.Context(), f.submitRequest(newTask()))
	if connect.CodeOf(err) != connect.CodePermissionDenied {
		t.Errorf("a submission got %v", err)
	}
	if jobs := f.status().Jobs; jobs != 0 {
		t.Errorf("the server has %d jobs", jobs)
	}

	owner := pbconnect.NewControlClient(f.httpClient(f.server.credentials), url)
	if _, err := owner.Submit(t.Context(), f.submitRequest(newTask())); err != nil {
		t.Errorf("the same submission by the owner got %v", err)
	}
}
