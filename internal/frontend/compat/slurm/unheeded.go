package slurm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/batchscript"
)

// A command that has learnt of a failure has had its say about it, as a workflow manager that tries again does. The
// others are unheeded, and fail `muster as-slurm`.

const (
	// toldFile lists the failures that the command has been told of. It is there only if as-slurm waits for the jobs.
	toldFile = "told"
	// wrapUpTime is how long a job may last once it has written its result.
	wrapUpTime = 500 * time.Millisecond
)

// Await makes a folder's commands submit to this process's temporary server, and note what they tell.
func Await(folder batchscript.Folder) error { return os.WriteFile(folder.File(toldFile), nil, 0o600) }

func isAwaited(folder batchscript.Folder) bool {
	_, err := os.Stat(folder.File(toldFile))
	return folder != "" && err == nil
}

func (r *row) attemptName() string { return fmt.Sprint(r.rawID(), ".", r.attempt.GetNumber()) }

func (c *Call) noteTold(rows []row) {
	var names []string
	for _, r := range rows {
		if r.state.isFailure() {
			names = append(names, r.attemptName())
		}
	}
	if len(names) == 0 || !isAwaited(c.Folder) {
		return
	}
	// A tool asks again and again.
	told := toldIn(c.Folder)
	names = slices.DeleteFunc(names, func(name string) bool { return told[name] })
	// If this fails, a failure counts that need not.
	if file, err := os.OpenFile(c.Folder.File(toldFile), os.O_WRONLY|os.O_APPEND, 0); err == nil && len(names) > 0 {
		_, _ = file.WriteString(strings.Join(names, "\n") + "\n")
		_ = file.Close()
	}
}

func toldIn(folder batchscript.Folder) map[string]bool {
	list, _ := os.ReadFile(folder.File(toldFile))
	told := map[string]bool{}
	for name := range strings.FieldsSeq(string(list)) {
		told[name] = true
	}
	return told
}

// readsOwnResults is true of the jobs of Nextflow and submitit, which learn of an end from a file that the job writes.
func readsOwnResults(r row) bool {
	output := string(r.Script.Output)
	isNextflow := strings.HasPrefix(string(r.Script.Name), "nf-") && strings.HasSuffix(output, ".command.log")
	return isNextflow || strings.HasSuffix(output, "_0_log.out")
}

// A Failure is a task that has not succeeded.
type Failure struct {
	// ID is Slurm's, and Target muster's.
	ID, Target, Name, State, Reason, Output string
}

// Unheeded lists the failures of the jobs that were submitted since a time, but for those that the command knew of when
// it exited.
func (c *Call) Unheeded(ctx context.Context, began, exited time.Time) (failures []Failure, _ error) {
	rows, err := c.rows(ctx, &pb.ScriptQuery{EndedFrom: began.UnixNano()}, false)
	rows = slices.DeleteFunc(rows, func(r row) bool { return r.Job.Submitted < began.UnixNano() })
	hasLeftJobs := slices.ContainsFunc(rows, func(r row) bool {
		return r.state != cancelled && r.ended() > exited.Add(wrapUpTime).UnixNano()
	})
	told := toldIn(c.Folder)
	for _, r := range rows {
		if !r.state.isFailure() || told[r.attemptName()] || readsOwnResults(r) && !hasLeftJobs {
			continue
		}
		target := strings.TrimSuffix(fmt.Sprint(r.Job.Id, ".", r.indices), ".")
		failures = append(failures, Failure{r.id(), target, nameOf(&r), r.state.name, r.attempt.Reason, stderrOf(&r)})
	}
	return failures, err
}
