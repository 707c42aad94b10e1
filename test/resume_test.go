package test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

const editedStudy = `
name = "study"
key = "sample"

[[task]]
name = "first"
each = "sheet.csv"
creates = "{sample}.1"
command = "echo first {sample} >>runs; test {input} != bad; echo {input} >{sample}.1; echo {sample}"

[[task]]
name = "second"
each = "sheet.csv"
after-each = ["first"]
command = "echo second {sample} >>runs; cp {sample}.1 {sample}.2"

[[task]]
name = "sum"
after-any = ["second"]
command = "echo sum >>runs; cat *.2 >sum"
`

// resumeStudy returns what has run, and the output, each sorted.
func resumeStudy(u *harness.User, sheet string, code int) (runs, output string) {
	u.T.Helper()
	u.Write("sheet.csv", "sample,input,note\n"+sheet)
	u.Write("runs", "")
	stdout := u.Start("muster", "run", "-f", "study.toml", "--resume").Expect(code).Stdout()
	return strings.Join(u.Lines("runs"), ","), strings.Join(harness.SortedLines(stdout), ",")
}

func TestAStudyIsEditedAndRunAgain(t *testing.T) {
	u := harness.New(t)
	u.Write("study.toml", editedStudy)
	for _, round := range []struct {
		sheet        string
		code         int
		runs, output string
	}{
		{"a,1,\nb,bad,\n", 1, "first a,first b,second a,sum", "a"},
		{"c,3,\nb,2,\na,1,\n", 0, "first b,first c,second b,second c,sum", "a,b,c"},
		{"a,1,unused\nb,2,\nc,3,\n", 0, "", "a,b,c"},
		{"a,9,\nb,2,\nc,3,\n", 0, "first a,second a,sum", "a,b,c"},
		{"a,1,\nb,2,\nc,3,\n", 0, "first a,second a,sum", "a,b,c"},
	} {
		runs, output := resumeStudy(u, round.sheet, round.code)
		u.Equal([]string{round.sheet, runs, output}, []string{round.sheet, round.runs, round.output})
	}
	u.Equal(u.Read("sum"), "1\n2\n3\n")
	u.Equal(u.Muster("logs", "study.first[c]"), "c\n")
	u.Equal(u.Tasks("study")[1].Name, "first[b]")

	u.Check(os.Remove(u.Path("b.1")))
	dry := u.Start("muster", "run", "-f", "study.toml", "--resume", "--dry-run").Expect(0, "3 of 7 tasks would run")
	u.Contains(dry.Stdout(), "# first[b]: what it creates is missing\n", "# second[b]: it comes after first, which runs\n")
	runs, _ := resumeStudy(u, "a,1,\nb,2,\nc,3,\n", 0)
	u.Equal(runs, "first b,second b,sum")

	u.Start("muster", "retry", "1").Expect(2, "job 2 has taken its place")
	u.Muster("up")
	u.Start("muster", "forget", "2").Expect(2, "has taken over results of job 2")
	u.Muster("forget", "4")
	u.Equal(harness.SortedLines(u.Muster("logs", "study")), []string{"a", "b", "c"})
}

func TestAReplayOfAnEditedStudyRunsItsLastFormOnce(t *testing.T) {
	u := harness.New(t)
	u.Write("study.toml", editedStudy)
	resumeStudy(u, "a,1,\nb,bad,\n", 1)
	resumeStudy(u, "a,1,\nb,2,\nc,bad,\n", 1)
	u.Muster("record", "record")
	u.Write("runs", "")
	u.Start("muster", "replay", "record", "--failed", "--here", "--workspace", "failed").Expect(1)
	u.Equal(u.Lines("runs"), []string{"first c"})
	u.Write("runs", "")
	u.Start("muster", "replay", "record", "--here", "--workspace", "all").Expect(1, "an edit has taken its place")
	u.Equal(strings.Join(u.Lines("runs"), ","), "first a,first b,first c,second a,second b,sum")
}

func TestASharedFileFollowsAnEdit(t *testing.T) {
	u := harness.New(t)
	resume := func(items string) []string {
		u.Write("items", items)
		u.Muster("run", "--name", "n", "--resume", "--each", "items", "--stdout", "all", "--shell", "echo {} | tee -a runs")
		return u.Lines("all")
	}
	u.Equal(resume("a\nb\n"), []string{"a", "b"})
	u.Equal(resume("c\nb\na\n"), []string{"a", "b", "c"})
	u.Equal(resume("c\na\n"), []string{"a", "c"})
	u.Equal(u.Lines("runs"), []string{"a", "b", "c"})
}

func TestAResultThatAnotherJobHasOverwrittenIsMadeAgain(t *testing.T) {
	u := harness.New(t)
	first := []string{"run", "--name", "first", "--resume", "--stdout", "result", "echo", "mine"}
	u.Muster(first...)
	u.Muster("run", "--creates", "result", "--shell", "echo other >result")
	u.Muster(first...)
	u.Equal(u.Read("result"), "mine\n")
}

func TestALaterJobFollowsAnEditOfTheOneBefore(t *testing.T) {
	u := harness.New(t)
	resume := func(sheet string) []string {
		u.Write("sheet.csv", "sample,input\n"+sheet)
		u.Write("runs", "")
		u.Muster("run", "--name", "first", "--resume", "--each", "sheet.csv", "true", "{sample}", "{input}")
		u.Muster("run", "--name", "each", "--resume", "--each", "sheet.csv", "--after-each", "first",
			"--shell", "echo {sample} >>runs")
		u.Muster("run", "--name", "sum", "--resume", "--after", "each", "--shell", "echo sum >>runs")
		return u.Lines("runs")
	}
	u.Equal(resume("a,1\nb,2\n"), []string{"a", "b", "sum"})
	u.Equal(resume("a,1\nb,3\n"), []string{"b", "sum"})
	u.Equal(len(resume("a,1\nb,3\n")), 0)
	u.Muster("retry", "first.0", "--succeeded")
	u.Equal(resume("a,1\nb,3\n"), []string{"a", "sum"})
}

func TestADeclaredResultMustBeMadeByItsAttempt(t *testing.T) {
	u := harness.New(t)
	u.Start("muster", "run", "--creates", "out", "true").Expect(1, "exited with 0, but did not create")
	u.Muster("run", "--creates", "out", "touch", "out")
	u.Start("muster", "run", "--creates", "out", "true").Expect(1, "which is from before")
	u.Muster("run", "--creates", "out", "--shell", "echo again >out")
	u.Muster("run", "--creates", "new/folder/out", "touch", "new/folder/out")
	u.Muster("run", "--creates", "late", "--retries", "1", "--shell", "test {attempt} = 1 || touch late")
	u.Start("muster", "run", "--array", "1-2", "--creates", "out", "true").Expect(2, "would both create")

	gang := []string{"muster", "run", "--ranks", "2", "--cpus", "0.5", "--creates", "model", "--creates", "part{rank}"}
	u.Start(append(gang, "--shell", "test {rank} = 1 || touch model part0")...).Expect(1, "part1")
	u.Start(append(gang, "--shell", "touch part{rank}; test {rank} = 1 || touch model")...).Expect(0)
}

func TestARetryTakesNewRequestsAndNeedsNoServer(t *testing.T) {
	u := harness.New(t)
	const script = `echo {index} $MUSTER_CPUS ${MODE:-plain}; test {index} = 1 -o "${MODE:-}" = fixed`
	u.Start("muster", "run", "--array", "1-2", "--shell", script).Expect(1)
	u.Equal(u.Muster("retry", "1", "--cpus", "2", "--env", "MODE=fixed"), "2 2 fixed\n")
	u.Start("muster", "retry", "1.1").Expect(0, "add --succeeded")
	u.Equal(u.Muster("retry", "1.1", "--succeeded"), "1 1 plain\n")
	u.Equal(u.Muster("logs", "1"), "1 1 plain\n2 2 fixed\n")

	resume := []string{"run", "--name", "n", "--resume", "--shell", `test -z "${BREAK:-}"`}
	u.Muster(resume...)
	u.Start("muster", "retry", "n", "--succeeded", "--env", "BREAK=1").Expect(1)
	u.Muster(resume...)
}

func TestRequestsComeFromColumnsAndGrow(t *testing.T) {
	u := harness.New(t)
	u.Write("sheet.csv", "sample,threads,memory\na,1,100\nb,2,\n")
	u.Equal(u.Muster("run", "--keep-order", "--each", "sheet.csv", "--cpus", "{threads}", "--mem", "{memory:-300}M",
		"--shell", "echo $MUSTER_CPUS $MUSTER_MEM"), "1 100\n2 300\n")
	u.Start("muster", "run", "--each", "sheet.csv", "--mem", "{memory}", "true", "{sample}").
		Expect(2, "sheet.csv:3", "is empty")
	u.Start("muster", "run", "--each", "sheet.csv", "--cpus", "{sample}", "true").Expect(2, "sheet.csv:2", "--cpus")
	u.Start("muster", "run", "--mem", "1,5G", "true").Expect(2, "tiers or a fraction")

	u.Start("muster", "run", "--time", "100ms,1h", "--shell", "test {attempt} = 2 || sleep 999").Expect(0, "next tier")
	u.Contains(u.Tasks("last")[0].Earlier[0].Reason, "timed out")
	u.Muster("record", "record")
	u.Contains(u.Run("sh", "-c", "cat record/jobs/*.toml"), "{memory:-300}M", "100ms,1h")
}

func TestOnFinishRunsOnceForEachEnd(t *testing.T) {
	u := harness.New(t)
	const hook = "echo $MUSTER_JOB $MUSTER_NAME $MUSTER_STATE $MUSTER_SUCCEEDED $MUSTER_FAILED >>ends"
	u.Start("muster", "run", "--name", "n", "--on-finish", hook, "--array", "1-2",
		"test", "-e", "ok", "-o", "{index}", "=", "1").Expect(1)
	u.Equal(u.Read("ends"), "1 n failed 1 1\n")
	u.Write("ok", "")
	u.Muster("up", "--here")
	u.Muster("retry", "1")
	u.Muster("wait", "1")
	u.Equal(u.Read("ends"), "1 n failed 1 1\n1 n succeeded 2 0\n")
	u.Muster("down")
	u.Start("muster", "run", "--on-finish", "echo no mail >&2; exit 3", "true").Expect(0, "--on-finish failed", "no mail")
}

func TestFinishRunningStopsOnlyWhatHasNotStarted(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "2")
	open := u.Gate("gate")
	u.Muster("submit", "--array", "1-50", "--max-fails", "1", "--finish-running",
		"--shell", "test {index} != 2; flock -s gate true")
	u.Await("the rest to be cancelled", func() bool { return u.Status().Tasks.Cancelled == 48 })
	open()
	u.Start("muster", "wait", "1").Expect(1, "1 succeeded, 1 failed, 48 cancelled")
}

func TestAProgramEditsAndRetriesAJob(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	c, err := client.Open(u.Path("ws"))
	u.Check(err)
	defer c.Close()
	ctx := context.Background()
	job := func(samples ...string) client.JobSpec {
		items := &client.Items{Columns: []string{"sample"}}
		for _, sample := range samples {
			items.Values, items.Rows = append(items.Values, sample), append(items.Rows, []string{sample})
		}
		return client.JobSpec{Name: "n", Resume: true, Tasks: []client.TaskSpec{{
			Command: []string{"echo {sample} $MUSTER_MEM"}, Shell: true, Each: items, Key: []string{"sample"},
			Requests: client.Requests{Memory: "100M,1G"},
		}}}
	}
	_, err = c.Submit(ctx, job("a"))
	u.Check(err)
	u.Muster("wait", "n")
	planned, err := c.DryRun(ctx, job("b", "a"))
	u.Check(err)
	var reasons []string
	for task, err := range planned {
		u.Check(err)
		reasons = append(reasons, task.Name+": "+task.Reason)
	}
	u.Equal(reasons, []string{"b: it is new"})
	_, err = c.RetryWith(ctx, "n.a", client.RetryOptions{Succeeded: true, Requests: client.Requests{Memory: "200M"}})
	u.Check(err)
	u.Muster("wait", "n")
	u.Equal(u.Muster("logs", "n"), "a 200\n")
}

func TestARetrysVariablesAreNotTheJobs(t *testing.T) {
	u := harness.New(t)
	resume := func(values string, flags ...string) string {
		job := []string{"run", "--name", "e", "--resume", "--grid", "x=" + values, "--env", "V=good", "--retries", "1"}
		return u.Muster(slices.Concat(job, flags, []string{"--shell", "echo $V >> o{x}; test {attempt} != 1"})...)
	}
	resume("1-2")
	u.Muster("retry", "e.0", "--succeeded", "--env", "V=debug")
	u.Contains(resume("1-2", "--dry-run"), "a retry has run it with other variables")
	// Declaring a result that is there runs nothing.
	resume("1-3", "--creates", "o{x}")
	u.Equal(u.Read("o1"), "good\ngood\ndebug\ngood\ngood\n")
	u.Equal(u.Read("o2"), "good\ngood\n")
	u.Contains(u.Muster("show", "e.1"), "attempt 1 on", "attempt 2 on")
	u.Equal(strings.Count(u.Muster("usage", "e", "--json"), `"name":"e"`), 2)
}

func TestTwoJobsThatMakeOneFileTakeTurns(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	resume := func(name string) {
		u.Muster("run", "--name", name, "--resume", "--creates", "x", "--shell", "echo "+name+" | tee x >>log")
		u.Equal(u.Read("x"), name+"\n")
	}
	for _, name := range []string{"A", "B", "A", "B", "B"} {
		resume(name)
	}
	u.Muster("forget", "B")
	resume("A")
	resume("A")
	u.Equal(u.Read("log"), "A\nB\nA\nB\nA\n")
}

func TestAProgramThatIsToldNothingIsKnownByItsWholeRow(t *testing.T) {
	u := harness.New(t)
	u.Write("p", "#!/bin/sh\necho $MUSTER_ITEM | tee -a log\n")
	for _, rows := range []string{"a,1\nb,1\n", "b,1\na,2\n"} {
		u.Write("t.csv", "s,v\n"+rows)
		u.Muster("run", "--name", "j", "--resume", "--each", "t.csv", "--stdout", "{s}", "./p")
	}
	u.Equal(u.Lines("log"), []string{"a,1", "a,2", "b,1"})
}

func TestALaterJobRunsAgainWhenWhatItRanAfterIsGone(t *testing.T) {
	u := harness.New(t)
	u.Write("samples.csv", "s,n\na,1\nb,1\n")
	for _, lanes := range []string{"a,1\na,2\nb,1\n", "b,1\na,1\n", "b,1\na,1\n"} {
		u.Write("lanes.csv", "s,l\n"+lanes)
		u.Muster("run", "--name", "A", "--resume", "--each", "lanes.csv", "true", "{s}", "{l}")
		u.Muster("run", "--name", "B", "--resume", "--each", "samples.csv", "--after-each", "A", "--shell", "echo {s} >>log")
	}
	u.Equal(u.Lines("log"), []string{"a", "a", "b"})

	for _, word := range []string{"one", "two"} {
		u.Muster("run", "--name", "C", "--stdout", "x", "echo", word)
		u.Equal(u.Muster("run", "--name", "D", "--resume", "--after", "C", "cat", "x"), word+"\n")
	}
}

func TestAStaleTaskStaysSoWhenTheCauseIsForgotten(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Muster("run", "--name", "P", "true")
	u.Muster("run", "--name", "Q", "--after", "P", "true")
	u.Muster("retry", "P", "--succeeded")
	u.Muster("wait", "P")
	u.Muster("forget", "P")
	u.Muster("down")
	u.Contains(u.Muster("run", "--name", "Q", "--resume", "--dry-run", "true"), "has run again")
}

func TestAResumeWritesALostSharedFileAnewAndTakesAKey(t *testing.T) {
	u := harness.New(t)
	u.Write("t.csv", "s,n\na,1\nb,1\n")
	resume := []string{"run", "--name", "A", "--resume", "--each", "t.csv", "--stdout", "all"}
	const script = "echo {s} | tee -a log"
	u.Muster(append(resume, "--shell", script)...)
	u.Run("rm", "all")
	u.Muster(append(resume, "--shell", script)...)
	u.Equal(u.Lines("all"), []string{"a", "b"})
	u.Muster("run", "--array", "1-2", "--stdout", "all", "echo", "other")
	u.Muster(append(resume, "--shell", script)...)
	u.Equal(u.Lines("all"), []string{"a", "b"})
	u.Muster(append(resume, "--key", "s", "--shell", script)...)
	u.Equal(u.Tasks("A.b")[0].Index, int64(1))
	u.Equal(u.Lines("log"), []string{"a", "b"})

	u.Muster("record", "record")
	u.Muster("replay", "record", "--simulate")
}

func TestNoResumeRepeatsAnAtMostOnceTask(t *testing.T) {
	u := harness.New(t)
	const steps = `name = "j"
task = [{name = "a", command = "true %d"}, {name = "pay", after = "a", at-most-once = true, command = "echo >>paid"}]`
	u.Write("j.toml", fmt.Sprintf(steps, 1))
	u.Muster("run", "-f", "j.toml", "--resume")
	u.Write("j.toml", fmt.Sprintf(steps, 2))
	u.Start("muster", "run", "-f", "j.toml", "--resume").Expect(2, "is at-most-once")

	after := []string{"muster", "run", "--name", "B", "--resume", "--after", "j", "--at-most-once", "true"}
	u.Run(after...)
	u.Muster("run", "--name", "j", "true")
	u.Start(after...).Expect(2, "is at-most-once")

	rows := func(values string) *harness.Command {
		return u.Start("muster", "run", "--name", "C", "--resume", "--at-most-once", "--grid", "x="+values, "echo", "{x}")
	}
	rows("a,b").Expect(0)
	rows("c").Expect(0)
	rows("a,b,c").Expect(2, "is at-most-once")
	u.Equal(u.Read("paid"), "\n")
}

func TestListsAndReasonsHideSecretCells(t *testing.T) {
	u := harness.New(t)
	u.Write("t.csv", "user,password\nbob,hunter2\n")
	u.Muster("run", "--each", "t.csv", "--gather", "user", "true", "{password...}")
	failed := u.Start("muster", "run", "--each", "t.csv", "--creates", "{password}", "true").Expect(1)
	u.NotContains(failed.Stderr(), "hunter2")
	for _, command := range []string{"tasks", "show", "why"} {
		u.NotContains(u.Muster(command, "1")+u.Muster(command, "2"), "hunter2")
	}
}

func TestAReplayRepeatsWhatRetriesChanged(t *testing.T) {
	u := harness.New(t)
	resume := func(last string) *harness.Command {
		return u.Start("muster", "run", "--name", "j", "--resume", "--array", "1-"+last, "--shell",
			`case {index} in 2) test "$MUSTER_MEM" = 90;; 4) test "$V" = "a b";; esac`)
	}
	resume("3").Expect(1)
	u.Muster("retry", "j", "--mem", "90M")
	resume("4").Expect(1)
	u.Muster("retry", "j", "--env", "V=a b")
	u.Muster("record", "record")
	u.Contains(u.Muster("replay", "record", "--here", "--workspace", "again"), "every outcome is as recorded")
	u.Equal(u.Run("stat", "-c", "%a", "record"), "700\n")
}
