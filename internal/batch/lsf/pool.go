// Package lsf gets pilots from IBM Spectrum LSF, and reads the allocation that muster runs in.
package lsf

import (
	"context"
	"errors"
	"fmt"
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

func (System) Name() string          { return "lsf" }
func (System) SubmitCommand() string { return "bsub" }

func (System) ChargeFlags() (queue, project string) { return "-q", "-P" }

var reserved = []batch.Reserved{
	{Names: []string{"-n"}, Why: "use the pool's --nodes and --cpus"},
	{Names: []string{"-nnodes"}, Why: batch.ForNodes},
	{Names: []string{"-W"}, Why: batch.ForTime},
	{Names: []string{"-J"}, Why: batch.ForName},
	{Names: []string{"-oo", "-o"}, Why: batch.ForOutput},
	{Names: []string{"-eo", "-e"}, Why: batch.ForOutput},
	{Names: []string{"-cwd"}, Why: batch.ForFolder},
	{Names: []string{"-Ip", "-Is", "-IS", "-ISp", "-ISs", "-IX", "-I"}, Why: batch.ForWait},
	{Names: []string{"-K"}, Why: batch.ForWait},
	{Names: []string{"-r"}, Why: "muster replaces a pilot itself"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	const rules = batch.NeedsTime | batch.WholeCPUs
	native := text.Strings(pool.NativeArguments)
	expected := batch.Requested(pool)
	if batch.Mentions(native, "gpu") && (expected.MilliGpus == 0 || asksForGPUs(native)) {
		expected.MilliGpus = batch.Unknown
	}
	return expected, errors.Join(rules.Check("LSF", pool), batch.CheckNative("bsub", native, false, reserved))
}

func asksForGPUs(native []string) bool {
	return slices.Contains(native, "-gpu") || batch.Mentions(native, "ngpus")
}

// NodeSettings has the memory, since what a job reads of its own depends on the site's settings.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return &pb.Resources{MemoryMib: pool.Resources.GetMemoryMib(), Named: pool.Resources.GetNamed()}, 0
}

// reservesMemory matches rusage[mem=4G], and not gmem=4G or select[mem==4G].
var reservesMemory = lazy.Regexp(`\bmem\s*=\s*\d`)

// submitCommand leaves out each request that the user makes, as sites have rules of their own for them.
func submitCommand(launch batch.Launch) []string {
	pool := launch.Pool
	native := text.Strings(pool.NativeArguments)
	slots := max(1, units.Whole(pool.Resources.GetMilliCpus()))
	words := []string{
		"bsub", "-J", launch.Tag, "-W", fmt.Sprint(batch.Minutes(pool)), "-rn",
		// Without -o, LSF mails a report of each job.
		"-o", "/dev/null",
		"-n", fmt.Sprint(slots * int(pool.Nodes)),
	}
	if !batch.Mentions(native, "span[") {
		words = append(words, "-R", fmt.Sprintf("span[ptile=%d]", slots))
	}
	// Sites choose the unit of a bare number, and whether it counts for each slot. So both are spelled out.
	memory := pool.Resources.GetMemoryMib()
	if memory > 0 && !slices.ContainsFunc(native, reservesMemory().MatchString) {
		words = append(words, "-R", fmt.Sprintf("rusage[mem=%dMB/host]", memory))
	}
	// A site may hold this limit against a process, a host or the whole job. The total is enough for each.
	if memory > 0 && !slices.ContainsFunc(native, func(word string) bool { return strings.HasPrefix(word, "-M") }) {
		words = append(words, "-M", fmt.Sprintf("%dMB", memory*int64(pool.Nodes)))
	}
	// By default, LSF gives the same GPU to several jobs.
	if gpus := units.Whole(pool.Resources.GetMilliGpus()); gpus > 0 && !asksForGPUs(native) {
		words = append(words, "-gpu", fmt.Sprintf("num=%d:j_exclusive=yes", gpus))
	}
	if !slices.Contains(native, "-env") {
		words = append(words, "-env", "none")
	}
	return slices.Concat(words, native)
}

func (System) Preview(launch batch.Launch) string {
	return batch.HereDocument(submitCommand(launch), launch.Script())
}

var submittedID = lazy.Regexp(`Job <(\d+)> is submitted`)

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	// These make bsub wait for the job, only check it, or keep its id back.
	env := batch.Without(launch.Env, func(name string) bool { return strings.HasPrefix(name, "BSUB_") })
	// At a limit on pending jobs, bsub would otherwise try for ever.
	env = append(env, "LSB_NTRIES=1")
	call := batch.Call{Env: env, Dir: "/", Input: strings.NewReader(launch.Script())}
	return call.Submit(ctx, submittedID(), submitCommand(launch)...)
}
