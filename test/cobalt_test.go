package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func TestNodesKnowWhenACobaltJobEnds(t *testing.T) {
	u := withStandIn(t, "cobalt", "localhost")
	u.Write("job.sh", "#!/bin/sh\nMUSTER_LISTEN=127.0.0.1 muster run --workspace ws true; echo $? >status\n")
	u.Run("qsub", "--mode", "script", "-n", "1", "-t", "120", "job.sh")
	u.Equal(u.AwaitLines("status", 1), []string{"0"})
	node := harness.List[client.Node](u, "nodes", "--all")[0]
	if node.Ends == nil {
		t.Fatal("the node does not know when the job ends")
	}
	u.Equal(fmt.Sprintf("%.1f", node.Ends.Sub(*node.Joined).Hours()), "2.0")
}

func TestCobaltIsGivenNoPathThatItWouldMangle(t *testing.T) {
	user := withStandIn(t, "cobalt", "localhost")
	withPoolIn := func(workspace string) *harness.User {
		u := user.With("MUSTER_WORKSPACE=" + user.Path(workspace))
		u.Muster("up")
		t.Cleanup(func() { u.Muster("down") })
		u.Muster("pool", "add", "p", "--on", "cobalt", "--time", "10m")
		return u
	}
	for _, character := range []string{" ", ";", "é"} {
		withPoolIn("a"+character+"b").Start("muster", "run", "true").
			AwaitStderr(fmt.Sprintf("the workspace's path holds %q", character))
	}
	user.Equal(withPoolIn("%s,+=:@~").Muster("run", "echo", "ran"), "ran\n")
}

func TestASilentQstatDoesNotEndCobaltsPilots(t *testing.T) {
	u := withStandIn(t, "cobalt", "localhost")
	u.Write("bin/qstat", "#!/bin/sh\nexit 1\n")
	u.Muster("up", "--poll", "1s")
	u.Muster("pool", "add", "p", "--on", "cobalt", "--time", "10m", "--min-pilots", "1", "--", "-q", "stopped")
	u.Await("the failure", func() bool { return strings.Contains(u.Read("ws/server.log"), "qstat failed") })
	u.Equal(u.Pilots()[0].State, "queued")
	u.Run("ln", "-sf", "standin-cobalt", "bin/qstat")
}
