package test

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

func TestNoAgentRunsOnAPBSHostWithNoRanks(t *testing.T) {
	u := withStandIn(t, "pbs", "n0", "n1", "n2")
	u.Write("job.sh", fmt.Sprintf(`#!/bin/sh
cd "$PBS_O_WORKDIR"
%s run --nodes 2 --shell 'echo $MUSTER_NODE on host $PBS_NODENUM' >out
`, harness.Binary))
	u.Run("qsub", "-v", "MUSTER_LISTEN", "-W", "block=true", "-l", "select=1:mpiprocs=0+2,place=scatter", "job.sh")
	u.Equal(u.Lines("out"), []string{"n1 on host 1", "n2 on host 2"})
}

func TestAPBSJobsGPUsReachItsNodes(t *testing.T) {
	u := withStandIn(t, "pbs", "n1", "n2")
	u.Write("job.sh", fmt.Sprintf(`#!/bin/sh
cd "$PBS_O_WORKDIR"
%s run --nodes 2 --gpus 2 printenv MUSTER_NODE >out
`, harness.Binary))
	u.Run("qsub", "-v", "MUSTER_LISTEN", "-W", "block=true", "-l", "select=2:ngpus=2,place=scatter", "job.sh")
	u.Equal(u.Lines("out"), []string{"n1", "n2"})
}
