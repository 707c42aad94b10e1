package record

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// TestMain makes rapid's checks few and repeatable, unless flags say otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "60")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type table = map[string]any

// everyKind has a job of each kind, with every setting, and with a result of odd wherever the user types text.
func everyKind(t rapid.TB, odd func() string) (jobs []*pb.JobSpec) {
	items := map[string]*pb.Items{
		"lines": {Rows: [][]byte{spec.PackRow("", nil), spec.PackRow(odd(), nil), spec.PackRow(" ", nil)}},
		"rows":  {Columns: []string{"a b", "c"}, Rows: [][]byte{spec.PackRow(odd(), []string{odd(), ""})}},
	}
	readItems := func(file string, entry *pb.Group) error {
		entry.Items = proto.CloneOf(items[file])
		return nil
	}
	for _, file := range []table{
		{"command": []any{"x" + odd(), odd(), ""}},
		{
			"name": "all", "max-running": 3, "max-fails": 2, "clean-env": true, "command": "x" + odd(), "array": "1-9:2,20",
			"pin": true, "retries": 2, "priority": -3, "pool": "p", "require": `site == "x"`,
			"cpus": 0.125, "gpus": 2, "mem": "1537M", "resource": "licence=1",
			"time": "5400.001s", "min-time": "0s", "grace": "0s", "signal": "USR1@12.5s",
			"env": []any{"A=" + odd(), "A=2"}, "cwd": "c" + odd(), "stdout": "o" + odd(), "stderr": "e" + odd(),
			"image": "i" + odd(), "volume": []any{"a:/b:ro", "/c"}, "pull": true,
			"stage-in": []any{`a\:b:c`, "/d"}, "stage-out": "e:/f/",
		},
		{"task": []any{
			table{
				"name": "lines", "command": []any{"x", "{}"}, "shell": true, "each": "lines",
				"at-most-once": true, "max-running": 1,
			},
			table{"name": "rows", "command": []any{"x"}, "after": "lines", "each": "rows"},
			table{"name": "mpi", "command": []any{"x"}, "nodes": 2, "mpi": true, "own-mpiexec": false},
			table{"name": "roles", "command": "x", "env": "A=1", "gpus": 1, "own-gpus": true, "role": []any{
				table{
					"name": "ps", "service": true, "command": []any{"x"},
					"cpus": 2, "gpus": 0, "mem": "1G", "soft-mem": true,
				},
				table{"name": "worker", "ranks": 2, "env": "B=" + odd(), "image": "i"},
				table{"name": "none", "ranks": 0},
			}},
		}},
	} {
		input := jobinput.Input{File: "job", Table: file, ReadItems: readItems, Unchecked: true}
		job, err := input.Job()
		check(t, err)
		jobs = append(jobs, job)
	}
	spark := &pb.JobSpec{}
	check(t, cluster.Request{
		Framework: "spark", Workers: 3, MinWorkers: 2, Worker: &pb.Resources{MilliCpus: 2000},
		NoAuth: true, Time: time.Hour, Driver: []string{"x" + odd()},
	}.Fill(spark))
	check(t, origin.Complete(spark))
	return append(jobs, spark)
}

// sample has the jobs of everyKind, with two attempts for each task.
func sample(t rapid.TB, odd func() string) *Record {
	r := &Record{
		Began: time.Unix(1e9, 0).UTC(),
		Until: 2 * time.Hour,
		Pools: []*pb.PoolSpec{{
			Name: "p", System: "local", Nodes: 1, MaxPilots: 2, Idle: 1e9, Resources: &pb.Resources{MilliCpus: 2000},
			Setup: []byte(odd()), NativeArguments: [][]byte{[]byte(odd())}, Attributes: map[string]string{"a.b": "c"},
		}},
		Pilots: []Pilot{{
			ID: 1, Nodes: 1, Pool: "p", System: "local", Started: time.Second, Ended: Never,
			Held: resource.Amount{MilliCPUs: 3000, MilliGPUs: 1000},
		}},
		Nodes: []Node{{
			ID: 1, Pilot: 1, Name: "n", Offer: resource.Amount{MilliCPUs: 1500, MemoryMiB: 7},
			Joined: time.Second, Left: time.Hour, Limit: 2 * time.Hour,
		}},
	}
	for i, jobSpec := range everyKind(t, odd) {
		jobSpec.Directory = []byte("/" + odd())
		job := &Job{
			ID: i + 1, Spec: jobSpec, Layout: spec.NewLayout(jobSpec), Parent: i / 3, Cancelled: i == 1,
			Submitted: time.Duration(i) * time.Millisecond, Finished: Never,
		}
		if i > 0 {
			job.Tasks = &view.Counts{Tasks: 15, Waiting: 1, Running: 2, Succeeded: 3, Failed: 4, Cancelled: 5}
			job.After = ranges.Set{ranges.One(1)}
			job.Follows = ranges.Set{{Start: 1, End: uint32(i + 1)}}
		}
		tasks := job.Layout.Size()
		if jobSpec.Cluster != nil {
			// All of a cluster's workers are read back as its first.
			tasks = 2
		}
		for slot := range tasks {
			for _, state := range []State{Interrupted, Failed} {
				job.Attempts = append(job.Attempts, Attempt{
					Slot: slot, ExitCode: int32(slot) - 1, State: state, Nodes: []uint32{1, 2},
					Start: -time.Microsecond, Duration: time.Minute, CPUTime: time.Second,
					MilliCPUs: 250, MilliGPUs: 500, PeakKiB: 9, Reason: "<" + odd() + ">",
				})
			}
		}
		r.Jobs = append(r.Jobs, job)
	}
	return r
}

// oddText is made of what TOML, a table or an editor might take for something else.
var oddText = rapid.Map(
	rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", " ", "'", `"`, `\`, `\e`, "\t", "\n", "\r\n", "\r", "\xff", "%41", "é", "\ufeff", "\ufffd", "\x7f", "\x1a",
		"#", "'''", "=", "$x", "\u0085",
	}), 0, 4),
	func(pieces []string) string { return strings.Join(pieces, "") })

func TestWhatIsWrittenIsReadBackExactly(t *testing.T) {
	comparison := cmp.Options{
		protocmp.Transform(),
		cmp.Comparer(func(a, b *spec.Layout) bool { return a.Size() == b.Size() }),
		cmp.Comparer(func(a, b resource.Amount) bool { return a.String() == b.String() }),
	}
	newFolder := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		want := sample(t, func() string { return oddText.Draw(t, "text") })
		// The part of a job that --failed has run keeps its indices.
		part := want.Jobs[2]
		part.Spec.Groups[0].Array = []*pb.IndexRange{{First: 4, Last: 5, Step: 1}, {First: 9, Last: 9, Step: 1}}
		part.Layout = spec.NewLayout(part.Spec)

		dir := newFolder()
		check(t, want.Write(dir))
		got, err := Read(dir)
		check(t, err)
		if difference := cmp.Diff(want, got, comparison); difference != "" {
			t.Fatalf("-want +got:\n%s", difference)
		}
	})
}

func sampleFiles(t testing.TB) fstest.MapFS {
	dir := t.TempDir()
	files := fstest.MapFS{}
	check(t, sample(t, func() string { return "x" }).Write(dir))
	names, _ := filepath.Glob(dir + "/*/*")
	for _, name := range append(names, dir+"/"+ManifestFile, dir+"/"+attemptsFile) {
		data, err := os.ReadFile(name)
		check(t, err)
		files[strings.TrimPrefix(name, dir+"/")] = &fstest.MapFile{Data: data}
	}
	return files
}

func TestAFaultIsNamedWithItsFileAndLine(t *testing.T) {
	for _, c := range []struct{ file, old, edited, cause string }{
		{ManifestFile, "format = 2", "format = 3\nnovel = 1", "upgrade muster"},
		{ManifestFile, "follows = '1-2'", "folows = '1-2'", `"folows" is not a key`},
		{ManifestFile, "follows = '1-2'", "follows = '1-3'", "only jobs before job 3"},
		{ManifestFile, "follows = '1-2'", "follows = 2", "follows: it must be text in quotes"},
		{ManifestFile, "until = 7200.0", "until = inf", "out of range"},
		{ManifestFile, "id = 3", "id = 2", "3 or more"},
		{ManifestFile, "'jobs/2.toml'", "'jobs/gone.toml'", "gone.toml: file does not exist"},
		{ManifestFile, "'jobs/2.toml'", "'../2.toml'", "outside the record"},
		{ManifestFile, "folder = '/x'", "folder = 'x'", "not an absolute path"},
		{ManifestFile, "mem = '7M'", "mem = 'lots'", "mem:"},
		{ManifestFile, "time = '2h'", "time = '2'", "ambiguous"},
		{ManifestFile, "left = 3600.0", "left = nan", "out of range"},
		{ManifestFile, "name = 'n'", "name = “n”", "curly quote"},
		{ManifestFile, "attempts = 30", "attempts = 31", "cut short"},
		{"jobs/2.toml", "retries = 2", "retires = 2", `did you mean "retries"`},
		{"jobs/3.toml", "after = ['lines']", "after = ['line']", "no task has that name"},
		{"jobs/3-items-2.tsv", "x\tx\t", "x\tx", "3 cells, and the heading 4"},
		{"jobs/3-items-1.tsv", "\tx", "\t" + `C:\data`, `\d is no escape`},
		{attemptsFile, "exit_code", "code", `lacks the column "exit_code"`},
		{attemptsFile, "\tfailed", "\tfine", `state: "fine"`},
		{attemptsFile, "\t60\t0.5\n", "\t1,5\t0.5\n", `seconds: "1,5"`},
		{attemptsFile, "\t60\t0.5\n", "\t60\t-1\n", `gpus: "-1"`},
		{attemptsFile, "\t1 2", "\t1\x01\x012", "nodes:"},
	} {
		files := sampleFiles(t)
		before, after, found := strings.Cut(string(files[c.file].Data), c.old)
		if !found {
			t.Fatalf("%s has no %q", c.file, c.old)
		}
		files[c.file].Data = []byte(before + c.edited + after)
		line := 1 + strings.Count(before, "\n")
		_, err := readFrom(files, "r")
		got := fmt.Sprint(err)
		place := fmt.Sprintf("r/%s:%d: ", c.file, line)
		if !strings.Contains(got, place) || !strings.Contains(got, c.cause) {
			t.Errorf("%q: got %q, want %q and %q", c.edited, got, place, c.cause)
		}
	}
}

// edit replaces the first place that has a text.
func edit(file *fstest.MapFile, old, edited string) {
	file.Data = []byte(strings.Replace(string(file.Data), old, edited, 1))
}

func TestTasksMayBeEditedAway(t *testing.T) {
	files := sampleFiles(t)
	edit(files["jobs/2.toml"], "1-9:2,20", "9-10")
	r, err := readFrom(files, "r")
	check(t, err)
	if job := r.Jobs[1]; job.Last(0).ExitCode != 3 || job.Last(1).State != "" {
		t.Error(job.Attempts)
	}
	if !strings.Contains(r.Warnings[0], `r/attempts.tsv:4: job 2 has no task "1"; passing over 10 rows`) {
		t.Error(r.Warnings)
	}
}

func TestBlankLinesAndAHeadingsCaseMeanNothing(t *testing.T) {
	files := sampleFiles(t)
	edit(files[attemptsFile], "job\t", " \nJob \t")
	files[attemptsFile].Data = append(files[attemptsFile].Data, "\t\t\n"...)
	files["jobs/3-items-2.tsv"].Data = append(files["jobs/3-items-2.tsv"].Data, "\t\t\r\n \n"...)
	r, err := readFrom(files, "r")
	check(t, err)
	if job := r.Jobs[2]; job.Layout.Size() != 6 || len(job.Attempts) != 12 {
		t.Errorf("%d tasks, %d attempts", job.Layout.Size(), len(job.Attempts))
	}
}

func TestASpreadsheetsQuotesAreNotPartOfACell(t *testing.T) {
	for format, want := range map[int]string{1: `"5"" disk, new"`, 2: `5" disk, new`} {
		var got string
		heading := func([]string) error { return nil }
		row := func(_ int, cells []string) error {
			got = cells[0]
			return nil
		}
		r := &reader{format: format}
		check(t, r.readTable("f", []byte("a\n"+`"5"" disk, new"`), heading, row))
		if got != want {
			t.Errorf("format %d gave %s", format, got)
		}
	}
}

func TestAPasswordInAPoolsAddressIsLeftOut(t *testing.T) {
	arguments := []string{"--master=zk://me:secret@host:2181/mesos"}
	entry := poolEntryOf(&pb.PoolSpec{NativeArguments: text.Bytes(arguments)})
	if got := entry.Arguments[0]; got != "--master=zk://me:PASSWORD@host:2181/mesos" {
		t.Error(got)
	}
}

func TestMakespanLeavesOutPauses(t *testing.T) {
	if got := Makespan([]Span{{100, 101, 110}, {0, 5, 20}, {10, 20, 30}, {12, 13, 14}}); got != 25+10 {
		t.Error(got)
	}
}

func FuzzRead(f *testing.F) {
	whole := sampleFiles(f)
	for name, file := range whole {
		f.Add(name, file.Data)
	}
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		files := maps.Clone(whole)
		if files[name] != nil {
			files[name] = &fstest.MapFile{Data: data}
		}
		r, err := readFrom(files, "r")
		if err != nil {
			if _, placed := errors.AsType[*text.LineError](err); !placed {
				t.Fatalf("%v names no file", err)
			}
			return
		}
		for _, job := range r.Jobs {
			check(t, spec.Check(job.Spec))
			for _, attempt := range job.Attempts {
				if attempt.Slot >= job.Layout.Size() {
					t.Fatalf("job %d has no slot %d", job.ID, attempt.Slot)
				}
			}
		}
	})
}
