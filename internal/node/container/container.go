// Package container turns a command into one that runs it in an image, with whichever runtime a node has.
package container

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RuntimeVariable names the runtime to use, where a node has several.
const RuntimeVariable = "MUSTER_CONTAINER_RUNTIME"

// Mount is a file or folder of the node, inside the container.
type Mount struct {
	Host, Inside string
	ReadOnly     bool
}

// Request is a process to run in a container. All its paths are absolute.
type Request struct {
	// Image is a file or folder if Local is set.
	Image       string
	Local, Pull bool
	// Name is unique on the host.
	Name   string
	Words  []string
	Dir    string
	Mounts []Mount
	// Env is the process's whole environment. The names in Overrides take the place of the image's own.
	Env, Overrides []string
	// GPUs are ids as GPUVariable spells them.
	GPUs        []string
	GPUVariable string
	// HostWideGPUs name the same devices to an engine, which is outside the node's cgroup.
	HostWideGPUs []string
	MemoryMiB    int64
	CPUs         []int
	// KeepsDescriptor is set if the process needs its descriptor 3.
	KeepsDescriptor bool
	// Input is set if it reads its standard input, and Terminal if that is one.
	Input, Terminal bool
}

// Command runs a Request.
type Command struct {
	Path      string
	Args, Env []string
	// Removal ends a container that would outlive the command. It is nil if the container is just its descendants.
	Removal []string
}

var runtimes = []string{"apptainer", "singularity", "podman", "docker"}

// isEngine is true of a runtime whose containers are not its command's descendants.
func isEngine(runtime string) bool { return runtime == "podman" || runtime == "docker" }

// Wrap chooses a runtime. find looks for a program on the node.
func Wrap(request Request, find func(program string) (path string, found bool)) (Command, error) {
	choices := runtimes
	if wanted := lookUp(request.Env, RuntimeVariable); wanted != "" {
		if !slices.Contains(runtimes, wanted) {
			return Command{}, fmt.Errorf("%s is %q: choose from %s", RuntimeVariable, wanted, strings.Join(runtimes, ", "))
		}
		choices = []string{wanted}
	}
	for _, mount := range request.Mounts {
		// Docker would make it, as root.
		if _, err := os.Stat(mount.Host); err != nil {
			return Command{}, fmt.Errorf("cannot mount %s: %w", mount.Host, errors.Unwrap(err))
		}
	}
	for _, runtime := range choices {
		if path, found := find(runtime); found {
			return wrapIn(runtime, path, request)
		}
	}
	const problem = "--image needs a container runtime, and the node's PATH has none of %s"
	return Command{}, fmt.Errorf(problem, strings.Join(choices, ", "))
}

func wrapIn(runtime, path string, request Request) (Command, error) {
	switch {
	case !isEngine(runtime):
		return apptainer(request, path), nil
	case request.Local:
		const problem = "the image %s is a file or folder, which needs Apptainer, and the node has only %s"
		return Command{}, fmt.Errorf(problem, request.Image, runtime)
	case request.KeepsDescriptor && runtime == "docker":
		return Command{}, errors.New("this MPI hands its ranks a descriptor, which Docker cannot pass on: use Apptainer")
	}
	return engine(request, path), nil
}

// LooksLocal reports whether an image is written as a path, so that its absence is an error and no reason to fetch it.
func LooksLocal(image string) bool {
	if strings.Contains(image, "://") {
		return false
	}
	startsAsPath := strings.HasPrefix(image, "/") || strings.HasPrefix(image, ".")
	return startsAsPath || filepath.Ext(image) == ".sif"
}

func lookUp(env []string, name string) string {
	for _, variable := range env {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// mountFlags uses the form that all runtimes read as CSV, in which a path may hold commas and colons.
func mountFlags(mounts []Mount) (flags []string) {
	for i, mount := range mounts {
		replacesIt := func(later Mount) bool { return filepath.Clean(later.Inside) == filepath.Clean(mount.Inside) }
		if slices.ContainsFunc(mounts[i+1:], replacesIt) {
			continue
		}
		fields := []string{"type=bind", "source=" + mount.Host, "destination=" + mount.Inside}
		if mount.ReadOnly {
			fields = append(fields, "readonly")
		}
		var line strings.Builder
		_ = csv.NewWriter(&line).WriteAll([][]string{fields})
		flags = append(flags, "--mount", strings.TrimSuffix(line.String(), "\n"))
	}
	return flags
}

func (r Request) hasAMD() bool {
	return strings.HasPrefix(r.GPUVariable, "ROCR_") || strings.HasPrefix(r.GPUVariable, "HIP_")
}

func (r Request) hasIntel() bool { return strings.HasPrefix(r.GPUVariable, "ZE_") }
