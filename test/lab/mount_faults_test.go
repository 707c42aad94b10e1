//go:build lab

package lab

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/test/harness"
)

func TestAPoolWorksOnASlowAndStaleMountWithNoSockets(t *testing.T) {
	u := onHead(t)
	for _, host := range allHosts {
		mountFaulty(u, host, mountOptions{delay: 20 * time.Millisecond, cacheTime: 2 * time.Second})
	}
	const bind = "import socket; socket.socket(socket.AF_UNIX).bind('socket')"
	u.Start("python3", "-c", bind).Expect(1, "Operation not permitted")
	u.Muster("up", "--lease", "3s", "--poll", "1s")
	u.Muster("pool", "add", "p", "--on", "slurm", "--nodes", "2", "--cpus", "2", "--time", "1h", "--max-pilots", "1")
	array := submit(u, "--array", "1-40", "--stdout", "out/{index}", "--creates", "made/{index}",
		"--shell", "touch made/{index}; echo {index}")
	// The first member's node has just seen that the result is missing, and another node writes it.
	gang := submit(u, "--ranks", "2", "--cpus", "2", "--creates", "result", "--shell",
		`if [ "$RANK" = 0 ]; then test ! -e result; touch looked
		else until ls | grep -q looked; do :; done; touch result; fi`)
	expectFirstAttemptsSucceed(u, array, gang)
	u.Equal(harness.SortedLines(u.Run("sh", "-c", "cat out/*")), harness.Numbers(1, 40))
}

func TestAnMPIGangRunsWhereTheTemporaryFolderHoldsNoSockets(t *testing.T) {
	u := onHead(t)
	mountFaulty(u, "node1", mountOptions{})
	u.Muster("up")
	startAgent(u.With("TMPDIR="+u.Home), "node1", u.Home)
	ranks := using("mpich4", u).Muster("run", "--mpi", "--ranks", "2", "printenv", "MUSTER_RANK")
	u.Equal(harness.SortedLines(memberLabel.ReplaceAllString(ranks, "")), []string{"0", "1"})
}

func TestANewServerReadsPastAStaleSize(t *testing.T) {
	u := onHead(t)
	second := on("node2", u)
	mountFaulty(u, "node2", mountOptions{cacheTime: time.Hour})
	u.Muster("up", "--here")
	u.Muster("run", "echo", "early")
	second.Run("ls", "-l", "ws/journal", "ws/output")
	u.Muster("run", "echo", "late")
	u.Muster("down")

	second.Muster("up")
	u.Equal(second.Muster("logs", "2"), "late\n")
}

func TestAReaderWithNoServerGetsPastAStaleSize(t *testing.T) {
	u := onHead(t)
	reader := on("node1", u)
	mountFaulty(u, "node1", mountOptions{cacheTime: time.Hour})
	u.Muster("up", "--here")
	u.Muster("run", "echo", "early")
	reader.Run("sh", "-c", "ls -l ws/output")
	u.Muster("run", "seq", "10000")
	u.Muster("down")
	u.Equal(reader.Muster("logs", "2"), u.Run("seq", "10000"))
}

func TestESTALEOnTheServersHostFailsNothing(t *testing.T) {
	u := onHead(t)
	mount := mountFaulty(u, "node1", mountOptions{})
	on("node1", u).Muster("up", "--lease", "3s")
	startAgent(u, "node2", u.Home)
	u.Write("input", "in\n")

	mount.giveESTALE(23)
	shared := submit(u, "--array", "1-200", "--stdout", "all", "echo", "{index}")
	staged := submit(u, "--array", "1-20", "--stage-in", "input", "--stage-out", "copy{index}",
		"cp", "input", "copy{index}")
	expectFirstAttemptsSucceed(u, shared, staged)
	u.Equal(u.Lines("all"), harness.Numbers(1, 200))
	u.Equal(u.Run("sh", "-c", "cat copy*"), strings.Repeat("in\n", 20))
	u.Equal(mount.refusals() > 20, true)

	mount.giveESTALE(1)
	late := u.Start("muster", "submit", "echo", "late")
	u.Await("word of the fault", func() bool { return strings.Contains(u.Muster("status"), "stale file handle") })
	mount.giveESTALE(0)
	expectFirstAttemptsSucceed(u, strings.TrimSpace(late.Expect(0).Stdout()))
	u.Muster("down")
	u.Equal(u.Status().Jobs, 3)
	u.Equal(u.Muster("logs", "3"), "late\n")
}

func TestTasksWaitToStartWhileTheirNodeGivesESTALE(t *testing.T) {
	u := onHead(t)
	mount := mountFaulty(u, "node1", mountOptions{})
	u.Muster("up", "--lease", "3s")
	startAgent(u, "node1", u.Home)
	u.Write("bin/program", "#!/bin/sh\necho ran\n")

	mount.giveESTALE(1)
	jobs := []string{
		submit(u, "--cwd", "bin", "/bin/true"),
		submit(u, "program"),
		submit(u, "--stdout", "out", "bin/program"),
		submit(u, "--creates", "new/made", "/bin/touch", "new/made"),
	}
	u.AwaitRunning(int64(len(jobs)))
	u.Await("many refusals", func() bool { return mount.refusals() > 50 })
	mount.giveESTALE(0)
	expectFirstAttemptsSucceed(u, jobs...)
	u.Equal(u.Read("out"), "ran\n")
}

func TestAReadOnlyHomeNamesTheWayOut(t *testing.T) {
	u := onHead(t).With("MUSTER_WORKSPACE=")
	root := asRoot("head", u)
	expectHint := func() {
		root.Run("mount", "--bind", "-o", "ro", u.Home, u.Home)
		defer root.Run("umount", "--lazy", u.Home)
		u.Start("muster", "up").Expect(2, "read-only file system", "--workspace")
		u.Start("muster", "run", "true").Expect(2, "read-only file system", "--workspace")
	}
	expectHint()
	u.Muster("up")
	u.Muster("down")
	expectHint()
}
