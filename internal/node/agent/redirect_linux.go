package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// redirects are where an attempt's standard output and error go, if not to the user. They are streams 0 and 1.
type redirects struct {
	// collected streams go to the server, for a file that it writes.
	collected [2]bool
	// files are set during the launch, and then parked.
	files [2]*os.File
	// parked has a function to close each. They stay open until the attempt has ended, as a network file system reports a
	// failed write only on closing.
	parked []func() error
	// stderrFile is where --stderr led, if the node writes it.
	stderrFile string
}

func (r *redirects) streamOf(number int) pb.Stream {
	if r.collected[number] {
		return pb.Stream_STREAM_STDOUT_FILE + pb.Stream(number)
	}
	return pb.Stream_STREAM_STDOUT + pb.Stream(number)
}

func (r *redirects) parkFiles() {
	for _, file := range r.files {
		if file != nil {
			r.parked = append(r.parked, park(file))
		}
	}
	r.files = [2]*os.File{}
}

// closeFiles calls done on the loop, with the first error.
func (at *attempt) closeFiles(done func(error)) {
	parked := at.parked
	at.parked = nil
	if len(parked) == 0 {
		done(nil)
		return
	}
	var first error
	closeAll := func() {
		for _, closeFile := range parked {
			first = cmp.Or(first, closeFile())
		}
	}
	at.agent.aside(closeAll, func() { done(first) })
}

// openFiles opens those of --stdout and --stderr that the node writes, and gives them to the process.
func (at *attempt) openFiles(process *proc.Spec, command spec.Command) (err error) {
	stdout, stderr := at.template.Stdout, at.template.Stderr
	at.collected = [2]bool{stdout.GetCollected(), stderr.GetCollected()}
	if stdout != nil && stderr != nil {
		stdoutPath := filepath.Clean(under(process.Dir, command.Stdout))
		stderrPath := filepath.Clean(under(process.Dir, command.Stderr))
		process.MergeOutput = stdoutPath == stderrPath
	}
	if stdout != nil && !stdout.Collected {
		at.files[0], err = at.openFile(process.Dir, command.Cwd, command.Stdout)
		if err != nil {
			return fmt.Errorf("cannot write --stdout: %w", err)
		}
	}
	if stderr != nil && !stderr.Collected {
		at.stderrFile = under(process.Dir, command.Stderr)
		if leadsTo(at.stderrFile, at.files[0]) {
			process.MergeOutput = true
		}
		if !process.MergeOutput {
			at.files[1], err = at.openFile(process.Dir, command.Cwd, command.Stderr)
			if err != nil {
				return fmt.Errorf("cannot write --stderr: %w", err)
			}
		}
	}
	process.Files = at.files
	return nil
}

// leadsTo finds one file under two names. The file may be nil.
func leadsTo(path string, file *os.File) bool {
	open, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(named, open)
}

// openFile makes a new file in the place of an old one, which an attempt on a silent node may still have open. dir is
// where the process runs, and cwd its --cwd.
func (at *attempt) openFile(dir, cwd, name string) (file *os.File, err error) {
	err = disk.Retry(disk.Patiently, func() error {
		file, err = at.tryToOpen(dir, cwd, name)
		return err
	})
	return file, err
}

func (at *attempt) tryToOpen(dir, cwd, name string) (*os.File, error) {
	path := under(dir, name)
	info, err := os.Stat(path)
	exists := err == nil
	if errors.Is(err, fs.ErrNotExist) {
		err = checkFolder(dir)
	}
	if err != nil {
		return nil, err
	}
	isSpecial := spec.IsDevice(path) || exists && !info.Mode().IsRegular()
	inSandbox := at.isSandboxed() && !filepath.IsAbs(name) && !filepath.IsAbs(cwd)
	continuesInPlace := exists && (inSandbox || at.task.Continuation == pb.Continuation_CONTINUATION_IN_PLACE)
	if isSpecial || continuesInPlace {
		return openToAppend(path)
	}

	keptBytes := int64(0)
	if at.task.Continuation == pb.Continuation_CONTINUATION_IN_A_COPY {
		keptBytes = math.MaxInt64
	}
	successor, err := disk.NewSuccessor(path, keptBytes, 0)
	if err != nil {
		return nil, err
	}
	if atomic.LoadInt32(&at.toldToEnd) != 0 {
		// The file system has taken so long that the old file may by now be a later attempt's.
		successor.Discard()
		return nil, errors.New("the attempt has ended")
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
