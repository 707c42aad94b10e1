// Package flux gets pilots from Flux, and reads the instance or job that muster runs in.
//
// Flux nests: a batch job is a new instance, with a broker on each node and a scheduler of its own. Pools go to the
// outermost instance, which is the one that has nodes to give. An allocation is the innermost.
package flux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
	_ batch.Probed         = System{}
	_ batch.Charged        = System{}
	_ batch.VariableSetter = System{}
)

func (System) Name() string          { return "flux" }
func (System) SubmitCommand() string { return "flux" }

func (System) ChargeFlags() (queue, project string) { return "--queue", "--bank" }

// Probe is needed because Flux is often installed where none runs, and because other programs are called flux too.
func (System) Probe() error {
	if _, err := askBriefly(context.Background(), "--root", "getattr", "size"); err != nil {
		return fmt.Errorf("the server cannot reach a Flux instance: run `muster up` where `flux jobs` works: %w", err)
	}
	return nil
}

var reserved = []batch.Reserved{
	{Names: []string{"-N", "--nodes"}, Why: batch.ForNodes},
	{Names: []string{"-n", "--nslots"}, Why: "use the pool's --nodes and --cpus"},
	{Names: []string{"-c", "--cores-per-slot"}, Why: "use the pool's --cpus"},
	{Names: []string{"-g", "--gpus-per-slot"}, Why: "use the pool's --gpus"},
	{Names: []string{"-t", "--time-limit"}, Why: batch.ForTime},
	{Names: []string{"--job-name"}, Why: batch.ForName},
	{Names: []string{"--output"}, Why: batch.ForOutput},
	{Names: []string{"--error"}, Why: batch.ForOutput},
	{Names: []string{"--cwd"}, Why: batch.ForFolder},
	{Names: []string{"--quiet"}, Why: "muster reads the job's id"},
	{Names: []string{"--dry-run"}, Why: "put --dry-run before --"},
	{Names: []string{"--wrap"}, Why: "use --setup"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	const rules = batch.NeedsTime | batch.WholeCPUs
	native := text.Strings(pool.NativeArguments)
	expected := batch.Requested(pool)
	if getsWholeNodes(pool) {
		expected.MilliCpus = batch.Unknown
		expected.MilliGpus = batch.Unknown
	}
	return expected, errors.Join(rules.Check("Flux", pool), batch.CheckNative("flux batch", native, true, reserved))
}

// slot is the request for each node. Without one, Flux gives whole nodes.
func slot(pool *pb.PoolSpec) []string {
	sized := &pb.PoolSpec{Resources: &pb.Resources{
		MilliCpus: pool.Resources.GetMilliCpus(),
		MilliGpus: pool.Resources.GetMilliGpus(),
	}}
	return batch.Requests(sized, "--cores-per-slot=%d", "--gpus-per-slot=%d", "")
}

func getsWholeNodes(pool *pb.PoolSpec) bool {
	native := text.Strings(pool.NativeArguments)
	return slot(pool) == nil || slices.Contains(native, "-x") || slices.Contains(native, "--exclusive")
}

// NodeSettings has the memory, which Flux does not schedule.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return &pb.Resources{MemoryMib: pool.Resources.GetMemoryMib(), Named: pool.Resources.GetNamed()}, 0
}

func submitCommand(launch batch.Launch) []string {
	pool := launch.Pool
	words := []string{
		program(), "--root", "batch", "--job-name=" + launch.Tag,
		fmt.Sprintf("--nodes=%d", pool.Nodes), fmt.Sprintf("--time-limit=%ds", batch.Seconds(pool)),
		// Flux would store all of the server's variables with the job. A login needs only these.
		"--env=-*", "--env=/^(HOME|USER|LOGNAME|SHELL|PATH)$/",
		// The brokers' messages go to the log too. Flux reads patterns in --output, so that has no folder.
		"--cwd=" + launch.Folder(), "--output=" + filepath.Base(launch.Log), "--setopt=output.mode=append",
	}
	if request := slot(pool); request != nil {
		words = append(words, fmt.Sprintf("--nslots=%d", pool.Nodes))
		words = append(words, request...)
	}
	return slices.Concat(words, text.Strings(pool.NativeArguments))
}

func (System) Preview(launch batch.Launch) string {
	return batch.HereDocument(submitCommand(launch), launch.Script())
}

var submittedID = lazy.Regexp(`(?m)^([fƒ][1-9A-HJ-NP-Za-km-z]+)\s*$`)

// Submit puts back the server's own broker, so that it reaches the same instance as Query.
func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	call := batch.Call{Env: launch.Env, Dir: "/", Input: strings.NewReader(launch.Script())}
	if uri := os.Getenv(uriVariable); uri != "" {
		call.Env = append(slices.Clip(call.Env), uriVariable+"="+uri)
	}
	id, err := call.Submit(ctx, submittedID(), submitCommand(launch)...)
	return plainID(id), err
}
