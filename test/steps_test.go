package test

import (
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// A lane fails until the file "fixed" is there. The slow one waits for a gate.
const study = `
[[task]]
name = "align"
each = "lanes.csv"
command = "test {lane} != slow || flock -s gate true; test {lane} != bad -o -e fixed; echo {sample}.{lane} >>aligned"

[[task]]
name = "merge"
each = "lanes.csv"
gather = "sample"
after-each = ["align"]
command = "echo {sample} {tissue} $(grep -c ^{sample} aligned) >>merged"

[[task]]
name = "report"
after-any = ["merge"]
command = "wc -l <merged >>report"
`

func withStudy(t *testing.T) *harness.User {
	u := harness.New(t)
	u.Write("study.toml", study)
	u.Write("lanes.csv", "sample,tissue,lane\na,liver,slow\nb,lung,1\nc,skin,bad\na,liver,2\nb,lung,2\nc,skin,2\n")
	u.Write("merged", "")
	u.Muster("up", "--here", "--cpus", "4")
	return u
}

func TestEachSampleGoesOnByItself(t *testing.T) {
	u := withStudy(t)
	open := u.Gate("gate")
	u.Muster("submit", "-f", "study.toml")
	u.Await("the quick sample", func() bool { return u.Read("merged") == "b lung 2\n" })
	u.Contains(u.Muster("why", "1.merge[0]"), "it waits for the same item in task align to succeed")
	u.Contains(u.Muster("why", "1.report"), "it waits for task merge to end")
	open()
	u.Start("muster", "wait", "1").Expect(1, "depends on its item in task align")
	u.Equal([]string{u.Read("merged"), u.Read("report")}, []string{"b lung 2\na liver 2\n", "2\n"})

	u.Start("muster", "retry", "1.merge[2]").Expect(2, "retry that one first")
	u.Write("fixed", "")
	u.Muster("retry", "1.align[2]")
	u.Muster("wait", "1")
	u.Equal(u.Read("merged"), "b lung 2\na liver 2\nc skin 2\n")
}

func TestStepsReplayWhatHasFailed(t *testing.T) {
	u := withStudy(t)
	u.Write("gate", "")
	u.Start("muster", "run", "-f", "study.toml").Expect(1)
	u.Muster("record", "first")
	u.Write("fixed", "")
	u.Write("merged", "")
	u.Muster("replay", "first", "--failed")
	u.Equal(u.Read("merged"), "c skin 2\n")
}

func TestJobsFollowEachOtherItemByItem(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "4")
	open := u.Gate("gate")
	u.Write("second", "")
	u.Muster("submit", "--array", "1-3",
		"--shell", "test {index} != 1 || flock -s gate true; test {index} != 3 -o -e fixed")
	u.Muster("submit", "--array", "1-3", "--after-each", "1", "--shell", "echo {index} >>second")
	u.Muster("submit", "--after-any", "2", "cp", "second", "seen")
	u.Await("the quick item", func() bool { return u.Read("second") == "2\n" })
	open()
	u.Muster("wait", "3")
	u.Equal(u.Read("seen"), "2\n1\n")
	u.Start("muster", "forget", "1").Expect(2, "job 2 depends on it")
	u.Start("muster", "submit", "--array", "1-4", "--after-each", "1", "true").Expect(2, "no earlier task has index 4")

	u.Muster("record", "past")
	u.Contains(u.Read("past/record.toml"), `after-each = '1'`)
	u.Write("fixed", "")
	u.Muster("retry", "1")
	u.Muster("wait", "2")
	u.Equal(u.Read("second"), "2\n1\n3\n")
	u.Write("second", "")
	u.Muster("replay", "past", "--failed")
	u.Equal(u.Read("second"), "3\n")
}

func TestStepsThatCannotBeMatchedAreRefused(t *testing.T) {
	u := harness.New(t)
	u.Write("lanes.csv", "sample,lane\na,1\na,2\n")
	u.Write("samples.csv", "sample,size\na,1\nb,2\n")
	u.Write("other.csv", "name,size\na,1\n")
	const first = "[[task]]\nname = 'first'\neach = 'lanes.csv'\ncommand = 'true'\n[[task]]\nname = 'second'\n"
	for second, message := range map[string]string{
		"command = 'true'":                                               "single task",
		"command = 'true'\neach = 'samples.csv'":                         `no earlier task has sample "b"`,
		"command = 'true'\neach = 'other.csv'":                           "no column in common",
		"command = 'echo {lane}'\neach = 'lanes.csv'\ngather = 'sample'": "{lane} has several values for the sample",
		"command = 'true'\neach = 'lanes.csv'\ngather = 'sampel'":        `no column "sampel"`,
	} {
		u.Write("job.toml", first+"after-each = 'first'\n"+second)
		u.Start("muster", "run", "-f", "job.toml").Expect(2, "job.toml", message)
	}
}

func TestAGatheringTaskGetsAWordForEachRow(t *testing.T) {
	u := harness.New(t)
	u.Write("lanes.csv", "sample,lane,run\na,1,x\nb,$(touch ran) 2,y\na,*,z\n")
	gather := []string{"muster", "run", "--keep-order", "--each", "lanes.csv", "--gather", "sample"}
	const want = "<a.1.x><a.*.z><b.$(touch ran) 2.y>"
	for _, command := range [][]string{
		{"printf", "<%s>", "{sample}.{lane...}.{run...}"},
		{"--shell", "printf '<%s>' {sample}.{lane...}.{run...}|cat"},
		{"sh", "-c", `for f in "{sample}.{lane...}.{run...}"; do printf '<%s>' "$f"; done`},
	} {
		u.Equal(u.Run(append(gather, command...)...), want)
	}
	u.Start(append(gather, "echo", "{lane}")...).Expect(2, `several values for the sample "a": {lane...}`)
	u.Start(append(gather, "--shell", `echo "lanes {lane...}"`)...).Expect(2, "must stand alone")
	u.Start(append(gather, "--stdout", "{lane...}", "true")...).Expect(2, "only in the command")
	u.Start("muster", "run", "--each", "lanes.csv", "echo", "{lane...}").Expect(2, "only a task with --gather")

	u.Muster("record", "record")
	u.Muster("replay", "record", "--here", "--workspace", "again")
	u.Equal(u.Muster("logs", "--workspace", "again", "2"), want)
}

func TestAListHasAWordForEachEarlierTask(t *testing.T) {
	u := harness.New(t)
	u.Write("sets.csv", "Data Set,Size\na,5\nb,5\n")
	u.Write("job.toml", `each = "sets.csv"
grid = {seed = "1-2"}
[[task]]
name = "all"
gather = "Size"
after-each = "mean"
command = "echo {data_set...} {size...}"
[[task]]
name = "fit"
key = ["Data Set", "seed"]
command = "true {data_set} {seed}"
[[task]]
name = "mean"
gather = "data-set"
after-each = "fit"
command = "echo {size...}"
[[task]]
name = "report"
each = false
grid = {}
command = "echo once"
`)
	u.Equal(harness.SortedLines(u.Muster("run", "-f", "job.toml")), []string{"5 5", "5 5", "a b 5 5", "once"})
	u.Equal(u.Muster("logs", "1.mean[data_set=b]"), "5 5\n")
	u.Start("muster", "run", "--after", "1", "--each", "sets.csv", "--grid", "seed=1-2", "--gather", "size",
		"echo", "{data_set...}").Expect(2, `"a" would stand twice`)
}

func TestAGridFlagReachesAStepsOwnGrid(t *testing.T) {
	u := harness.New(t)
	u.Write("job.toml", `task = [{name = "fit", grid = {rate = [1]}, command = "echo {rate}"},
		{name = "report", command = "echo report"}]`)
	u.Equal(harness.SortedLines(u.Muster("run", "-f", "job.toml", "--grid", "rate=7,8")), []string{"7", "8", "report"})
}

func TestACancelledTaskNamesWhatFailedAndShowsNoOldSuccess(t *testing.T) {
	u := harness.New(t)
	u.Write("job.toml", `grid = {x = "a,b"}
key = "x"
task = [{name = "one", command = "test ! -e {x}"}, {name = "two", after-each = "one", command = "true"},
		{name = "three", after-each = "two", command = "true"}]`)
	u.Muster("run", "-f", "job.toml")
	u.Write("b", "")
	u.Start("muster", "retry", "1.one[b]", "--succeeded").Expect(1)
	u.Contains(u.Muster("why", "1.three[b]"), "stopped at task 1.one[b]")
	u.Start("muster", "retry", "1.three[b]").Expect(2, "depends on task 1.one[b]")
	task := u.Tasks("1.three[b]")[0]
	u.Equal(task.ExitCode == nil, true)
	u.Equal(*task.Earlier[0].ExitCode, 0)
}
