// Package gridengine gets pilots from Grid Engine, and reads the allocation that muster runs in.
package gridengine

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

const title = "Grid Engine"

// System implements batch.System.
type System struct{}

var (
	_ batch.Allocator = System{}
	_ batch.Commanded = System{}
	_ batch.Charged   = System{}
)

func (System) Name() string          { return "gridengine" }
func (System) SubmitCommand() string { return "qsub" }

func (System) ChargeFlags() (queue, project string) { return "-q", "-A" }

var reserved = []batch.Reserved{
	{Names: []string{"-N"}, Why: batch.ForName},
	{Names: []string{"-o"}, Why: batch.ForOutput},
	{Names: []string{"-e"}, Why: batch.ForOutput},
	{Names: []string{"-wd"}, Why: batch.ForFolder},
	{Names: []string{"-t"}, Why: batch.ForArray},
	{Names: []string{"-sync"}, Why: batch.ForWait},
	{Names: []string{"-b"}, Why: "a pilot is a script"},
	{Names: []string{"-S"}, Why: "use --setup"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	const rules = batch.NeedsTime | batch.WholeCPUs
	native := text.Strings(pool.NativeArguments)
	expected := batch.Requested(pool)
	ownLayout := slices.Contains(native, "-pe")
	switch {
	case batch.Mentions(native, "h_rt="):
		return nil, errors.New("qsub's h_rt cannot be given after --: " + batch.ForTime)
	case pool.Nodes > 1 && !ownLayout:
		return nil, errors.New("on Grid Engine, --nodes needs a parallel environment that gives so many hosts, " +
			"as in `-- -pe mpi 64`; or use --max-pilots, which a gang can span")
	case ownLayout:
		expected.MilliCpus = batch.Unknown
	}
	if expected.MilliGpus == 0 && batch.Mentions(native, "gpu") {
		expected.MilliGpus = batch.Unknown
	}
	return expected, errors.Join(rules.Check(title, pool), batch.CheckNative("qsub", native, false, reserved))
}

// NodeSettings has memory and GPUs, for which each site has its own names.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return &pb.Resources{
		MilliGpus: pool.Resources.GetMilliGpus(),
		MemoryMib: pool.Resources.GetMemoryMib(),
		Named:     pool.Resources.GetNamed(),
	}, 0
}

var memoryRequest = lazy.Regexp(`(mem\w*|h_data|_rss|virtual_free)=`)

// submitCommand uses the commonest names for a parallel environment, memory and GPUs, unless the user gives others.
func submitCommand(launch batch.Launch) []string {
	requested := launch.Pool.Resources
	native := text.Strings(launch.Pool.NativeArguments)
	words := []string{
		"qsub", "-terse", "-N", launch.Tag, "-l", "h_rt=" + batch.Clock(launch.Pool), "-r", "n", "-m", "n",
		// Grid Engine reads variables in a path, and directives on any line.
		"-wd", "/", "-j", "y", "-o", "/dev/null", "-b", "n", "-C", "", "-S", "/bin/sh",
	}
	slots := max(1, requested.GetMilliCpus()/units.Milli)
	if i := slices.Index(native, "-pe"); i >= 0 && i+2 < len(native) {
		// Of a range, the least is sure.
		_, _ = fmt.Sscanf(native[i+2], "%d", &slots)
		slots = max(1, slots/int64(launch.Pool.Nodes))
	} else if slots > 1 {
		words = append(words, "-pe", "smp", fmt.Sprint(slots))
	}
	if mib := requested.GetMemoryMib(); mib > 0 && !slices.ContainsFunc(native, memoryRequest().MatchString) {
		words = append(words, "-l", fmt.Sprintf("mem_free=%dM", (mib+slots-1)/slots))
	}
	if gpus := requested.GetMilliGpus() / units.Milli; gpus > 0 && !batch.Mentions(native, "gpu=") {
		words = append(words, "-l", fmt.Sprint("gpu=", gpus))
	}
	return append(words, native...)
}

// script starts bash itself, since whether Grid Engine heeds a #! line is up to the site.
func script(launch batch.Launch) string {
	return "#!/bin/sh\nexec /bin/bash -c " + text.ShellJoin(launch.Script()) + "\n"
}

func (System) Preview(launch batch.Launch) string {
	return batch.HereDocument(submitCommand(launch), script(launch))
}

var submittedID = lazy.Regexp(`(?m)^(\d+)\s*$`)

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	call := batch.Call{Env: launch.Env, Dir: "/", Input: strings.NewReader(script(launch)), Variables: "-v"}
	return call.Submit(ctx, submittedID(), submitCommand(launch)...)
}
