// Package cobalt gets pilots from Cobalt, and reads the allocation that muster runs in.
package cobalt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// System implements batch.System and batch.Allocator.
type System struct{}

func (System) Name() string          { return "cobalt" }
func (System) SubmitCommand() string { return "qsub" }

func (System) ChargeFlags() (queue, project string) { return "-q", "-A" }

var reserved = []batch.Reserved{
	{Names: []string{"-n", "--nodecount"}, Why: batch.ForNodes},
	{Names: []string{"-t", "--time"}, Why: batch.ForTime},
	{Names: []string{"--jobname"}, Why: batch.ForName},
	{Names: []string{"-O", "--outputprefix"}, Why: batch.ForOutput},
	{Names: []string{"-o", "--output"}, Why: batch.ForOutput},
	{Names: []string{"-e", "--error"}, Why: batch.ForOutput},
	{Names: []string{"--cwd"}, Why: batch.ForFolder},
	{Names: []string{"-I", "--interactive"}, Why: batch.ForWait},
	{Names: []string{"--mode"}, Why: "a pilot is a script"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	if err := batch.NeedsTime.Check("Cobalt", pool); err != nil {
		return nil, err
	}
	return batch.WholeMachine(pool), batch.CheckNative("qsub", text.Strings(pool.NativeArguments), true, reserved)
}

// NodeSettings are all that the pool says, as Cobalt is asked only for whole nodes, and may not tell a job when it ends.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return pool.Resources, time.Duration(pool.TimeLimit)
}

// leastMinutes is the shortest job that Cobalt takes.
const leastMinutes = 5

// submitCommand discards the debug log, which Cobalt still writes after the pilot and its files have gone.
func submitCommand(launch batch.Launch) []string {
	return slices.Concat([]string{
		"qsub", "--mode", "script", "--jobname", launch.Tag,
		"-n", fmt.Sprint(launch.Pool.Nodes), "-t", fmt.Sprint(max(leastMinutes, batch.Minutes(launch.Pool))),
		"--cwd", launch.Folder(), "-o", launch.Log, "-e", launch.Log, "--debuglog", os.DevNull,
	}, text.Strings(launch.Pool.NativeArguments), []string{launch.Beside(".sh")})
}

func (System) Preview(launch batch.Launch) string {
	return batch.HereDocument([]string{"tee", launch.Beside(".sh")}, launch.Script()) + text.ShellJoin(submitCommand(launch)...) + "\n"
}

// Sites print notices around the id.
var submittedID = lazy.Regexp(`(?m)^(\d+)\s*$`)

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	if strings.ContainsFunc(launch.Folder(), unicode.IsSpace) {
		return "", errors.New("the workspace's path has a space, and Cobalt cannot run a script from there: use another --workspace")
	}
	if err := disk.Replace(launch.Beside(".sh"), strings.NewReader(launch.Script()), 0o700); err != nil {
		return "", err
	}
	return batch.Call{Env: launch.Env, Dir: launch.Folder()}.Submit(ctx, submittedID(), submitCommand(launch)...)
}

func stateOf(word string) batch.State {
	switch {
	case word == "queued" || strings.HasSuffix(word, "hold"):
		return batch.Queued
	case word == "starting" || word == "running":
		return batch.Running
	case word == "exiting" || word == "killing" || word == "done":
		return batch.Ended
	case word == "dep_fail":
		return batch.Failed
	}
	return batch.Unclear
}

// list reads qstat's table. The name comes last, as it may hold spaces.
func list(ctx context.Context) (listing batch.Listing, _ error) {
	out, err := batch.Run(ctx, os.Environ(), "", "qstat", "-u", batch.UserName(), "--header", "JobID:State:JobName")
	// It exits with 1 and says nothing when no job matches.
	if batch.FailedSilently(err) {
		return listing, nil
	}
	_, rows, ruled := strings.Cut(out, "===\n")
	if err == nil && !ruled && strings.TrimSpace(out) != "" {
		err = fmt.Errorf("qstat's answer cannot be read: %.200q", out)
	}
	for row := range strings.Lines(rows) {
		if fields := strings.Fields(row); len(fields) >= 3 {
			listing.Add(fields[2], batch.Status{ID: fields[0], State: stateOf(fields[1]), Detail: "Cobalt says " + fields[1]})
		}
	}
	return listing, err
}

func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	listing, err := list(ctx)
	if err != nil {
		return nil, err
	}
	statuses := listing.Statuses("Cobalt", jobs)
	for i, job := range jobs {
		// An allocation may be known only by its node file.
		if job.Adopted && !submittedID().MatchString(job.ID) {
			statuses[i] = batch.Status{}
		}
	}
	return statuses, nil
}

func (System) Cancel(ctx context.Context, job batch.Job) error {
	listing, err := list(ctx)
	if status, found := listing.Named(job.Tag); found && err == nil {
		_, err = batch.Run(ctx, os.Environ(), "", "qdel", status.ID)
	}
	return err
}
