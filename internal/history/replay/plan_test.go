package replay

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// tasksOf has a line for each batch, with its recorded job and its tasks, as in "1: 2 4".
func tasksOf(p *Plan) (lines []string) {
	for _, b := range p.Batches {
		line := fmt.Sprintf("%d:", b.Recorded.ID)
		for slot := range uint32(b.Tasks()) {
			line += " " + record.TaskName(b.Layout, slot)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestWhichTasksRunAgain(t *testing.T) {
	const (
		onlyEnded  = "only the tasks that had ended before it was cancelled run again"
		superseded = "what had not succeeded is left to the later job that ran it again"
	)
	mixed := sampleJob{file: array("1-5"), ends: "sfci-"}
	cancelled := sampleJob{file: array("1-5"), ends: "sfci-", cancelled: true}
	twoRounds := []sampleJob{{file: array("1-3"), ends: "sff"}, {file: array("2-3"), ends: "sf", replayOf: 1}}
	family := []sampleJob{{ends: "s"}, {ends: "s", parent: 1}}
	withDriver := &cluster.Request{Framework: "dask", Workers: 3, Driver: []string{"driver"}}

	for name, c := range map[string]struct {
		jobs         []sampleJob
		choice       Choice
		tasks, notes []string
	}{
		"all, however they ended": {
			jobs:  []sampleJob{mixed},
			tasks: []string{"1: 1 2 3 4 5"},
		},
		"--failed keeps the indices of all that did not succeed": {
			jobs:   []sampleJob{mixed},
			choice: Choice{Failed: true},
			tasks:  []string{"1: 2 3 4 5"},
		},
		"--failed drops a job that succeeded": {
			jobs:   []sampleJob{{ends: "s"}, {ends: "f"}},
			choice: Choice{Failed: true},
			tasks:  []string{"2: 0"},
		},
		"of a cancelled job, those that had ended": {
			jobs:  []sampleJob{cancelled},
			tasks: []string{"1: 1 2"},
			notes: []string{"job 1: " + onlyEnded},
		},
		"of a cancelled job with --failed, those that had failed": {
			jobs:   []sampleJob{cancelled},
			choice: Choice{Failed: true},
			tasks:  []string{"1: 2"},
			notes:  []string{"job 1: " + onlyEnded},
		},
		"what came after a cancelled job was cancelled too": {
			jobs:  []sampleJob{cancelled, {after: []uint32{1}}, {after: []uint32{2}}, {follows: []uint32{1}}},
			tasks: []string{"1: 1 2", "4: 0"},
			notes: []string{"job 1, 2, 3: " + onlyEnded},
		},
		"a later round has the tasks that it ran again": {
			jobs:  twoRounds,
			tasks: []string{"1: 1", "2: 2 3"},
			notes: []string{"job 1: " + superseded},
		},
		"--failed looks only at the last round": {
			jobs:   twoRounds,
			choice: Choice{Failed: true},
			tasks:  []string{"2: 3"},
			notes:  []string{"job 1: " + superseded},
		},
		"a simulation has every round": {
			jobs:   twoRounds,
			choice: Choice{Simulated: true},
			tasks:  []string{"1: 1 2 3", "2: 2 3"},
		},
		"a job that succeeded loses nothing to a later round": {
			jobs:  []sampleJob{{ends: "s"}, {ends: "s", replayOf: 1}},
			tasks: []string{"1: 0", "2: 0"},
		},
		"a task submits its own job again": {
			jobs:  family,
			tasks: []string{"1: 0"},
			notes: []string{"job 2: left to the task that submitted it"},
		},
		"a simulated task cannot submit its job": {
			jobs:   family,
			choice: Choice{Simulated: true},
			tasks:  []string{"1: 0", "2: 0"},
		},
		"a script's interpreters have no work": {
			jobs:  []sampleJob{{ends: "s", interactive: true}},
			notes: []string{"job 1: left out, as it ran the functions or the actor of a script"},
		},
		"a cluster is one task": {
			jobs:  []sampleJob{{cluster: withDriver, ends: "s"}},
			tasks: []string{"1: head"},
		},
		"--failed goes by a cluster's head": {
			jobs:   []sampleJob{{cluster: withDriver, ends: "sf"}, {cluster: withDriver, ends: "fs"}},
			choice: Choice{Failed: true},
			tasks:  []string{"2: head"},
		},
		"a cluster with no driver has no work": {
			jobs:  []sampleJob{{cluster: &cluster.Request{Framework: "dask", Workers: 3}}},
			notes: []string{"job 1: left out, as it is a cluster whose work came from outside muster"},
		},
		"a cluster cannot be simulated": {
			jobs:   []sampleJob{{cluster: withDriver, ends: "s"}},
			choice: Choice{Simulated: true},
			notes: []string{
				"job 1: left out, as a cluster's time depends on its size in a way that the record does not show",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := NewPlan(recordOf(t, c.jobs...), c.choice)
			equal(t, tasksOf(plan), c.tasks)
			equal(t, plan.Notes, c.notes)
		})
	}
}

// orderOf has an entry for each batch, as in "3 after 1 follows 2".
func orderOf(p *Plan) (entries []string) {
	for _, b := range p.Batches {
		entry := fmt.Sprint(b.Recorded.ID)
		for _, earlier := range b.After {
			entry += fmt.Sprint(" after ", earlier.Recorded.ID)
		}
		for _, earlier := range b.Follows {
			entry += fmt.Sprint(" follows ", earlier.Recorded.ID)
		}
		entries = append(entries, entry)
	}
	return entries
}

func TestTheOrderOfBatches(t *testing.T) {
	for name, c := range map[string]struct {
		jobs   []sampleJob
		choice Choice
		want   []string
	}{
		"by id": {
			jobs: []sampleJob{{}, {}, {after: []uint32{1}, follows: []uint32{2}}, {after: []uint32{1, 3}}},
			want: []string{"1", "2", "3 after 1 follows 2", "4 after 1 after 3"},
		},
		"a job that was resumed to come after a later one": {
			jobs: []sampleJob{{after: []uint32{3}}, {}, {}, {follows: []uint32{1, 2}}},
			want: []string{"2", "3", "1 after 3", "4 follows 1 follows 2"},
		},
		"a job that is left out passes on what it followed, once": {
			jobs: []sampleJob{{}, {follows: []uint32{1}, interactive: true}, {follows: []uint32{2}}, {}},
			want: []string{"1", "3 follows 1", "4"},
		},
		"nothing waits for a job that need not run again": {
			jobs:   []sampleJob{{ends: "s"}, {ends: "f", after: []uint32{1}}},
			choice: Choice{Failed: true},
			want:   []string{"2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, orderOf(NewPlan(recordOf(t, c.jobs...), c.choice)), c.want)
		})
	}
}

func TestPartOfAGraphKeepsItsItemsAndWaitsOnlyForWhatRunsAgain(t *testing.T) {
	graph := table{"task": []any{
		table{"name": "fetch", "command": "true"},
		table{"name": "align", "command": []any{"align", "{}"}, "each": "items", "after": "fetch"},
		table{"name": "merge", "command": "true", "after": []any{"fetch", "align"}},
	}}
	r := recordOf(t, sampleJob{file: graph, ends: "sfsf-"})
	before := proto.CloneOf(r.Jobs[0].Spec)
	plan := NewPlan(r, Choice{Failed: true})
	equal(t, tasksOf(plan), []string{"1: align[0] align[2] merge"})

	b := plan.Batches[0]
	align, merge := b.Spec.Groups[0], b.Spec.Groups[1]
	equal(t, itemsOf(align), []string{"/data/a", "/data/c"})
	equal(t, len(align.After), 0)
	equal(t, merge.After, []string{"align"})
	equal(t, []uint32{b.RecordedSlot(0), b.RecordedSlot(1), b.RecordedSlot(2)}, []uint32{1, 3, 4})
	if !proto.Equal(r.Jobs[0].Spec, before) {
		t.Error("planning has changed the record")
	}
}

func TestEveryRoundHasTheLineageOfTheFirst(t *testing.T) {
	r := recordOf(t, sampleJob{ends: "s"}, sampleJob{ends: "s", replayOf: 1}, sampleJob{ends: "s"})
	var lineages []string
	for _, b := range NewPlan(r, Choice{}).Batches {
		lineages = append(lineages, b.Spec.ReplayOf)
	}
	const began = " of 2001-09-09T01:46:40Z"
	equal(t, lineages, []string{"job 1" + began, "job 1" + began, "job 3" + began})
}

func TestTheJobPlaceholderKeepsItsRecordedNumber(t *testing.T) {
	file := table{"command": []any{"echo", "{job}.{index}"}, "stdout": "out-{job}", "stage-out": "r{job}:/keep/{job}"}
	plan := NewPlan(recordOf(t, sampleJob{}, sampleJob{file: file}), Choice{})
	task := plan.Batches[1].Spec.Groups[0].Template
	got := text.Strings([][]byte{task.Command[1], task.Stdout.Path, task.StageOut[0].Source, task.StageOut[0].Target})
	equal(t, got, []string{"2.{index}", "out-2", "r2", "/keep/2"})
}

func TestOnlyAWholeJobEmptiesTheFileThatItsTasksShare(t *testing.T) {
	r := recordOf(t, sampleJob{file: table{"command": "true", "array": "1-3", "stdout": "all.txt"}, ends: "sfs"})
	stdout := func(choice Choice) *pb.Redirect {
		return NewPlan(r, choice).Batches[0].Spec.Groups[0].Template.Stdout
	}
	if whole := stdout(Choice{}); !whole.Collected || !whole.Fresh {
		t.Errorf("the whole job has %v", whole)
	}
	if part := stdout(Choice{Failed: true}); !part.Collected || part.Fresh {
		t.Errorf("the failed task has %v", part)
	}
}

func TestAGangsRolesMoveToItsPool(t *testing.T) {
	plan := planOf(t, table{"command": "true", "ranks": 2, "pool": "old"})
	plan.ChoosePools(PoolName)
	task := plan.Batches[0].Spec.Groups[0].Template
	equal(t, []string{task.Pool, task.Gang.Roles[0].Template.Pool}, []string{"replay-old", "replay-old"})
}

func itemsOf(group *pb.Group) (items []string) {
	for number := range group.Items.Rows {
		items = append(items, string(spec.Row(group.Items, number)[0]))
	}
	return items
}

func TestABadItemIsNamedByItsRecordedIndex(t *testing.T) {
	r := recordOf(t, sampleJob{file: table{"command": []any{"x", "{}"}, "each": "items"}, ends: "ssf"})
	check(t, NewPlan(r, Choice{Failed: true}).CheckValues())

	r.Jobs[0].Spec.Groups[0].Items.Rows[2] = spec.PackRow("", nil)
	err := NewPlan(r, Choice{Failed: true}).CheckValues()
	if !strings.HasPrefix(fmt.Sprint(err), "job 1 of the record: the item of index 2: ") {
		t.Error(err)
	}
}
