package agent

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
)

func TestVerdict(t *testing.T) {
	cancelled := func(at *attempt) { at.endedAs = pb.Outcome_OUTCOME_CANCELLED }
	warned := func(at *attempt) { at.warned = true }
	warnedMember := func(at *attempt) {
		at.warned = true
		at.part = &part{}
		at.template.Warning = &pb.Warning{}
	}
	diskFull := errors.New("disk full")
	for name, test := range map[string]struct {
		state    func(*attempt)
		exit     proc.Exit
		writeErr error
		// want is the outcome, the exit code and the detail.
		want string
	}{
		"a success": {want: "EXITED 0"},
		"a failure": {exit: proc.Exit{Code: 3}, want: "EXITED 3"},
		"a crash":   {exit: proc.Exit{Code: 139, Signal: unix.SIGSEGV}, want: "SIGNALED 139 SIGSEGV"},
		"not watched": {
			exit: proc.Exit{Code: 137, Cause: proc.ByCaller, Err: errors.New("no room")}, want: "NOT_STARTED 126 no room",
		},
		"0 at the time limit":   {exit: proc.Exit{Cause: proc.ByTimeLimit}, want: "TIMED_OUT 0 1h"},
		"0 at the memory limit": {exit: proc.Exit{Cause: proc.ByMemoryLimit}, want: "OUT_OF_MEMORY 0 2 GiB"},
		"0 when cancelled":      {state: cancelled, exit: proc.Exit{Cause: proc.ByCaller}, want: "CANCELLED 0"},
		"done before a cancel":  {state: cancelled, want: "EXITED 0"},
		"0 after a warning":     {state: warned, want: "EVICTED 0"},
		"a warned member does not stop the others": {
			state: warnedMember, exit: proc.Exit{Code: 1}, want: "EXITED 0",
		},
		"0 with its output lost":         {writeErr: diskFull, want: "NOT_WRITTEN 0 disk full"},
		"a failure with its output lost": {exit: proc.Exit{Code: 3}, writeErr: diskFull, want: "EXITED 3"},
		"idle leftovers": {
			exit: proc.Exit{EndedIdle: []string{"sleep", "cat"}},
			want: "EXITED 0 it left idle processes, which were ended: sleep, cat",
		},
	} {
		t.Run(name, func(t *testing.T) {
			at := newTestAgent(t).addAttempt(&pb.Template{TimeLimit: int64(time.Hour)})
			at.booking.Need.MemoryMiB = 2048
			if test.state != nil {
				test.state(at)
			}
			result := at.verdict(test.exit, test.writeErr)
			outcome := strings.TrimPrefix(result.Outcome.String(), "OUTCOME_")
			got := fmt.Sprintf("%s %d %s", outcome, result.ExitCode, result.Detail)
			expect(t, "verdict", strings.TrimSpace(got), test.want)
		})
	}
}
