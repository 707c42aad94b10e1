package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// spentRuns makes count runs that have just ended, and then the newest KeptRuns. Each has printed its number.
func spentRuns(t *testing.T, count int) (Runs, []Dir) {
	runs := Runs(filepath.Join(t.TempDir(), "runs"))
	var dirs []Dir
	for i := range count + KeptRuns {
		began := time.Now().UTC().Add(time.Duration(i-1000) * time.Second)
		dir := Dir(filepath.Join(string(runs), began.Format(nameTime)+"abcd"))
		write(t, dir.join("journal", "000001.log"), "facts")
		write(t, dir.join("output", "0000000000000001-000001.out"), "output")
		if err := dir.MarkSpent(fmt.Appendf(nil, "<%d>", i)); err != nil {
			t.Fatal(err)
		}
		dirs = append(dirs, dir)
	}
	return runs, dirs
}

func later() time.Time { return time.Now().AddDate(0, 0, KeptDays+1) }

func expectEntries(t *testing.T, runs Runs, want int) {
	t.Helper()
	if entries, err := os.ReadDir(string(runs)); len(entries) != want || err != nil {
		t.Fatalf("got %d entries, %v; want %d", len(entries), err, want)
	}
}

func TestSweepsAtOnceLeaveTheNewestAndCopyEachOutputOnce(t *testing.T) {
	const old = 40
	runs, dirs := spentRuns(t, old)
	runs.Sweep(time.Now())
	expectEntries(t, runs, old+KeptRuns)

	var sweeps sync.WaitGroup
	for range old {
		sweeps.Go(func() { runs.Sweep(time.Now().AddDate(0, 0, KeptDays).Add(-time.Minute)) })
	}
	sweeps.Wait()
	// They began long enough ago, but have not ended so.
	expectEntries(t, runs, old+KeptRuns)

	now := later()
	for range old {
		sweeps.Go(func() { runs.Sweep(now) })
	}
	sweeps.Wait()
	expectEntries(t, runs, KeptRuns)
	logs, _ := filepath.Glob(filepath.Join(runs.PrintedFolder(), "*"))
	printed, _ := os.ReadFile(logs[0])
	for i, dir := range dirs {
		copies := strings.Count(string(printed), fmt.Sprintf("<%d>", i))
		if isOld := i < old; dir.Exists() == isOld || isOld && copies != 1 {
			t.Errorf("run %d: exists is %t, and its output has %d copies", i, dir.Exists(), copies)
		}
	}
}

func TestARunThatHasChangedStays(t *testing.T) {
	changes := []string{
		"notes.txt", "output/mine.out", "pilots/results/a", "server.json", "journal/000002.claim", "journal/000002.log",
		"pilots/1.ticket", spentFile,
	}
	runs, dirs := spentRuns(t, len(changes)+2)
	for i, name := range changes {
		write(t, dirs[i].join(name), "")
	}
	unmarked, linked := dirs[len(changes)], dirs[len(changes)+1]
	moved := filepath.Join(t.TempDir(), "moved")
	err := errors.Join(
		os.Remove(unmarked.join(spentFile)), os.Rename(string(linked), moved), os.Symlink(moved, string(linked)))
	if err != nil {
		t.Fatal(err)
	}
	if !runs.Sweep(later()) {
		t.Error("it has not said that it keeps some")
	}
	for _, dir := range dirs {
		if _, err := os.Stat(dir.join("output", "0000000000000001-000001.out")); err != nil {
			t.Error(err)
		}
	}
}

func TestARunStaysIfItsOutputCannotBeCopied(t *testing.T) {
	runs, dirs := spentRuns(t, 1)
	write(t, runs.PrintedFolder(), "in the way")
	runs.Sweep(later())
	if !dirs[0].Exists() {
		t.Error("it is gone")
	}
}

func TestARemovalThatWasCutShortIsFinished(t *testing.T) {
	runs, dirs := spentRuns(t, 1)
	aside := func() string { return filepath.Join(string(runs), asidePrefix+newName(time.Now())) }
	err := errors.Join(os.RemoveAll(dirs[0].Journal()), os.Rename(string(dirs[0]), aside()), os.Mkdir(aside(), 0o700))
	if err != nil {
		t.Fatal(err)
	}
	runs.Sweep(time.Now())
	expectEntries(t, runs, KeptRuns+2)
	runs.Sweep(later())
	expectEntries(t, runs, KeptRuns)
}

func TestALargeFolderWithNothingToRemoveIsLeftForAWhile(t *testing.T) {
	runs, dirs := spentRuns(t, 1)
	for i := range manyRuns {
		write(t, filepath.Join(string(runs), fmt.Sprint(i)), "")
	}
	now := later()
	write(t, dirs[0].join("notes.txt"), "")
	runs.Sweep(now)
	if err := os.Remove(dirs[0].join("notes.txt")); err != nil {
		t.Fatal(err)
	}
	if runs.Sweep(now); !dirs[0].Exists() {
		t.Fatal("it has swept again at once")
	}
	if runs.Sweep(now.Add(2 * sweepPause)); dirs[0].Exists() {
		t.Fatal("it has not swept again")
	}
}
