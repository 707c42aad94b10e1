// Package local runs pilots as processes on the server's own host.
package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// System implements batch.System. A job's id is its process id.
type System struct{}

func (System) Name() string { return "local" }

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	if pool.Nodes != 1 {
		return nil, errors.New("a local pilot has one node: use --max-pilots for several")
	}
	if len(pool.NativeArguments) > 0 {
		return nil, errors.New("a local pool takes no arguments after --")
	}
	return batch.WholeMachine(pool), nil
}

func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return pool.Resources, time.Duration(pool.TimeLimit)
}

func (System) Preview(launch batch.Launch) string {
	return text.ShellJoin(launch.Command(launch.Tag)...) + "\n"
}

// Submit gives the pilot a login's few variables, as a batch system would, and the GPUs that the server may use.
func (System) Submit(_ context.Context, launch batch.Launch) (string, error) {
	env := batch.Without(launch.Env, func(name string) bool {
		return !slices.Contains([]string{"HOME", "USER", "LOGNAME", "SHELL", "LANG", "TZ"}, name)
	})
	env = append(env, "PATH=/usr/local/bin:/usr/bin:/bin")
	env = append(env, batch.Without(os.Environ(), func(name string) bool { return !resource.IsGPUVariable(name) })...)
	command, err := batch.Detach(batch.RunnableHere(launch.Command(launch.Tag)), env, nil, launch.Log)
	if err != nil {
		return "", err
	}
	go func() { _ = command.Wait() }()
	return strconv.Itoa(command.Process.Pid), nil
}

func (System) Query(_ context.Context, jobs []batch.Job) ([]batch.Status, error) {
	statuses := make([]batch.Status, len(jobs))
	for i, job := range jobs {
		if _, alive := process(job); alive {
			statuses[i] = batch.Status{ID: job.ID, State: batch.Running}
		} else if !job.Adopted {
			statuses[i] = batch.Status{State: batch.Ended, Detail: "its process is gone"}
		}
	}
	return statuses, nil
}

func (System) Cancel(_ context.Context, job batch.Job) error {
	pid, alive := process(job)
	if !alive {
		return nil
	}
	err := syscall.Kill(pid, syscall.SIGTERM)
	if errors.Is(err, syscall.ESRCH) {
		return nil
	}
	return err
}

// process checks the tag, because the id may have been reused.
func process(job batch.Job) (pid int, alive bool) {
	pid, err := strconv.Atoi(job.ID)
	if err != nil {
		return 0, false
	}
	words, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return pid, slices.Contains(strings.Split(string(words), "\x00"), job.Tag)
}
