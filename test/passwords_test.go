package test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func checkMasked(u *harness.User, where, shown string) {
	u.T.Helper()
	if strings.Contains(shown, "hunter2") || !strings.Contains(shown, "***") {
		u.T.Errorf("%s shows:\n%s", where, shown)
	}
}

func TestNoListingShowsAPassword(t *testing.T) {
	const database = "postgres://me:hunter2@db/x"
	u := standInSlurm(t)
	u.Write("sbatch.does", `echo "refused: $*" >&2; exit 1`)
	u.Write("items", database+"\n")
	u.Muster("up")
	u.Agent("a", "--attr", "db="+database)
	u.Start("muster", "run", "--each", "items", "--", "sh", "-c", "TOKEN=hunter2; echo {} >&2; false").Expect(1)
	u.Muster("drain", "a", "--reason", "cannot reach "+database)
	add := []string{
		"pool", "add", "p", "--on", "slurm", "--time", "1h",
		"--setup", "export API_KEY='hunter2 x'", "--check", "probe --password hunter2",
	}
	checkMasked(u, "--dry-run", u.Muster(append(add, "--dry-run", "--", "--comment="+database)...))
	u.Muster(append(add, "--", "--comment="+database)...)
	u.Muster("submit", "true")
	u.Await("the pool's error", func() bool { return len(u.Status().Warnings) > 0 })
	u.Muster("record", "campaign")

	for _, command := range []string{"pools", "pilots", "jobs", "tasks 1", "nodes", "status", "why 1", "why 2"} {
		checkMasked(u, command, u.Muster(strings.Fields(command)...))
		checkMasked(u, command+" --json", u.Muster(strings.Fields(command+" --json")...))
	}
	for _, command := range []string{"doctor", "report -o -", "replay campaign --dry-run", `tasks 1 -c item=="other"`} {
		done := u.Try(strings.Fields("muster " + command)...)
		checkMasked(u, command, done.Stdout()+done.Stderr())
	}
	m := u.Monitor()
	for _, page := range strings.Fields("/ /pools /jobs /jobs/1 /jobs/1.0 /jobs/1/logs /jobs/2 /workers /workers/1") {
		checkMasked(u, page, m.Get(page))
	}
	checkMasked(u, "the server's log", u.Read("ws/server.log"))
	u.Equal(u.Muster("logs", "1", "--stderr"), database+"\n")
	u.Equal(m.Get("/jobs/1/download"), database+"\n")
}

func TestAPoolKeepsItsPasswordsThroughChanges(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "1", "--setup", "export TOKEN=hunter2")
	u.Muster("pool", "set", "p", "--idle", "1h")
	u.Muster("pool", "pause", "p")
	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	pools, err := c.Pools(context.Background())
	u.Check(err)
	pools[0].Paused = false
	u.Check(c.SetPool(context.Background(), pools[0].PoolSpec))
	u.Equal(u.Muster("run", "printenv", "TOKEN"), "hunter2\n")
}

func TestARunsCommandLineDoesNotShowItsVariables(t *testing.T) {
	u := harness.New(t)
	open := u.Gate("gate")
	run := u.Start("muster", "run", "--env", "A=hunter2", "--env=B=hunter2 x", "--env", "C=1",
		"--shell", `echo "$A $B $C" >seen; flock -s gate true`)
	u.Equal(u.AwaitLines("seen", 1), []string{"hunter2 hunter2 x 1"})
	checkMasked(u, "ps", fmt.Sprint(u.Processes()))
	open()
	run.Expect(0)
}

func TestAColumnOfPasswordsIsNotListed(t *testing.T) {
	u := harness.New(t)
	u.Write("accounts.csv", "user,password\nbob,hunter2\n")
	u.Equal(u.Muster("run", "--each", "accounts.csv", "echo", "{password}"), "hunter2\n")
	u.Contains(u.Muster("tasks", "1"), "bob,***")
}
