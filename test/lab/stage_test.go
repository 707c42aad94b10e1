//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"
)

func TestFilesAreStagedToNodesThatShareNoFileSystem(t *testing.T) {
	u := unshared(usingMPI("mpich4", onHead(t)))
	u.Write("input/word", "carried\n")
	u.Muster("up")
	u.Muster("pool", "add", "far", "--on", "ssh", "--cpus", "2", "--min-pilots", "3", "--", "node1", "node2", "node3")
	u.Await("three nodes", func() bool { return len(u.Nodes()) == 3 })
	u.Start("muster", "run", "cat", u.Path("input/word")).Expect(1, "Permission denied")
	u.Muster("run", "--array", "1-12", "--stage-in", "input", "--stage-out", "copy:out/{index}",
		"cp", "input/word", "copy")
	for index := 1; index <= 12; index++ {
		u.Equal(u.Read(fmt.Sprint("out/", index)), "carried\n")
	}

	// The node lacks the job's folder, so what the task makes there comes back.
	u.Muster("run", "--shell", "hostname >made")
	u.Contains(u.Read("made"), "node")

	// A file comes from the first member's node, a folder from all, and a member's own from its own.
	u.Muster("run", "--mpi", "--nodes", "3", "--ranks", "5", "--stage-in", "mpi_allreduce",
		"--stage-out", "first", "--stage-out", "shards", "--stage-out", "own{rank}",
		"--shell", "./mpi_allreduce 5 >>first && mkdir -p shards && hostname >shards/{rank} && echo {rank} >own{rank}")
	u.Equal(u.Read("first")+u.Read("own0")+u.Read("own4"), "ok mpi_allreduce 15\n0\n4\n")
	shards := u.Run("sh", "-c", "ls shards; sort -u shards/*")
	u.Equal(strings.Fields(shards), strings.Fields("0 1 2 3 4 node1 node2 node3"))
	const lastMakesNone = "test {rank} = 2 || touch part{rank}"
	u.Start("muster", "run", "--nodes", "3", "--stage-out", "part{rank}", "--shell", lastMakesNone).
		Expect(1, "could not stage out part2")
}
