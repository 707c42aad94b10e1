// Package slurm gets pilots from Slurm, and reads the allocation that muster runs in.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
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

func (System) Name() string          { return "slurm" }
func (System) SubmitCommand() string { return "sbatch" }

func (System) ChargeFlags() (queue, project string) { return "--partition", "--account" }

var reserved = []batch.Reserved{
	{Names: []string{"-N", "--nodes"}, Why: batch.ForNodes},
	{Names: []string{"-t", "--time"}, Why: batch.ForTime},
	{Names: []string{"-J", "--job-name"}, Why: batch.ForName},
	{Names: []string{"-o", "--output"}, Why: batch.ForOutput},
	{Names: []string{"-e", "--error"}, Why: batch.ForOutput},
	{Names: []string{"-D", "--chdir"}, Why: batch.ForFolder},
	{Names: []string{"-a", "--array"}, Why: batch.ForArray},
	{Names: []string{"-W", "--wait"}, Why: batch.ForWait},
	{Names: []string{"--wrap"}, Why: "use --setup"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	const rules = batch.NeedsTime | batch.WholeCPUs
	native := text.Strings(pool.NativeArguments)
	expected := batch.Requested(pool)
	if expected.MilliGpus == 0 && slices.ContainsFunc(native, mayGrantGPUs) {
		expected.MilliGpus = batch.Unknown
	}
	_, err := withGPUs(pool)
	return expected, errors.Join(err, rules.Check("Slurm", pool), batch.CheckNative("sbatch", native, true, reserved))
}

func mayGrantGPUs(argument string) bool {
	return strings.Contains(argument, "gpu") || batch.HasPrefix(argument, "-G", "--exclusive")
}

func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	settings := &pb.Resources{Named: pool.Resources.GetNamed()}
	if statesGPUsOnly(pool) {
		settings.MilliGpus = pool.Resources.GetMilliGpus()
	}
	return settings, 0
}

// submitCommand puts every value on the command line, where none is read as a directive or as shell text.
func submitCommand(launch batch.Launch) []string {
	pool := launch.Pool
	// Expect has seen to the error.
	native, _ := withGPUs(pool)
	_, native = takeOption(native, "-M", "--clusters")
	words := []string{
		"sbatch", "--parsable", "--job-name=" + launch.Tag,
		fmt.Sprintf("--nodes=%d", pool.Nodes), fmt.Sprintf("--time=%d", batch.Minutes(pool)),
		"--export=NONE", "--no-requeue", "--no-kill",
	}
	// Slurm reads patterns in the path. Otherwise it is given the log, so that its own messages go there too.
	if strings.ContainsAny(launch.Log, `%\`) {
		words = append(words, "--chdir=/", "--output=/dev/null")
	} else {
		words = append(words, "--chdir="+launch.Folder(), "--output="+filepath.Base(launch.Log), "--open-mode=append")
	}
	if !slices.ContainsFunc(native, func(argument string) bool { return batch.HasPrefix(argument, "-n", "--ntasks") }) {
		words = append(words, "--ntasks-per-node=1")
	}
	if clusters := clustersOf(pool); clusters != "" {
		words = append(words, "--clusters="+clusters)
	}
	if cpus := pool.Resources.GetMilliCpus() / units.Milli; cpus > 0 {
		words = append(words, fmt.Sprint("--cpus-per-task=", cpus))
	}
	if memory := pool.Resources.GetMemoryMib(); memory > 0 {
		words = append(words, fmt.Sprintf("--mem=%dM", memory))
	}
	return append(words, native...)
}

func (System) Preview(launch batch.Launch) string {
	return batch.HereDocument(submitCommand(launch), launch.Script())
}

// Sites print notices around the id, which may end in ";cluster". That is kept, so that any later server finds the job.
var submittedID = lazy.Regexp(`(?m)^(?:Submitted batch job )?(\d+(?:;\S+)?)\s*$`)

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	env := batch.Without(launch.Env, func(name string) bool {
		return batch.HasPrefix(name, "SBATCH_ARRAY", "SBATCH_ERROR", "SBATCH_CLUSTERS") || name == "SBATCH_WAIT"
	})
	call := batch.Call{Env: env, Input: strings.NewReader(launch.Script()), Variables: "--export"}
	id, err := call.Submit(ctx, submittedID(), submitCommand(launch)...)
	if clustersOf(launch.Pool) == "" {
		id, _, _ = strings.Cut(id, ";")
	}
	return id, err
}
