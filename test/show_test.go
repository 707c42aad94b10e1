package test

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func show(u *harness.User, target string) client.TaskDetails {
	return harness.List[client.TaskDetails](u, "show", target)[0]
}

func TestShowHasEachAttemptAsItRan(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Write("t.csv", "sample,mem\nliver,100M\nleft lung,200M\n")
	u.Start("muster", "run", "--each", "t.csv", "--mem", "{mem}", "--env", "MODE=fast", "--creates", "{sample}.bam",
		"--shell", `echo out $MODE; echo err $MODE >&2; test {index} = 0; touch {sample}.bam`,
	).Expect(1, "`muster show 1.1`")
	u.Muster("retry", "1", "--mem", "300M", "--env", "MODE=slow")
	u.Start("muster", "wait", "1").Expect(1)
	u.Muster("down")

	u.Start("muster", "show", "1").Expect(2, "`muster show 1.1`, which has failed")
	u.Contains(u.Muster("show", "1.1"), `touch '\''left lung'\''.bam`, "MODE=slow", "MODE=fast", "| err fast",
		"| out slow", u.Path("left lung.bam"), "sample='left lung'", "attempt 2 on ")
	task := show(u, "1.1")
	u.Equal([]int64{task.Attempts[0].Request.MemoryMiB, task.Attempts[1].Request.MemoryMiB}, []int64{200, 300})
	u.Equal(task.Attempts[0].StdoutTail, "out fast\n")

	u.Equal(u.Muster("logs", "1", "--attempt", "1"), "out fast\nout fast\n")
	u.Equal(u.Muster("logs", "1", "--attempt", "2", "--stderr"), "err slow\n")
	u.Start("muster", "logs", "1.0", "--attempt", "2").Expect(2, "no attempt 2")

	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	same, err := c.Show(t.Context(), "1.1")
	u.Check(err)
	u.Equal(same, task)
}

func TestShowHidesSecretsAndControlCharacters(t *testing.T) {
	u := harness.New(t)
	u.Write("t.csv", "name,password\n\x1b[2J\u009b,hunter2\n")
	u.Muster("run", "--each", "t.csv", "--env", "API_TOKEN=two hunter2", "--env", "P={password}",
		"--stderr", "{password}.err", "--shell", `: {password} --token hunter2; echo {name} secret=hunter2`)
	for _, shown := range []string{u.Muster("show", "1"), u.Muster("show", "1", "--json")} {
		u.Contains(shown, "***")
		for _, hidden := range []string{"hunter2", "\x1b", "\u009b"} {
			u.NotContains(shown, hidden)
		}
	}
}

func TestShowHasTheMembersOfAGang(t *testing.T) {
	u := harness.New(t)
	u.Start("muster", "run", "--ranks", "2", "--cpus", "0.25", "--shell", "test {rank} = 0 || { echo bad >&2; exit 3; }").
		Expect(3)
	task := show(u, "1")
	u.Equal([]any{task.Size, task.Request.CPUs, task.Attempts[0].StderrTail}, []any{2, 0.5, "bad\n"})
	u.Contains(task.Members[1].Command, "test 1 = 0")
	u.Contains(u.Muster("show", "1"), task.Members[1].Member+" on "+task.Node+", which failed")
	rank := u.Muster("shell", "1", "--member", task.Members[1].Member, "--", "printenv", "MUSTER_RANK")
	u.Equal(strings.TrimSpace(rank), "1")
}

func TestATaskThatWasTakenOverCountsOnce(t *testing.T) {
	u := harness.New(t)
	run := []string{"run", "--name", "s", "--resume", "--each", "t.txt", "--", "echo", "{}"}
	u.Write("t.txt", "a\nb\n")
	u.Muster(run...)
	u.Write("t.txt", "c\na\nb\n")
	u.Muster(run...)

	attempt := show(u, "2.1").Attempts[0]
	u.Equal([]any{attempt.Job, attempt.StdoutTail}, []any{1, "a\n"})
	sums := harness.List[client.Usage](u, "usage")[0]
	u.Equal([]int64{sums.Jobs[0].Attempts, sums.Jobs[1].Attempts, sums.Pools[0].Attempts}, []int64{2, 1, 3})
	u.Equal(len(sums.Advice), 0)
	u.Equal(len(harness.List[client.Usage](u, "usage", "2")[0].Jobs), 1)
	u.Equal(len(harness.List[client.Usage](u, "usage", "s", "2")[0].Jobs), 2)
	u.Contains(u.Muster("usage"), "held", "booked", "used")
}

func TestShowAndDryRunHaveAGatheringTasksWords(t *testing.T) {
	u := harness.New(t)
	u.Write("t.csv", "sample,lane\nleft lung,1\nleft lung,2\n")
	job := []string{"run", "--each", "t.csv", "--gather", "sample", "--shell"}
	const script, filled = "echo {sample} l{lane...}.bam", "echo 'left lung' l1.bam l2.bam"
	u.Contains(u.Run("sh", "-c", `eval "printf '%s\n' $(muster "$@")"`, "sh", "run", "--dry-run",
		"--each", "t.csv", "--gather", "sample", "--shell", script), filled+"\n")
	u.Equal(u.Muster(append(job, script)...), "left lung l1.bam l2.bam\n")
	u.Contains(u.Muster("show", "1"), filled)
}
