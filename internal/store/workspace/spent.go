package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/lazy"
)

// A run is spent if its workspace holds nothing that its user still needs. The run itself marks it so, and later runs
// remove it. They take no lock: a run belongs to whoever renames it.

const (
	// The newest KeptRuns stay, and so does each run for KeptDays after its end.
	KeptRuns = 50
	KeptDays = 7
	keptTime = KeptDays * 24 * time.Hour
	// One sweep does little, but far more than the one run that comes with it adds.
	mostExamined = 100
	mostRemoved  = 8
	// To list a large folder takes time, and loads a shared file system. So sweeps pause after one that was in vain.
	manyRuns   = 1000
	sweepPause = 10 * time.Minute

	spentFile = "spent"
	// asidePrefix starts the name of a run that is being removed. The time in that name is the removal's.
	asidePrefix = ".removing-"
)

var (
	runName = lazy.Regexp(`^\d{8}-\d{6}\.\d{3}-[a-z2-7]{4}$`)
	// firstServersFile matches all that a run's own server leaves. A claim, a later epoch or a ticket is not among that.
	firstServersFile = lazy.Regexp(
		`^(?:owner\.pem|spent|journal/000001\.log|output/[0-9a-f]{16}-000001\.out|pilots/\d+\.log)$`)
)

// MarkSpent lets later runs remove this one. They first copy printed, which may be empty, to the PrintedFolder.
func (d Dir) MarkSpent(printed []byte) error {
	// With a checksum it needs no sync: a mark that a crash has cut short counts as none.
	return os.WriteFile(d.join(spentFile), append(checksumLine(printed), printed...), 0o600)
}

func checksumLine(data []byte) []byte { return fmt.Appendf(nil, "%08x\n", crc32.ChecksumIEEE(data)) }

func (d Dir) readMark() (printed []byte, isWhole bool) {
	mark, err := os.ReadFile(d.join(spentFile))
	_, printed, _ = bytes.Cut(mark, []byte("\n"))
	return printed, err == nil && bytes.HasPrefix(mark, checksumLine(printed))
}

// Runs is the folder of the workspaces that NewRun makes.
type Runs string

// Runs returns the folder of a workspace from NewRun.
func (d Dir) Runs() Runs { return Runs(filepath.Dir(string(d))) }

// PrintedFolder has the output that removed runs had printed only to a terminal or a device.
func (r Runs) PrintedFolder() string { return filepath.Join(filepath.Dir(string(r)), "printed") }

// Sweep removes a few old runs that are spent. It reports whether it has kept anything of an old run: the whole, or
// what it had printed.
func (r Runs) Sweep(now time.Time) (hasKept bool) {
	stamp := string(r) + ".swept"
	if last, err := os.Stat(stamp); err == nil && now.Sub(last.ModTime()).Abs() < sweepPause {
		return false
	}
	entries, _ := os.ReadDir(string(r))
	removed, hasKept := r.removeSome(begunBefore(entries, now.Add(-keptTime)), now)
	if removed == 0 && len(entries) >= manyRuns {
		_ = os.WriteFile(stamp, nil, 0o600)
		_ = os.Chtimes(stamp, now, now)
	}
	return hasKept
}

// removeSome starts at random, so that runs which have to stay cannot hide the others.
func (r Runs) removeSome(names []string, now time.Time) (removed int, hasKept bool) {
	start := rand.IntN(max(1, len(names)))
	for i := 0; i < min(len(names), mostExamined) && removed < mostRemoved; i++ {
		run := Dir(filepath.Join(string(r), names[(start+i)%len(names)]))
		mark, err := os.Lstat(run.join(spentFile))
		switch {
		case err != nil:
			run.removeIfEmptiedAside()
			hasKept = hasKept || run.Exists()
		case now.Sub(mark.ModTime()) > keptTime:
			printed, err := r.remove(run, now)
			if err == nil {
				removed++
			}
			hasKept = hasKept || len(printed) > 0 || run.Exists()
		}
	}
	return removed, hasKept
}

// begunBefore lists the old runs other than the newest, and the old removals that were cut short.
func begunBefore(entries []fs.DirEntry, cutoff time.Time) []string {
	limit := cutoff.UTC().Format(nameTime)
	var names []string
	newer := 0
	for _, entry := range slices.Backward(entries) {
		name, isAside := strings.CutPrefix(entry.Name(), asidePrefix)
		if !entry.IsDir() || !runName().MatchString(name) {
			continue
		}
		if name < limit && (isAside || newer >= KeptRuns) {
			names = append(names, entry.Name())
		}
		newer++
	}
	return names
}

var errInUse = errors.New("the run has changed since it was spent")

// remove returns what it has copied to the PrintedFolder.
func (r Runs) remove(run Dir, now time.Time) (printed []byte, _ error) {
	printed, isWhole := run.readMark()
	if _, err := run.ownPaths(); err != nil || !isWhole {
		return nil, errInUse
	}
	aside := Dir(filepath.Join(string(r), asidePrefix+newName(now)))
	if err := os.Rename(string(run), string(aside)); err != nil {
		return nil, err
	}
	// A server may have started there just before the rename. None can after it.
	paths, err := aside.ownPaths()
	if err == nil {
		err = r.keepPrinted(printed)
	}
	if err != nil {
		return nil, errors.Join(err, os.Rename(string(aside), string(run)))
	}
	// The mark goes last, so that a later sweep can finish this one's work.
	for _, path := range append(paths, aside.join(spentFile), string(aside)) {
		if err := os.Remove(path); err != nil {
			return printed, err
		}
	}
	return printed, nil
}

// removeIfEmptiedAside finishes a removal that was cut short before its very last step.
func (d Dir) removeIfEmptiedAside() {
	if strings.HasPrefix(filepath.Base(string(d)), asidePrefix) {
		_ = os.Remove(string(d))
	}
}

// ownPaths lists what is in a run, but for its mark, in an order for removal. It fails if anything there is not from
// the run's own server.
func (d Dir) ownPaths() (paths []string, _ error) {
	folders := []string{d.Journal(), d.Output(), d.Pilots()}
	err := filepath.WalkDir(string(d), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == string(d) {
			return err
		}
		name := strings.TrimPrefix(path, string(d)+"/")
		isOwnFolder := entry.IsDir() && slices.Contains(folders, path)
		isOwnFile := entry.Type().IsRegular() && firstServersFile().MatchString(name)
		if !isOwnFolder && !isOwnFile {
			return errInUse
		}
		if name != spentFile {
			paths = append(paths, path)
		}
		return nil
	})
	slices.Reverse(paths)
	return paths, err
}

// keepPrinted appends to a file for each month and host. Over NFS, appends from several hosts can overwrite each other.
func (r Runs) keepPrinted(printed []byte) error {
	if len(printed) == 0 {
		return nil
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	folder := r.PrintedFolder()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	name := time.Now().UTC().Format("2006-01-") + url.PathEscape(host) + ".log"
	file, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(printed)
	return errors.Join(err, file.Sync(), file.Close(), disk.Sync(folder))
}

// NoteOnce leaves a note beside the folder, and reports whether it is the first to do so.
func (r Runs) NoteOnce(note string) bool {
	file, err := os.OpenFile(string(r)+".txt", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false
	}
	// That the file exists is all that matters.
	_, _ = file.WriteString(note + "\n")
	_ = file.Close()
	return true
}
