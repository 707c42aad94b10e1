package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// redirects are where an attempt's standard output and error go, if not to the user.
type redirects struct {
	// collected streams go to the server, for a file that it writes.
	collected [2]bool
	// files stay open until the attempt has ended, as a network file system reports a failed write only on closing.
	files [2]*os.File
	// stderrFile is where --stderr led, if the node writes it.
	stderrFile string
}

func (r *redirects) streamOf(number int) pb.Stream {
	if r.collected[number] {
		return pb.Stream_STREAM_STDOUT_FILE + pb.Stream(number)
	}
	return pb.Stream_STREAM_STDOUT + pb.Stream(number)
}

func (r *redirects) closeFiles() (err error) {
	for i, file := range r.files {
		if file != nil {
			err, r.files[i] = cmp.Or(err, file.Close()), nil
		}
	}
	return err
}

func (at *attempt) openFiles(process *proc.Spec, command spec.Command) (err error) {
	both := at.template.Stdout != nil && at.template.Stderr != nil
	process.MergeOutput = both && filepath.Clean(under(process.Dir, command.Stdout)) == filepath.Clean(under(process.Dir, command.Stderr))
	for number, redirect := range spec.Redirects(at.template) {
		name, isStderr := [2]string{command.Stdout, command.Stderr}[number], number == 1
		at.collected[number] = redirect.GetCollected()
		if redirect == nil || redirect.Collected {
			continue
		}
		if isStderr {
			at.stderrFile = under(process.Dir, name)
		}
		process.MergeOutput = process.MergeOutput || isStderr && leadsTo(at.stderrFile, at.files[0])
		if isStderr && process.MergeOutput {
			continue
		}
		inSandbox := at.folder() != at.job.directory && !filepath.IsAbs(name) && !filepath.IsAbs(command.Cwd)
		if at.files[number], err = at.openFile(process.Dir, name, inSandbox); err != nil {
			return fmt.Errorf("cannot write %s: %w", [2]string{"--stdout", "--stderr"}[number], err)
		}
	}
	process.Files = at.files
	return nil
}

// leadsTo finds one file under two names. The file may be nil.
func leadsTo(path string, file *os.File) bool {
	named, errNamed := os.Stat(path)
	open, errOpen := file.Stat()
	return errNamed == nil && errOpen == nil && os.SameFile(named, open)
}

// openFile makes a new file in the place of an old one, which an attempt on a silent node may still have open.
func (at *attempt) openFile(dir, name string, inSandbox bool) (*os.File, error) {
	path := under(dir, name)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = checkFolder(dir)
	}
	if err != nil {
		return nil, err
	}
	isSpecial := spec.IsDevice(path) || info != nil && !info.Mode().IsRegular()
	if isSpecial || info != nil && (inSandbox || at.task.Continuation == pb.Continuation_CONTINUATION_IN_PLACE) {
		return openToAppend(path)
	}
	kept := int64(0)
	if at.task.Continuation == pb.Continuation_CONTINUATION_IN_A_COPY {
		kept = math.MaxInt64
	}
	successor, err := disk.NewSuccessor(path, kept, 0)
	if err != nil {
		return nil, err
	}
	if err := successor.Publish(); err != nil {
		successor.Discard()
		return nil, err
	}
	return successor.File, nil
}

func openToAppend(path string) (*os.File, error) {
	// A named pipe with no reader must not stop the agent.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return file, unix.SetNonblock(int(file.Fd()), false)
}

// mayStart keeps a node that the server may have given up from replacing the files of its tasks' successors. If the node has not
// heard from the server lately, it asks.
func (a *agent) mayStart(task *pb.Template) bool {
	if !spec.WritesOnNode(task) {
		return true
	}
	// The wall clock also counts the time in which a machine sleeps.
	confirmed := a.outbox.confirmedAt()
	if max(time.Since(confirmed), time.Since(confirmed.Round(0))) < a.trustTime {
		return true
	}
	a.awaitsServer = true
	if a.outbox.awaitAnswer() {
		a.news.hurry()
	}
	return false
}
