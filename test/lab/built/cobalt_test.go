//go:build lab && built

package built

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/conformance"
)

func onCobalt(t *testing.T) site {
	u := logIn(t, "LAB_COBALT_BIN", "test-")
	return site{
		User:    u,
		request: func(walltime string) []string { return []string{"--mode", "script", "-n", "3", "-t", walltime} },
		jobs: func() []string {
			const heading = 2
			return strings.Fields(u.Run("qstat", "--header", "JobID"))[heading:]
		},
	}.emptyAtEnd()
}

func TestCobaltConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		s := onCobalt(t)
		return conformance.System{
			User: s.User, Name: "cobalt", Native: []string{"-q", "default", "-A", "lab"},
			Refused: []string{"-q", "absent"}, Refusal: "non-existent queue 'absent'",
			Stuck: []string{"-q", "stopped"}, Delay: "Cobalt says queued",
			Jobs: func() int { return len(s.jobs()) }, Remove: s.remove,
		}
	})
}
