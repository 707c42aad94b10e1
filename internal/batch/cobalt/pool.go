// Package cobalt gets pilots from Cobalt, and reads the allocation that muster runs in.
package cobalt

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// System implements batch.System.
type System struct{}

var (
	_ batch.Allocator = System{}
	_ batch.Commanded = System{}
	_ batch.Charged   = System{}
)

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

// NodeSettings are all that the pool says, as Cobalt is asked only for whole nodes, and may not tell a job when it
// ends.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return pool.Resources, time.Duration(pool.TimeLimit)
}

// minMinutes is the shortest job that Cobalt takes.
const minMinutes = 5

// submitCommand discards the debug log, which Cobalt still writes after the pilot and its files have gone.
func submitCommand(launch batch.Launch) []string {
	return slices.Concat([]string{
		"qsub", "--mode", "script", "--jobname", launch.Tag,
		"-n", fmt.Sprint(launch.Pool.Nodes), "-t", fmt.Sprint(max(minMinutes, batch.Minutes(launch.Pool))),
		"--cwd", launch.Folder(), "-o", launch.Log, "-e", launch.Log, "--debuglog", os.DevNull,
	}, text.Strings(launch.Pool.NativeArguments), []string{launch.Beside(".sh")})
}

func (System) Preview(launch batch.Launch) string {
	writeScript := batch.HereDocument([]string{"tee", launch.Beside(".sh")}, launch.Script())
	return writeScript + text.ShellJoin(submitCommand(launch)...) + "\n"
}

// Sites print notices around the id.
var submittedID = lazy.Regexp(`(?m)^(\d+)\s*$`)

// A cluster hands the script's path to a shell unquoted, through ssh. With a path that is not ASCII, the job takes its
// nodes and never starts.
var unsafeInPath = lazy.Regexp(`[^\w/.,:=+@%~-]`)

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	if character := unsafeInPath().FindString(launch.Folder()); character != "" {
		return "", fmt.Errorf("the workspace's path holds %q, and Cobalt cannot run a script from there: "+
			"use another --workspace", character)
	}
	if err := disk.Replace(launch.Beside(".sh"), strings.NewReader(launch.Script()), 0o700); err != nil {
		return "", err
	}
	return batch.Call{Env: launch.Env, Dir: launch.Folder()}.Submit(ctx, submittedID(), submitCommand(launch)...)
}
