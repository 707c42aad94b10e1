package collect

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// A fixture is job 1, an array whose tasks all have the --stdout file "out", with an output log and a Writer.
type fixture struct {
	t      *testing.T
	spec   *pb.JobSpec
	path   string
	writer *Writer
	// found stands in for the journal's record of the lengths that files had before the job.
	found map[string]int64

	logDir string
	log    output.Buffer
}

func newFixture(t *testing.T, stdout *pb.Redirect) *fixture {
	f := &fixture{t: t, found: map[string]int64{}, logDir: t.TempDir(), log: output.Buffer{Position: output.Start}}
	folder, err := filepath.EvalSymlinks(t.TempDir())
	f.check(err)
	f.path = filepath.Join(folder, "out")
	stdout.Path = []byte("out")
	stdout.Collected = true
	f.spec = &pb.JobSpec{Directory: []byte(folder), Groups: []*pb.Group{{
		Template: &pb.Template{Command: text.Bytes([]string{"true"}), Stdout: stdout},
		Array:    []*pb.IndexRange{{First: 0, Last: 9, Step: 1}},
	}}}
	f.restart()
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// restart makes a writer that knows nothing, as a new server has.
func (f *fixture) restart() {
	f.writer = &Writer{
		MayPublish: func() error { return nil },
		StoreFound: func(_ uint32, path string, length int64) error {
			f.found[path] = length
			return nil
		},
	}
}

// add puts a block in the log, and returns the attempt with that as its newest.
func (f *fixture) add(attempt Attempt, member uint32, stream pb.Stream, data string) Attempt {
	attempt.Output = f.log.Append(output.Block{
		Job: 1, Slot: attempt.Slot, Attempt: attempt.Number, Member: member, Stream: stream,
		Previous: attempt.Output, Data: []byte(data),
	})
	return attempt
}

func (f *fixture) print(attempt Attempt, data string) Attempt {
	return f.add(attempt, 0, pb.Stream_STREAM_STDOUT_FILE, data)
}

func firstAttempt(slot uint32) Attempt { return Attempt{Slot: slot, Number: 1, First: 1} }

// tryWrite returns the problems of the tasks that have ended, with "" for those that have none.
func (f *fixture) tryWrite(update Update) []string {
	f.t.Helper()
	logWriter := output.NewWriter(f.logDir, 1)
	f.check(logWriter.Store(f.log))
	f.check(logWriter.Close())
	reader := output.NewReader(f.logDir, f.log.End())
	defer reader.Close()
	update.Job = 1
	update.Spec = f.spec
	update.Found = maps.Clone(f.found)
	return slices.Sorted(maps.Keys(f.writer.Write(update, reader)))
}

func (f *fixture) write(update Update) {
	f.t.Helper()
	if problems := strings.Join(f.tryWrite(update), ""); problems != "" {
		f.t.Fatal(problems)
	}
}

func (f *fixture) expect(want string) {
	f.t.Helper()
	got, err := os.ReadFile(f.path)
	f.check(err)
	if string(got) != want {
		f.t.Fatalf("the file has %q, want %q", got, want)
	}
}

func TestEachTasksOutputIsWholeAndInTheOrderOfTheirEnds(t *testing.T) {
	f := newFixture(t, &pb.Redirect{Fresh: true})
	f.check(os.WriteFile(f.path, []byte("of another job\n"), 0o600))
	a := f.print(firstAttempt(0), "a1\n")
	b := f.print(firstAttempt(1), "b1\n")
	a = f.add(a, 0, pb.Stream_STREAM_STDERR, "not for the file\n")
	b = f.print(b, "b2\n")
	a = f.print(a, "a2\n")

	f.write(Update{Ended: []Attempt{b}, Running: []Attempt{a}})
	f.expect("b1\nb2\n")
	f.write(Update{Ended: []Attempt{a}})
	f.expect("b1\nb2\na1\na2\n")
}

func TestAFileThatHasChangedIsWrittenAnew(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"removed":  os.Remove,
		"cut":      func(path string) error { return os.Truncate(path, 1) },
		"replaced": func(path string) error { return os.WriteFile(path, []byte("something else\n"), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, &pb.Redirect{Fresh: true})
			f.write(Update{Ended: []Attempt{f.print(firstAttempt(0), "a\n")}})
			f.check(change(f.path))
			f.write(Update{Ended: []Attempt{f.print(firstAttempt(1), "b\n")}})
			f.expect("a\nb\n")
		})
	}
}

func TestANewWriterKeepsWhatTheFileHadBeforeTheJobAndRepeatsNothing(t *testing.T) {
	f := newFixture(t, &pb.Redirect{})
	f.check(os.WriteFile(f.path, []byte("before\n"), 0o600))
	a := f.print(firstAttempt(0), "a\n")
	b := f.print(firstAttempt(1), "b\n")
	c := f.print(firstAttempt(2), "c\n")
	f.write(Update{Ended: []Attempt{a, b, c}})
	f.expect("before\na\nb\nc\n")

	// The server died before it had stored that the file has the last task's output.
	f.restart()
	f.write(Update{Earlier: []Attempt{b, a}, Ended: []Attempt{c}})
	f.expect("before\na\nb\nc\n")
}

func TestANewRoundDropsTheOutputOfTasksThatRunAgain(t *testing.T) {
	f := newFixture(t, &pb.Redirect{Fresh: true})
	failed := f.print(firstAttempt(0), "failed\n")
	other := f.print(firstAttempt(1), "other\n")
	f.write(Update{Ended: []Attempt{failed, other}})
	if !f.writer.Knows(1, 0) || f.writer.Knows(1, 1) {
		t.Fatal("the writer must know round 0, and only that")
	}

	retried := f.print(Attempt{Slot: 0, Number: 2, First: 2}, "retried\n")
	f.write(Update{Round: 1, Earlier: []Attempt{other}, Ended: []Attempt{retried}})
	f.expect("other\nretried\n")

	f.write(Update{Round: 1, Finished: true})
	if f.writer.Knows(1, 1) {
		t.Error("the writer keeps a job that has finished")
	}
}

func TestALiveFileGrowsAndStartsOverWithANewAttempt(t *testing.T) {
	f := newFixture(t, &pb.Redirect{Fresh: true, Live: true})
	attempt := f.print(firstAttempt(0), "1\n")
	f.write(Update{Running: []Attempt{attempt}})
	f.expect("1\n")
	f.write(Update{Running: []Attempt{f.print(attempt, "2\n")}})
	f.expect("1\n2\n")

	f.write(Update{Ended: []Attempt{f.print(Attempt{Slot: 0, Number: 2, First: 2}, "again\n")}})
	f.expect("again\n")
}

func TestTheMembersOfAGangDoNotMixWithinALine(t *testing.T) {
	f := newFixture(t, &pb.Redirect{Fresh: true})
	group := f.spec.Groups[0]
	group.Template = &pb.Template{Gang: &pb.Gang{Roles: []*pb.Role{{Name: "worker", Size: 2, Template: group.Template}}}}
	attempt := firstAttempt(0)
	attempt.Parts = []*pb.Part{{Counts: []uint32{2}}}
	attempt = f.add(attempt, 1, pb.Stream_STREAM_STDOUT_FILE, "one ")
	attempt = f.add(attempt, 2, pb.Stream_STREAM_STDOUT_FILE, "two\nno newline")
	attempt = f.add(attempt, 1, pb.Stream_STREAM_STDOUT_FILE, "goes on\n")
	attempt = f.add(attempt, 0, pb.Stream_STREAM_END, "")

	f.write(Update{Ended: []Attempt{attempt}})
	f.expect("two\none goes on\nno newline")
}

func TestAReplacedServerLeavesTheFileAlone(t *testing.T) {
	f := newFixture(t, &pb.Redirect{Fresh: true})
	f.check(os.WriteFile(f.path, []byte("of the new server\n"), 0o600))
	f.writer.MayPublish = func() error { return errors.New("replaced") }

	problems := f.tryWrite(Update{Ended: []Attempt{f.print(firstAttempt(0), "a\n")}})
	if !slices.Equal(problems, []string{"replaced"}) {
		t.Errorf("the problems are %q", problems)
	}
	f.expect("of the new server\n")
	if entries, _ := os.ReadDir(filepath.Dir(f.path)); len(entries) != 1 {
		t.Errorf("a draft is left: %v", entries)
	}
}

func TestAFolderInTheFilesPlaceIsRefusedAndFailsItsTasks(t *testing.T) {
	f := newFixture(t, &pb.Redirect{Fresh: true})
	f.check(CheckPlaces(f.spec))
	f.check(os.Mkdir(f.path, 0o700))
	if err := CheckPlaces(f.spec); err == nil || !strings.Contains(err.Error(), "not a plain file") {
		t.Errorf("the check gave %v", err)
	}

	problems := f.tryWrite(Update{Ended: []Attempt{f.print(firstAttempt(0), "a\n")}})
	if len(problems) != 1 || !strings.Contains(problems[0], f.path) {
		t.Errorf("the problems are %q", problems)
	}
}
