package test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

const showChoice = `echo "$MUSTER_NODE $MUSTER_ALTERNATIVE $MUSTER_CPUS [$CUDA_VISIBLE_DEVICES]"`

// withGPUAndCPUNodes has room for one task of gpuOrCPUs on each node.
func withGPUAndCPUNodes(t *testing.T) *harness.User {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("cpu", "--cpus", "16", "--gpus", "0")
	u.With("CUDA_VISIBLE_DEVICES=GPU-aa").Agent("gpu", "--cpus", "4")
	return u
}

func gpuOrCPUs(command string, more ...string) []string {
	return append([]string{command, "--or", "cpus=16", "--gpus", "1", "--cpus", "4"}, more...)
}

// choicesOf has the latest attempt's alternative by its node.
func choicesOf(u *harness.User, target string) map[string]int {
	choices := map[string]int{}
	for _, task := range u.Tasks(target) {
		if task.Alternative != nil {
			choices[task.Node] = *task.Alternative
		}
	}
	return choices
}

// bookedCPUs has those of each attempt in a record, sorted as text.
func bookedCPUs(u *harness.User, folder string) []string {
	const cpusColumn = 6
	_, rows, _ := strings.Cut(u.Read(folder+"/attempts.tsv"), "\n")
	var booked strings.Builder
	for row := range strings.Lines(rows) {
		booked.WriteString(strings.Split(row, "\t")[cpusColumn] + "\n")
	}
	return harness.SortedLines(booked.String())
}

func TestAGPUNodeAndACPUNodeBothGetWork(t *testing.T) {
	u := withGPUAndCPUNodes(t)
	open := u.Gate("gate")
	u.Muster(gpuOrCPUs("submit", "--array", "1-2", "--shell", showChoice+" >>seen; flock -s gate true")...)
	u.Equal(u.AwaitLines("seen", 2), []string{"cpu 1 16 []", "gpu 0 4 [GPU-aa]"})
	u.AwaitRunning(2)
	u.Equal(u.Status().CPUsUsed, 20.0)
	open()
	u.Muster("wait", "1")
	u.Equal(choicesOf(u, "1"), map[string]int{"gpu": 0, "cpu": 1})
	u.Contains(u.Muster("tasks", "1"), "(alternative 0)", "(alternative 1)")
	onCPUs := harness.List[client.Task](u, "tasks", "1", "-c", "alternative == 1")
	u.Equal(len(onCPUs), 1)
	monitor := u.Monitor()
	monitor.Await("/jobs/1", `cpu <span class="quiet">alternative 1</span>`)
	monitor.Await(fmt.Sprint("/jobs/1.", onCPUs[0].Index), `cpu <span class="quiet">alternative 1</span>`)

	u.Equal(u.With("MUSTER_ALTERNATIVE=7").Muster("run", "--shell", "echo ${MUSTER_ALTERNATIVE-unset}"), "unset\n")
	u.NotContains(u.Muster("tasks", "2")+u.Muster("tasks", "2", "--json")+monitor.Get("/jobs/2"), "alternative")
}

func TestTheFirstChoiceIsTakenWhenBothAreFree(t *testing.T) {
	u := withGPUAndCPUNodes(t)
	for range 3 {
		u.Equal(u.Muster(gpuOrCPUs("run", "--shell", showChoice)...), "gpu 0 4 [GPU-aa]\n")
	}
	u.Equal(u.Muster("run", "--gpus", "2", "--or", "cpus=8", "--or", "gpus=1", "--shell", showChoice), "cpu 1 8 []\n")
}

func TestAMachineWithNoGPURunsTheAlternative(t *testing.T) {
	u := harness.New(t).With("CUDA_VISIBLE_DEVICES=")
	const show = `echo "$MUSTER_ALTERNATIVE $MUSTER_CPUS $MUSTER_MEM"`
	u.Equal(u.Muster("run", "--gpus", "1", "--mem", "100", "--or", "cpus=9999", "--or", "cpus=1", "--shell", show),
		"2 1 100\n")
	u.Start("muster", "run", "--gpus", "1", "--or", "cpus=9999", "true").Expect(2, "no node or pool can hold the task")
}

func TestAlternativesThatCannotBeHonouredAreRefused(t *testing.T) {
	u := harness.New(t)
	for flags, message := range map[string]string{
		"run --or cpus=x true":                    `"x" is not an amount`,
		"run --or cpus=2 --or cpus=2 true":        "alternative 2: it is the same as alternative 1",
		"run --or cpus=2 --ranks 2 true":          "a gang cannot have alternatives",
		"run --or cpus=2 --nodes 1 true":          "a gang cannot have alternatives",
		"cluster run dask --or cpus=2 -- ./drive": "unknown flag: --or",
	} {
		u.Start(strings.Fields("muster "+flags)...).Expect(2, message)
	}
}

func TestAlternativesOutliveTheServer(t *testing.T) {
	u := withGPUAndCPUNodes(t)
	open := u.Gate("gate")
	u.Muster(gpuOrCPUs("submit", "--array", "1-2", "flock", "-s", "gate", "true")...)
	u.AwaitRunning(2)
	u.Muster(gpuOrCPUs("submit", "--require", `name == "cpu"`, "--shell", showChoice)...)
	killServer(u)
	u.Equal(choicesOf(u, "1"), map[string]int{"gpu": 0, "cpu": 1})
	u.Muster("up")
	u.AwaitRunning(2)
	u.Equal(u.Status().CPUsUsed, 20.0)
	open()
	u.Muster("wait", "1", "2")
	u.Equal(u.Muster("logs", "2"), "cpu 1 16 []\n")
	u.Equal(u.Status().CPUsUsed, 0.0)
	for _, task := range u.Tasks("1") {
		u.Equal(task.Attempts, 1)
	}
}

func TestAJobResumesWithOtherAlternatives(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "8", "--gpus", "0")
	resume := func(flags string) *harness.Command {
		return u.Start(append(strings.Fields("muster run --name j --resume "+flags), "--shell", "test $MUSTER_CPUS = 5")...)
	}
	resume("--gpus 1 --or cpus=99 --or cpus=2").Expect(1)
	resume("--gpus 1 --or cpus=3").Expect(1)
	resume("--cpus 5").Expect(0)
	task := u.Tasks("j")[0]
	got := []*int{task.Earlier[0].Alternative, task.Earlier[1].Alternative, task.Alternative}
	u.Equal(got, []*int{new(2), new(1), nil})
	u.Muster("record", "record")
	u.Equal(bookedCPUs(u, "record"), []string{"2", "3", "5"})
}

func TestAlternativesAreRecordedAndReplayed(t *testing.T) {
	u := withGPUAndCPUNodes(t)
	open := u.Gate("gate")
	u.Muster(gpuOrCPUs("submit", "--array", "1-2", "--shell", "flock -s gate true; "+showChoice)...)
	u.AwaitRunning(2)
	open()
	u.Muster("wait", "1")
	u.Muster("record", "first")
	u.Contains(u.Read("first/jobs/1.toml"), "or = ['cpus=16']")
	u.Equal(bookedCPUs(u, "first"), []string{"16", "4"})
	u.Contains(u.Muster("replay", "first", "--simulate", "--json"), `"succeeded":2`)

	u.Muster("down")
	u.Muster("up")
	u.Agent("small", "--cpus", "2", "--gpus", "0")
	u.Start("muster", "replay", "first").
		Expect(0, "its alternative 1 asks for 16 CPUs on a node, and shares the 2 that there are")
	u.Equal(u.Muster("logs", "last"), "small 1 2 []\nsmall 1 2 []\n")
	u.Muster("record", "second")
	u.Contains(u.Read("second/jobs/2.toml"), "or = ['cpus=2']")
}

func TestAlternativesFromGo(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here", "--cpus", "4", "--gpus", "0")
	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	task := client.TaskSpec{
		Command:      []string{"echo $MUSTER_ALTERNATIVE $MUSTER_CPUS $MUSTER_MEM"},
		Shell:        true,
		Needs:        client.Resources{CPUs: 2, GPUs: 1, MemoryMiB: 100, Named: map[string]int64{"licence": 1}},
		Alternatives: []client.Resources{{CPUs: 3}, {Named: map[string]int64{"licence": 0}}},
	}
	_, err = c.Submit(t.Context(), client.JobSpec{Tasks: []client.TaskSpec{task}})
	u.Check(err)
	u.Muster("wait", "1")
	u.Equal(u.Muster("logs", "1"), "2 2 100\n")
	task.Alternatives = []client.Resources{{MemoryMiB: -1}}
	u.Equal(errors.Is(client.JobSpec{Tasks: []client.TaskSpec{task}}.Check(), client.ErrInvalid), true)
}
