package flux

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// noJobPrefix starts the id of an instance that is no job of another Flux, such as one that srun has started.
const noJobPrefix = "instance-"

// Current asks the broker. So variables count for nothing once they have been carried to another system's job.
func (System) Current() batch.Allocation {
	uri := os.Getenv(uriVariable)
	if uri == "" {
		return nil
	}
	ctx := context.Background()
	bootMethod, err := askBriefly(ctx, "getattr", "broker.boot-method")
	if err != nil {
		return nil
	}
	if id := os.Getenv(jobVariable); id != "" {
		return job{pathID(cmp.Or(os.Getenv("FLUX_JOB_ID_PATH"), id))}
	}
	// A site's system instance is started from a configuration. Its nodes are everyone's.
	if bootMethod == "config" {
		return nil
	}
	// An instance removes Slurm's variables, so this Slurm job is inside it. What only imitates Slurm names no cluster.
	if os.Getenv("SLURM_JOB_ID") != "" && os.Getenv("SLURM_CLUSTER_NAME") != "" {
		return nil
	}
	path, err := askBriefly(ctx, "getattr", "jobid-path")
	if err != nil {
		// Flux before 0.76 has no path.
		path, _ = askBriefly(ctx, "getattr", "jobid")
	}
	// The socket's folder has a random name.
	return instance{cmp.Or(pathID(path), noJobPrefix+filepath.Base(filepath.Dir(uri)))}
}

// pathID is the ids of nested jobs, from the outermost, with slashes between them.
func pathID(path string) string { return plainID(strings.TrimPrefix(path, "/")) }

// An instance is seen from the program that it runs first, such as a batch script, or through `flux proxy`.
type instance struct{ id string }

func (instance) System() string { return System{}.Name() }
func (i instance) ID() string   { return i.id }

// usable leaves out the nodes that are down, drained or excluded.
func (instance) usable(ctx context.Context) (resourceSet, error) {
	return readResources(ctx, "resource", "R", "--states=up")
}

func (i instance) Nodes() (int, error) {
	resources, err := i.usable(context.Background())
	return resources.nodes(), err
}

// Spread goes around the instance's scheduler, which so has room for what tasks start with `flux run`.
func (i instance) Spread(ctx context.Context, words []string) (launchers []batch.Launcher, _ error) {
	resources, err := i.usable(ctx)
	// This node's GPUs say nothing of another's.
	env := batch.Without(os.Environ(), func(name string) bool {
		return resource.IsGPUVariable(name) || name == proxyVariable
	})
	for _, group := range resources.Groups {
		command := []string{program(), "exec", "--rank=" + group.Ranks.String(), "--dir=/"}
		launchers = append(launchers, batch.Launcher{
			Words:     slices.Concat(command, words),
			Env:       append(slices.Clip(env), "CUDA_VISIBLE_DEVICES="+group.Each.GPUs.String()),
			Unwatched: true,
		})
	}
	return launchers, err
}

// Here reads the instance's store, which each broker caches, so that a thousand nodes do not each ask the first.
func (i instance) Here(ctx context.Context) (batch.Part, bool) {
	part, has := ownPart(ctx, "kvs", "get", "resource.R")
	if strings.HasPrefix(i.id, noJobPrefix) {
		// The memory is for the system that has started the instance to limit.
		part.Grant.MemoryMiB = 0
	}
	return part, has
}

// A job is seen from one of its tasks, which `flux run` or `flux submit` has started.
type job struct{ id string }

var (
	_ batch.Repeating = job{}
	_ batch.Marked    = job{}
)

func (job) System() string { return System{}.Name() }
func (j job) ID() string   { return j.id }
func (job) Mark() string   { return os.Getenv(jobFolderVariable) }

func (job) Copies() int {
	tasks, _ := strconv.Atoi(os.Getenv("FLUX_JOB_SIZE"))
	return tasks
}

// Nodes is 1, because Flux starts a task on each node of a job, and Copies refuses several.
func (job) Nodes() (int, error) { return 1, nil }

func (job) Spread(_ context.Context, words []string) ([]batch.Launcher, error) {
	return []batch.Launcher{batch.Directly(words)}, nil
}

func (job) Here(ctx context.Context) (batch.Part, bool) {
	return ownPart(ctx, "job", "info", plainID(os.Getenv(jobVariable)), "R")
}

func readResources(ctx context.Context, arguments ...string) (resourceSet, error) {
	answer, err := askBriefly(ctx, arguments...)
	if err != nil {
		return resourceSet{}, err
	}
	return parseResources(answer)
}

// ownPart finds this node in the resources that a command prints. A CPU is a core, however many threads that has.
func ownPart(ctx context.Context, arguments ...string) (batch.Part, bool) {
	answer, _ := askBriefly(ctx, "getattr", "rank")
	rank, err := strconv.ParseUint(answer, 10, 32)
	if err != nil || os.Getenv(proxyVariable) != "" {
		return batch.Part{}, false
	}
	resources, _ := readResources(ctx, arguments...)
	for _, group := range resources.Groups {
		if group.Ranks.Contains(uint32(rank)) {
			cores := int64(group.Each.Cores.Len())
			grant := resource.Grant{By: "Flux", MilliCPUs: cores * units.Milli, MemoryMiB: memoryShare()}
			return batch.Part{Grant: grant, Ends: resources.ends()}, true
		}
	}
	return batch.Part{}, false
}

// memoryShare is as much of the machine's memory, in MiB, as this process has of its CPUs. Flux binds a job to its
// cores but schedules no memory, so the rest may be in use by other jobs. It is 0 on a whole machine.
func memoryShare() int64 {
	var online idSet
	list, _ := os.ReadFile("/sys/devices/system/cpu/online")
	if err := online.UnmarshalText(list); err != nil || runtime.NumCPU() >= online.Len() {
		return 0
	}
	var kib int64
	memory, _ := os.ReadFile("/proc/meminfo")
	_, _ = fmt.Sscanf(string(memory), "MemTotal: %d", &kib)
	return kib / 1024 * int64(runtime.NumCPU()) / int64(online.Len())
}
