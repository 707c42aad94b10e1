// Package htcondor gets pilots from HTCondor, and reads the slot that muster runs in.
package htcondor

import (
	"context"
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

const (
	title = "HTCondor"
	// tagAttribute is ours alone, so users can name the batch as they like.
	tagAttribute = "MusterPilot"
	// slack covers the start of a pilot. HTCondor ends one that has outlived its time by more.
	slack = 15 * time.Minute
)

// System implements batch.System.
type System struct{}

var (
	_ batch.Allocator      = System{}
	_ batch.Commanded      = System{}
	_ batch.VariableSetter = System{}
)

func (System) Name() string          { return "htcondor" }
func (System) SubmitCommand() string { return "condor_submit" }

var (
	setting = lazy.Regexp(`^\s*(\+?[A-Za-z_][\w.]*)\s*=[^\n\r]*[^\\\n\r]$`)
	// normalizeName makes one name of request_cpus, RequestCpus and +RequestCpus.
	normalizeName = strings.NewReplacer("_", "", "+", "", "my.", "")
	reserved      = map[string]string{
		"executable":         "use --setup",
		"arguments":          "use --setup",
		"output":             batch.ForOutput,
		"error":              batch.ForOutput,
		"initialdir":         batch.ForFolder,
		"requestcpus":        "use the pool's --cpus",
		"requestmemory":      "use the pool's --mem",
		"requestgpus":        "use the pool's --gpus",
		"transferinputfiles": "it carries the pilot's own files",
		"queue":              batch.ForArray,
	}
)

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	for _, argument := range text.Strings(pool.NativeArguments) {
		match := setting().FindStringSubmatch(argument)
		if match == nil {
			return nil, fmt.Errorf("after --, an HTCondor pool takes lines of a submit file, "+
				"such as 'requirements = HasAVX', and not %q", argument)
		}
		if why := reserved[normalizeName.Replace(strings.ToLower(match[1]))]; why != "" {
			return nil, fmt.Errorf("%s cannot be given after --: %s", match[1], why)
		}
	}
	const rules = batch.NeedsTime | batch.WholeCPUs | batch.OneNode
	return batch.RequestedOrDefault(pool), rules.Check(title, pool)
}

// NodeSettings has the time, as HTCondor's jobs have no limit of their own.
func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return &pb.Resources{Named: pool.Resources.GetNamed()}, time.Duration(pool.TimeLimit)
}

// description names files relative to the folder that it is submitted in, since HTCondor reads macros in a path.
func description(launch batch.Launch) string {
	requested := batch.RequestedOrDefault(launch.Pool)
	ticket := filepath.Base(launch.Ticket)
	lines := []string{
		"executable = " + filepath.Base(launch.Binary),
		"arguments = " + strings.Join(batch.Files{Ticket: ticket}.Command(launch.Tag)[1:], " "),
		"batch_name = " + launch.Tag,
		fmt.Sprintf("+%s = %q", tagAttribute, launch.Tag),
		fmt.Sprint("request_cpus = ", requested.MilliCpus/units.Milli),
		fmt.Sprint("request_memory = ", requested.MemoryMib),
		"should_transfer_files = YES",
		"transfer_input_files = " + ticket,
		"encrypt_input_files = " + ticket,
		`transfer_output_files = ""`,
		"error = " + filepath.Base(launch.Log),
		"stream_error = true",
		"notification = never",
		// A pilot's key serves one life, so a preempted one is replaced, not started again.
		"periodic_remove = JobStatus == 1 && NumJobStarts > 0",
		fmt.Sprint("allowed_execute_duration = ", batch.Seconds(launch.Pool)+int64(slack.Seconds())),
	}
	if requested.MilliGpus > 0 {
		lines = append(lines, fmt.Sprint("request_gpus = ", requested.MilliGpus/units.Milli))
	}
	return strings.Join(slices.Concat(lines, text.Strings(launch.Pool.NativeArguments), []string{"queue\n"}), "\n")
}

var submitCommand = []string{"condor_submit", "-terse", "-"}

func (System) Preview(launch batch.Launch) string {
	return text.ShellJoin("cd", launch.Folder()) + "\n" + batch.HereDocument(submitCommand, description(launch))
}

var submittedID = lazy.Regexp(`(?m)^(\d+\.\d+) - \d+\.\d+\s*$`)

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	call := batch.Call{Env: launch.Env, Dir: launch.Folder(), Input: strings.NewReader(description(launch))}
	return call.Submit(ctx, submittedID(), submitCommand...)
}
