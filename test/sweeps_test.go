package test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// indices lists the tasks that `muster tasks` does.
func indices(u *harness.User, arguments ...string) string {
	var found []string
	for _, task := range harness.List[client.Task](u, append([]string{"tasks"}, arguments...)...) {
		found = append(found, fmt.Sprint(task.Index))
	}
	return strings.Join(found, " ")
}

func TestAGridRunsAndReplays(t *testing.T) {
	u := harness.New(t)
	const script = "echo {rate}/{seed} | tee -a runs; test {rate}/{seed} != 1e-3/09 -o -e fixed"
	run := u.Start("muster", "run", "--keep-order", "--grid", "rate=0.10,1e-3", "--grid", "seed=09-10", "--shell", script)
	u.Equal(run.Expect(1).Stdout(), "0.10/09\n0.10/10\n1e-3/09\n1e-3/10\n")
	u.Equal(u.Tasks("1.2")[0].Columns, map[string]string{"rate": "1e-3", "seed": "09"})
	u.Equal(strings.Fields(u.Muster("tasks", "1"))[8:12], []string{"ITEM", "rate", "seed", "REASON"})
	u.Equal(indices(u, "1", "-c", "rate < 0.01 && seed == 9"), "2")
	u.Equal(indices(u, "1", "-c", `seed == "09"`), "0 2")

	u.Muster("record", "past")
	u.Write("fixed", "")
	u.Write("runs", "")
	u.Muster("replay", "past", "--failed")
	u.Equal(u.Read("runs"), "1e-3/09\n")
	u.Equal(u.Tasks("last")[0].Columns, map[string]string{"rate": "1e-3", "seed": "09"})
}

func TestCommandsRunAsWithShellAndReplay(t *testing.T) {
	u := harness.New(t)
	u.Write("list", "# three\r\necho 'a  {index}' \\\r\n b | tee -a runs\r\n\r\nfalse | true; echo no\r\necho {} $0\r\n")
	run := u.Start("sh", "-c", "muster run --keep-order --commands - <list")
	u.Equal(run.Expect(1, "task 1.1 (false | true; echo no)").Stdout(), "a  0 b\n{} bash\n")
	u.Start("muster", "run", "--commands", "list", "true").Expect(2, "not both")
	u.Start("muster", "run", "--commands", "list", "--grid", "a=1").Expect(2, "cannot be combined")

	u.Muster("record", "past")
	u.Start("muster", "replay", "past").Wait()
	u.Equal(u.Read("runs"), "a  0 b\na  0 b\n")

	u.Write("one", "echo listed\n")
	u.Write("job.toml", "commands = 'one'\n[[task]]\nname = 'a'\n[[task]]\nname = 'b'\ncommand = ['echo', '$own']\n")
	u.Equal(u.Muster("run", "--keep-order", "-f", "job.toml"), "listed\n$own\n")
}

func TestColumnsInListsAndExpressions(t *testing.T) {
	u := harness.New(t)
	u.Write("t.csv", "Sample ID,state,x,password,token\n"+
		"=1+1,failed,-0.5,hunter2,cat\n@a,TX,-1,hunter2,zk://me:hunter2@host\n-b,NY,+10,hunter2,dog\n")
	u.Muster("run", "--each", "t.csv", "true", "{sample_id}")
	rows, err := csv.NewReader(strings.NewReader(u.Muster("tasks", "1", "--csv"))).ReadAll()
	u.Check(err)
	var own []string
	for _, row := range rows {
		own = append(own, row[4]+" "+strings.Join(row[13:], " "))
	}
	u.Equal(own, []string{
		"state Sample ID row_state x password token",
		"succeeded '=1+1 failed -0.5 *** cat", "succeeded '@a TX -1 *** zk://me:***@host", "succeeded '-b NY +10 *** dog",
	})
	u.NotContains(u.Muster("tasks", "1", "--json")+u.Muster("tasks", "1"), "hunter2")
	u.Start("muster", "tasks", "1", "--csv", "--json").Expect(2)

	u.Equal(indices(u, "1", "-c", `row_state == "failed" || x > 9 && sample_id == "-b"`), "0 2")
	both := u.Start("muster", "tasks", "1", "--json", "-c", `state == "failed"`).Expect(0, "MY.state", "row_state")
	u.Equal(both.Stdout(), "")
	u.Equal(u.Start("muster", "tasks", "1", "-c", `MY.state == "succeeded"`).Expect(0).Stderr(), "")
	u.Start("muster", "retry", "1", "-c", `state == "failed"`).Expect(2, "row_state")
}

func TestRangesNameTasks(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("submit", "--array", "1-9,20", "--shell", "echo {index}; test {index} != 7")
	u.Equal(indices(u, "1.8-100,1-5:2"), "1 3 5 8 9 20")
	for reference, message := range map[string]string{
		"1.5-2": "backwards", "1.1,10-19": "no task has the index 10-19", "1.1-3%2": "not a range", "1.1,": "not a range",
	} {
		u.Start("muster", "cancel", "1.1", reference).Expect(2, message)
	}
	u.Start("muster", "cancel", "1.2-4,9").Expect(0, "tasks 1.2-4,9: 4 cancelled")
	u.Start("muster", "cancel", "1.5").Expect(0, "task 1.5 cancelled")
	u.Start("muster", "cancel", "1.5").Expect(0, "task 1.5 (cancelled): nothing to cancel")

	// A new server knows which tasks were named.
	u.Muster("down")
	u.Muster("up", "--here")
	u.Muster("wait", "1.6,8")
	u.Start("muster", "wait", "1").Expect(1)
	u.Equal(u.Muster("logs", "1.6,8-20"), "6\n8\n20\n")
	u.Start("muster", "retry", "1").Expect(0, "job 1: 1 task will run again")
	u.Start("muster", "retry", "1.4-6").Expect(0, "tasks 1.4-6: 2 will run again")
	u.Muster("wait", "1.4-6")
	u.Equal(indices(u, "1", "--state", "cancelled"), "2 3 9")
}

func TestRetryOfSeveralSteps(t *testing.T) {
	u := harness.New(t)
	u.Write("job.toml", `name = "p"
grid = {k = "1-4"}
[[task]]
name = "second"
after-each = "first"
command = "echo {k} >>done"
[[task]]
name = "first"
command = "test -e fixed"
`)
	u.Muster("up", "--here")
	u.Start("muster", "run", "-f", "job.toml").Expect(1)
	u.Write("fixed", "")
	u.Start("muster", "retry", "p.first[0]").Expect(0, "task 1.first[0] will run again, and 1 other task with it")
	u.Muster("retry", "p.first[0-1]")
	u.Muster("retry", "p", "-c", "k == 4")
	u.Muster("wait", "p.second[0-1,3]")
	u.Equal(u.Lines("done"), []string{"1", "2", "4"})
}

func TestTheGoClientSweeps(t *testing.T) {
	u, ctx := harness.New(t), t.Context()
	u.Muster("up")
	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	for _, task := range []client.TaskSpec{
		{Command: []string{"true"}, Grid: []string{client.Axis("size", "8,8", "1-2"), "seed=1-3000"}},
		{Commands: []string{"echo a", "# none", "for x in b c; do\necho $x\ndone"}},
	} {
		_, err = c.Submit(ctx, client.JobSpec{Tasks: []client.TaskSpec{task}})
		u.Check(err)
	}
	count := func(tasks int64, err error) int {
		u.Check(err)
		return int(tasks)
	}
	for _, constraint := range []string{"", "sead =!= 1", "seed >"} {
		_, err = c.CancelWhere(ctx, "1", constraint)
		u.Equal(errors.Is(err, client.ErrInvalid), true)
	}
	u.Start("muster", "cancel", "1", "2", "-c", "seed > 0").Expect(2, "job 2: the tasks have no attribute or column seed")
	u.Equal(count(c.CancelWhere(ctx, "1", "seed > 3000")), 0)
	u.Equal(count(c.CancelWhere(ctx, "1.1-5999", `seed % 2 == 1`)), 2999)
	u.Equal(count(c.Retry(ctx, "1")), 0)
	u.Equal(count(c.Cancel(ctx, "1.2-5999")), 2999)
	u.Equal(count(c.RetryWith(ctx, "1", client.RetryOptions{Constraint: `size == "1-2" && seed <= 2`})), 2)

	u.Agent("one", "--cpus", "1")
	jobs, err := c.WaitAll(ctx)
	u.Check(err)
	u.Equal([]client.State{jobs[0].State, jobs[1].State}, []client.State{client.Cancelled, client.Succeeded})
	u.Equal(indices(u, "1", "--state", "succeeded"), "0 1 3000 3001")
	u.Equal(u.Muster("logs", "2"), "a\nb\nc\n")
}

func TestWaitWithNoJob(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "4")
	u.Start("muster", "wait").Expect(0, "no jobs")
	open := u.Gate("gate")
	u.Muster("submit", "--shell", "flock -s gate true; muster submit --shell 'test -e fixed'")
	u.Start("muster", "wait", "--timeout", "0").Expect(124)
	wait := u.Start("muster", "wait")
	open()
	wait.Expect(1, "2 jobs: 1 succeeded, 1 failed")
	u.Start("muster", "wait").Expect(1, "task 2.0 failed: exit code 1", "retry or forget")
	u.Write("fixed", "")
	u.Muster("retry", "2")
	u.Muster("wait")

	// A task waits for what its job has submitted, and not for itself.
	u.Muster("run", "--shell", "muster submit touch made; muster wait; test -e made")
}

func TestWaitLeavesOutAClusterThatHasNoCommand(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	u.Agent("one", "--cpus", "4")
	u.Muster("drain", "--all")
	_, err = c.Submit(t.Context(), client.JobSpec{Name: "d", Cluster: &client.ClusterSpec{Framework: "dask", Workers: 1}})
	u.Check(err)
	u.Start("muster", "wait").Expect(0, "not waiting for", "job 1 (d)")
	u.Muster("cancel", "d")
	u.Muster("wait")
}

func TestAPathInAListOfCommandsIsMappedAsShellText(t *testing.T) {
	u := harness.New(t)
	u.Write("old/f", "old\n")
	u.Write("new one/f", "new\n")
	u.Write("list", "cat "+u.Path("old/f")+" >>seen\n")
	u.Muster("run", "--commands", "list")
	u.Muster("record", "past")
	u.Muster("replay", "past", "--map", u.Path("old")+"="+u.Path("new one"))
	u.Equal(u.Read("seen"), "old\nnew\n")
}
