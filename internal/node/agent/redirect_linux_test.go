package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// redirect opens the files of an attempt that runs in its job's folder. A name of "" is no redirect.
func redirect(at *attempt, stdout, stderr string) (*proc.Spec, error) {
	if stdout != "" {
		at.template.Stdout = &pb.Redirect{Path: []byte(stdout)}
	}
	if stderr != "" {
		at.template.Stderr = &pb.Redirect{Path: []byte(stderr)}
	}
	process := &proc.Spec{Dir: at.job.directory}
	return process, at.openFiles(process, spec.Command{Stdout: stdout, Stderr: stderr})
}

func parkAndClose(t *testing.T, at *attempt) {
	at.parkFiles()
	for _, closeFile := range at.parked {
		check(t, closeFile())
	}
}

func TestWhatAnAttemptKeepsOfItsPredecessorsFile(t *testing.T) {
	// The predecessor may still run on a silent node. It writes "late" after its successor has started.
	for continuation, want := range map[pb.Continuation]string{
		0:                                      "new",
		pb.Continuation_CONTINUATION_IN_A_COPY: "old new",
		pb.Continuation_CONTINUATION_IN_PLACE:  "old late new",
	} {
		t.Run(continuation.String(), func(t *testing.T) {
			a := newTestAgent(t)
			write := func(process *proc.Spec, data string) {
				_, err := process.Files[0].WriteString(data)
				check(t, err)
			}
			first := a.addAttempt(&pb.Template{})
			predecessor, err := redirect(first, "new/folder/out", "")
			check(t, err)
			write(predecessor, "old ")

			second := a.addAttempt(&pb.Template{})
			second.task.Continuation = continuation
			successor, err := redirect(second, "new/folder/out", "")
			check(t, err)
			write(predecessor, "late ")
			write(successor, "new")
			parkAndClose(t, first)
			parkAndClose(t, second)

			got, err := os.ReadFile(filepath.Join(second.job.directory, "new/folder/out"))
			check(t, err)
			expect(t, "content", string(got), want)
		})
	}
}

func TestOneFileUnderTwoNamesIsOpenedOnce(t *testing.T) {
	for stderr, merged := range map[string]bool{"out": true, "./x/../out": true, "link": true, "err": false} {
		at := newTestAgent(t).addAttempt(&pb.Template{})
		check(t, os.Symlink("out", filepath.Join(at.job.directory, "link")))
		process, err := redirect(at, "out", stderr)
		check(t, err)
		expect(t, stderr+" is merged", process.MergeOutput, merged)
		expect(t, stderr+" has a file of its own", process.Files[1] != nil, !merged)
		parkAndClose(t, at)
	}
}

func TestAFileThatCannotBeWrittenIsNamedByItsFlag(t *testing.T) {
	at := newTestAgent(t).addAttempt(&pb.Template{})
	// Opening a pipe that has no reader would block the agent.
	check(t, unix.Mkfifo(filepath.Join(at.job.directory, "pipe"), 0o600))
	_, err := redirect(at, "", "pipe")
	if !errors.Is(err, unix.ENXIO) || !strings.HasPrefix(err.Error(), "cannot write --stderr: ") {
		t.Errorf("got %v", err)
	}
}

func TestACollectedStreamGoesToTheServer(t *testing.T) {
	at := newTestAgent(t).addAttempt(&pb.Template{Stdout: &pb.Redirect{Collected: true}})
	process := &proc.Spec{Dir: at.job.directory}
	check(t, at.openFiles(process, spec.Command{Stdout: "all"}))
	expect(t, "files", process.Files, [2]*os.File{})
	expect(t, "stdout", at.streamOf(0), pb.Stream_STREAM_STDOUT_FILE)
	expect(t, "stderr", at.streamOf(1), pb.Stream_STREAM_STDERR)
}

func TestATaskThatWritesAFileWaitsToHearFromTheServer(t *testing.T) {
	a := newTestAgent(t)
	writer := &pb.Template{Stdout: &pb.Redirect{Path: []byte("out")}}
	expect(t, "a task with no file may start", a.mayStart(&pb.Template{}), true)
	expect(t, "the writer may start", a.mayStart(writer), false)
	check(t, a.reportIfDue(time.Now()))
	expect(t, "the answer wakes the loop", a.outbox.acknowledge(1), true)
	expect(t, "the writer may start after that", a.mayStart(writer), true)
}
