package server

import (
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestStatusAnswersWhileALargeJobKeepsTheCore(t *testing.T) {
	f := newFixture(t)
	large := &pb.JobSpec{Groups: slices.Repeat([]*pb.Group{{}}, largeJob)}
	f.server.withCore(func(c *core.Core) {
		thaw := f.server.freezeStatus(c, large)
		defer thaw()
		if !f.status().Running {
			t.Error("it says that the server is down")
		}
	})
	if f.server.frozenStatus.Load() != nil {
		t.Error("it stays frozen")
	}
}
