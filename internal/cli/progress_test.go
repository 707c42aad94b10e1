package cli

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
)

func TestTheRateLeavesOutTimeInTheQueueAndFollowsChanges(t *testing.T) {
	var m meter
	start := time.Unix(0, 0)
	at := func(seconds int, running, done int64) string {
		counts := view.Counts{Tasks: 10_000, Succeeded: done, Running: running, Waiting: 10_000 - done - running}
		return m.line(start.Add(time.Duration(seconds)*time.Second), view.Job{ID: 4, Counts: counts})
	}
	at(0, 0, 0)
	if got, want := at(3600, 0, 0), "[----------------] 0/10,000, waiting (`muster why 4` says for what)"; got != want {
		t.Errorf("got %q", got)
	}
	if got, want := at(3610, 8, 1000), "[#---------------] 1,000/10,000, 8 running, 100/s, 1m31s left"; got != want {
		t.Errorf("got %q", got)
	}
	var got string
	for second := range 60 {
		got = at(3611+second, 8, int64(1020+20*second))
	}
	if want := "[###-------------] 2,200/10,000, 8 running, 20/s, 6m31s left"; got != want {
		t.Errorf("got %q", got)
	}
}
