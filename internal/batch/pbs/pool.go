// Package pbs gets pilots from PBS Pro or OpenPBS, and reads the allocation that muster runs in.
package pbs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// System implements batch.System.
type System struct{}

var (
	_ batch.Allocator      = System{}
	_ batch.Commanded      = System{}
	_ batch.Charged        = System{}
	_ batch.VariableSetter = System{}
)

func (System) Name() string          { return "pbs" }
func (System) SubmitCommand() string { return "qsub" }

func (System) ChargeFlags() (queue, project string) { return "-q", "-A" }

var reserved = []batch.Reserved{
	{Names: []string{"-N"}, Why: batch.ForName},
	{Names: []string{"-o"}, Why: batch.ForOutput},
	{Names: []string{"-e"}, Why: batch.ForOutput},
	{Names: []string{"-J"}, Why: batch.ForArray},
	{Names: []string{"-I"}, Why: batch.ForWait},
	{Names: []string{"block"}, Why: batch.ForWait},
	{Names: []string{"-z"}, Why: "muster reads the job's id"},
	{Names: []string{"-S"}, Why: "use --setup"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	const rules = batch.NeedsTime | batch.WholeCPUs
	native := text.Strings(pool.NativeArguments)
	expected := batch.Requested(pool)
	if batch.Mentions(native, "walltime=") {
		return nil, errors.New("qsub's walltime cannot be given after --: " + batch.ForTime)
	}
	if expected.MilliGpus == 0 && batch.Mentions(native, "gpu") {
		expected.MilliGpus = batch.Unknown
	}
	return expected, errors.Join(rules.Check("PBS", pool), batch.CheckNative("qsub", native, true, reserved))
}

// NodeSettings has the GPUs, which PBS names only where a hook does.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return &pb.Resources{MilliGpus: pool.Resources.GetMilliGpus(), Named: pool.Resources.GetNamed()}, 0
}

// submitCommand leaves select and place to the user who gives them, as sites have chunk resources of their own.
func submitCommand(launch batch.Launch) []string {
	pool := launch.Pool
	native := text.Strings(pool.NativeArguments)
	// Without -f, qsub leaves a copy of itself in the background, which outlives the server.
	words := []string{
		"qsub", "-f", "-N", launch.Tag, "-l", "walltime=" + batch.Clock(pool),
		"-r", "n", "-m", "n", "-j", "oe", "-o", "/dev/null",
	}
	if !batch.Mentions(native, "select=") {
		chunks := fmt.Sprint("select=", pool.Nodes)
		for _, amount := range batch.Requests(pool, ":ncpus=%d", ":ngpus=%d", ":mem=%dmb") {
			chunks += amount
		}
		words = append(words, "-l", chunks)
	}
	if pool.Nodes > 1 && !batch.Mentions(native, "place=") {
		words = append(words, "-l", "place=scatter")
	}
	return slices.Concat(words, native)
}

func (System) Preview(launch batch.Launch) string {
	return batch.HereDocument(submitCommand(launch), launch.Script())
}

var submittedID = lazy.Regexp(`(?m)^(\d+(?:\.[\w.-]+)?)\s*$`)

// Submit runs in the root folder, since qsub puts the name of its own in a list of variables.
func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	call := batch.Call{Env: launch.Env, Dir: "/", Input: strings.NewReader(launch.Script()), Variables: "-v"}
	return call.Submit(ctx, submittedID(), submitCommand(launch)...)
}
