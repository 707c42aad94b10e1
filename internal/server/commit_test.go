package server

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

func TestAPanicStoresNothingOfItsDecision(t *testing.T) {
	dir := workspace.Dir(filepath.Join(t.TempDir(), "ws"))
	s, err := Start(Options{Workspace: dir, Listen: "127.0.0.1", Lease: DefaultLease, Poll: DefaultPoll})
	if err != nil {
		t.Fatal(err)
	}
	submit := func(c *core.Core) {
		task := &pb.Template{Command: text.Bytes([]string{"true"}), Needs: &pb.Resources{MilliCpus: 1000}}
		if _, err := c.Submit(&pb.SubmitRequest{Spec: &pb.JobSpec{Directory: []byte("/"), Groups: []*pb.Group{{Template: task}}}}); err != nil {
			t.Error(err)
		}
	}
	if err := s.change(t.Context(), submit); err != nil {
		t.Fatal(err)
	}
	err = s.change(t.Context(), func(c *core.Core) {
		submit(c)
		panic("in mid-decision")
	})
	if cause := s.Wait(); err == nil || cause == nil || !strings.Contains(cause.Error(), "in mid-decision") {
		t.Fatalf("the request got %v, and the server ended with %v", err, cause)
	}
	stored := core.New()
	if err := journal.Replay(dir.Journal(), stored.Apply); err != nil || len(stored.Jobs()) != 1 {
		t.Fatalf("the journal has %d jobs: %v", len(stored.Jobs()), err)
	}
}
