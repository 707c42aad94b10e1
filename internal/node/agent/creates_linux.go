package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// staleTime is how long a shared file system is given to show a result.
const staleTime = 3 * time.Second

// A declaredResult is a path that --creates names.
type declaredResult struct {
	path string
	// old is the file that was there before the attempt, if leaving that as it is would be no result.
	old *unix.Stat_t
}

// noteResults lists what the attempt is to create.
func (at *attempt) noteResults(values placeholder.Values) {
	if len(at.template.Creates) == 0 || at.service || at.belongsToMPI() {
		return
	}
	for i, path := range at.recipe.Creates(at.folder(), values) {
		isOwn := slices.ContainsFunc(placeholder.Mentioned(string(at.template.Creates[i])), gang.IsPlaceholder)
		if !isOwn && !at.speaksForTask() {
			continue
		}
		at.declared = append(at.declared, declaredResult{path: path})
	}
}

// noteOldResults looks at them before the process starts.
func (at *attempt) noteOldResults() {
	// An attempt that goes on from saved work may find all of it done.
	if at.task.Continuation != pb.Continuation_CONTINUATION_UNSPECIFIED {
		return
	}
	for i := range at.declared {
		at.declared[i].old = oldFile(at.declared[i].path)
	}
}

// makeResultFolders makes those above the results, but not the task's own. A failure shows when the task writes there.
func (at *attempt) makeResultFolders(dir string) {
	for _, result := range at.declared {
		if checkFolder(dir) == nil {
			_ = disk.Retry(disk.Patiently, func() error { return os.MkdirAll(filepath.Dir(result.path), 0o777) })
		}
	}
}

// speaksForTask is true of a gang's first member that is no service, of its own mpiexec, and of any other task.
func (at *attempt) speaksForTask() bool {
	if at.member == 0 {
		return true
	}
	roster := at.part.roster
	first := slices.IndexFunc(roster.Members, func(m gang.Member) bool { return !roster.Roles[m.Role].Service })
	return int(at.member) == first+1
}

// oldFile returns nil for a folder or a link, whose times do not tell of what lies behind them.
func oldFile(path string) *unix.Stat_t {
	var stat unix.Stat_t
	err := disk.Retry(disk.Patiently, func() error { return unix.Lstat(path, &stat) })
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	// Where times have only whole seconds, a change within the same one would not show.
	if stat.Ctim.Nsec == 0 && time.Since(time.Unix(stat.Ctim.Unix())) < 2*time.Second {
		return nil
	}
	return &stat
}

// fault returns "" for a result that has been made.
func (r declaredResult) fault() string {
	_, err := stat(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return "did not create " + r.path
	}
	if err != nil {
		return fmt.Sprint("its result cannot be read: ", err)
	}
	var now unix.Stat_t
	if r.old != nil && unix.Lstat(r.path, &now) == nil && now.Ino == r.old.Ino && now.Ctim == r.old.Ctim {
		return fmt.Sprintf("did not write %s, which is from before: if that is meant, have it `touch` the file", r.path)
	}
	return ""
}

// lastingFault gives a shared file system time to show what another host has written, such as a member of the gang.
func (r declaredResult) lastingFault() string {
	fault := r.fault()
	folder := filepath.Dir(r.path)
	if fault == "" || !disk.IsShared(folder) {
		return fault
	}
	for began := time.Now(); fault != "" && time.Since(began) < staleTime; fault = r.fault() {
		time.Sleep(staleTime / 10)
		// NFS remembers for up to a minute that a name is missing, unless its folder is opened.
		readStart(folder, 0)
	}
	return fault
}

// checkResults looks at the files beside the agent's loop, which a slow disk must not hold up, and then delivers.
func (at *attempt) checkResults() {
	declared := at.declared
	at.declared = nil
	fault := ""
	check := func() {
		for i := 0; i < len(declared) && fault == ""; i++ {
			fault = declared[i].lastingFault()
		}
	}
	at.agent.aside(check, func() {
		if fault != "" {
			at.result.Outcome = pb.Outcome_OUTCOME_NOT_CREATED
			at.result.Detail = text.Valid(fault)
		}
		at.deliver()
	})
}
