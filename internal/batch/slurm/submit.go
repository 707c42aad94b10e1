// Package slurm gets pilots from Slurm, and reads the allocation that muster runs in.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/text"
	"github.com/muster-hpc/muster/internal/units"
)

// System implements batch.Scheduler.
type System struct{}

func (System) Name() string { return "slurm" }

func (System) Installed() bool {
	_, err := exec.LookPath("sbatch")
	return err == nil
}

// reserved are sbatch's options that a pool cannot leave to the user, and why.
var reserved = []struct{ short, long, why string }{
	{"-N", "--nodes", "use the pool's --nodes"},
	{"-t", "--time", "use the pool's --time"},
	{"-J", "--job-name", "muster finds its pilots by name"},
	{"-o", "--output", "muster reads the pilot's output"},
	{"-e", "--error", "muster reads the pilot's output"},
	{"-D", "--chdir", "tasks run in their submitter's folder"},
	{"-a", "--array", "use --max-pilots"},
	{"-M", "--clusters", "start muster on that cluster"},
	{"-W", "--wait", "the server must not wait for the pilot"},
	{"--wrap", "--wrap", "use --setup"},
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	if pool.TimeLimit == 0 {
		return nil, errors.New("a Slurm pool needs --time, the time limit of each pilot")
	}
	asked := pool.Resources
	if asked.GetMilliCpus()%units.Milli != 0 {
		return nil, errors.New("a Slurm pool needs a whole number of --cpus")
	}
	expected := &pb.Resources{MilliCpus: batch.Unknown, MilliGpus: asked.GetMilliGpus(), MemoryMib: batch.Unknown, Named: asked.GetNamed()}
	if asked.GetMilliCpus() > 0 {
		expected.MilliCpus = asked.MilliCpus
	}
	if asked.GetMemoryMib() > 0 {
		expected.MemoryMib = asked.MemoryMib
	}
	for _, argument := range text.Strings(pool.NativeArguments) {
		name, _, _ := strings.Cut(argument, "=")
		for _, option := range reserved {
			if strings.HasPrefix(argument, option.short) || name == option.long {
				return nil, fmt.Errorf("sbatch's %s cannot be given after --: %s", option.long, option.why)
			}
		}
		if expected.MilliGpus == 0 && (strings.Contains(argument, "gpu") || batch.HasPrefix(argument, "-G", "--exclusive")) {
			expected.MilliGpus = batch.Unknown
		}
	}
	return expected, nil
}

func (System) Wishes(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return &pb.Resources{Named: pool.Resources.GetNamed()}, 0
}

// submitCommand puts every value on the command line, where none is read as a directive or as shell text.
func submitCommand(launch batch.Launch) []string {
	pool, native := launch.Pool, text.Strings(launch.Pool.NativeArguments)
	minutes := (time.Duration(pool.TimeLimit) + time.Minute - 1) / time.Minute
	words := []string{
		"sbatch", "--parsable", "--job-name=" + launch.Tag,
		fmt.Sprintf("--nodes=%d", pool.Nodes), fmt.Sprintf("--time=%d", minutes),
		// The log's name is relative, because Slurm reads patterns in it.
		"--chdir=" + filepath.Dir(launch.Log), "--output=" + filepath.Base(launch.Log),
		"--export=NONE", "--no-requeue", "--no-kill",
	}
	if !slices.ContainsFunc(native, func(argument string) bool { return batch.HasPrefix(argument, "-n", "--ntasks") }) {
		words = append(words, "--ntasks-per-node=1")
	}
	for _, request := range []struct {
		format string
		amount int64
	}{
		{"--cpus-per-task=%d", pool.Resources.GetMilliCpus() / units.Milli},
		{"--gres=gpu:%d", pool.Resources.GetMilliGpus() / units.Milli},
		{"--mem=%dM", pool.Resources.GetMemoryMib()},
	} {
		if request.amount > 0 {
			words = append(words, fmt.Sprintf(request.format, request.amount))
		}
	}
	return append(words, native...)
}

// script is a login shell, which finds srun where the site's profile puts it.
func script(launch batch.Launch) string {
	return fmt.Sprintf("#!/bin/bash -l\n%s || echo %s\n", text.ShellJoin(launch.Command...), text.ShellJoin(batch.EndMark))
}

func (System) Preview(launch batch.Launch) string {
	return text.ShellJoin(submitCommand(launch)...) + " <<'END'\n" + script(launch) + "END\n"
}

// Sites print notices around the id, which may end in ";cluster".
var submittedID = regexp.MustCompile(`(?m)^(?:Submitted batch job )?(\d+)(?:;\S+)?\s*$`)

func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	env := batch.Without(launch.Env, func(name string) bool {
		return batch.HasPrefix(name, "SBATCH_ARRAY", "SBATCH_ERROR", "SBATCH_CLUSTERS") || name == "SBATCH_WAIT"
	})
	out, err := batch.Run(ctx, env, script(launch), submitCommand(launch)...)
	if err != nil {
		return "", err
	}
	ids := submittedID.FindAllStringSubmatch(out, -1)
	if ids == nil {
		return "", fmt.Errorf("sbatch printed no job id: %q", text.Shorten(out, 200))
	}
	return ids[len(ids)-1][1], nil
}
