//go:build lab && built

package built

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/conformance"
)

func onPBS(t *testing.T) site {
	u := logIn(t, "LAB_PBS_BIN", "it's a test ")
	return site{
		User: u,
		request: func(walltime string) []string {
			return pbsRequest("select=3:ncpus=1,place=scatter,walltime=" + walltime)
		},
		jobs: func() []string { return strings.Fields(u.Run("qselect")) },
	}.emptyAtEnd()
}

func pbsRequest(resources string) []string {
	return []string{"-f", "-o", "/dev/null", "-j", "oe", "-l", resources}
}

func TestPBSConforms(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.System {
		s := onPBS(t)
		return conformance.System{
			User: s.User, Name: "pbs", Native: []string{"-q", "workq", "-A", "lab"},
			Refused: []string{"-q", "absent"}, Refusal: "qsub: Unknown queue",
			Stuck: []string{"-q", "stopped"}, Delay: "PBS says Q",
			Jobs: func() int { return len(s.jobs()) }, Remove: s.remove,
		}
	})
}
