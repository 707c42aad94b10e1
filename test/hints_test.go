package test

import (
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

func TestANewcomersMistakesGetHints(t *testing.T) {
	u := harness.New(t)
	try := func(words string) *harness.Command { return u.Start(strings.Fields("muster " + words)...) }
	try("down").Expect(0, "there is no workspace at "+u.Workspace)
	for words, hint := range map[string]string{
		"run job.toml":       "put -f before it",
		"kill 1":             "cancel",
		"pool list":          "`muster pools` lists them",
		"cluster spark run":  "one of run, start",
		"pool add p --qos=a": "own flags go after --",
	} {
		try(words).Expect(2, hint)
	}
	try("pool add p --on slurm --time 1h --dry-run -- --max-pilots 3").Expect(2, "--max-pilots is a flag of muster's")
	try("run ls absent").Expect(2)
	try("logs 1").Expect(0, "add --stderr")
	try("forget 1").Expect(125, "start one with `muster up`")

	u.Muster("up")
	host, _ := os.Hostname()
	u.Agent(host)
	u.Agent("second")
	try("drain "+host).Expect(0, "node second on the same host still takes work")
	u.Muster("drain", "second")
	u.Muster("submit", "true")
	u.Contains(u.Muster("status"), "job 2 waits: the nodes that could hold it are drained")
}

func TestAChangedPoolIsNotBlamedForItsEarlierPilot(t *testing.T) {
	u := standInSlurm(t)
	u.Muster("up", "--poll", "100ms")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "999", "--time", "1h", "--min-pilots", "1")
	u.AwaitLines("queue", 1)
	u.Start("muster", "pool", "set", "p", "--cpus", "2").Expect(0, "keep their settings")
	u.Write("squeue.does", "echo '1|PENDING|PartitionConfig|main|other'; echo '2|PENDING|Priority|main|other'")
	u.Await("its failure", func() bool { return u.Pilots()[0].State == "failed" })
	u.Contains(u.Pilots()[0].Reason, "sinfo")
	u.NotContains(u.Muster("status"), "a pilot failed")

	u.AwaitLines("sbatch.calls", 2)
	u.Muster("off", "-c", `pool == "p"`)
	u.AwaitLines("sbatch.calls", 3)
}
