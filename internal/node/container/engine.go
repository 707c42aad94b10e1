package container

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// hostOnly are variables that would hide the image's own programs and libraries, or name folders that it lacks.
var hostOnly = []string{
	"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "HOME", "SHELL", "TMPDIR", "XDG_RUNTIME_DIR",
	"PYTHONHOME", "JAVA_HOME", "CUDA_HOME", "_",
}

// engine runs Podman or Docker, whose containers are not the command's descendants.
func engine(r Request, path string) Command {
	podman := filepath.Base(path) == "podman"
	// Members of a gang meet on the nodes' own addresses, and in shared memory.
	args := []string{path, "run", "--rm", "--name", r.Name, "--network", "host", "--workdir", r.Dir}
	if _, err := os.Stat("/dev/mqueue"); err == nil {
		args = append(args, "--ipc", "host")
	} else {
		// Sharing all of it fails on a host with no message queues.
		r.Mounts = append([]Mount{{Host: "/dev/shm", Inside: "/dev/shm"}}, r.Mounts...)
	}
	// Either way its files belong to the user: Podman's root is whoever runs it.
	if podman {
		args = append(args, "--user", "0:0")
	} else {
		args = append(args, "--user", fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()))
	}
	if r.KeepsDescriptor {
		args = append(args, "--preserve-fds", "1")
	}
	if r.Input {
		args = append(args, "--interactive")
	}
	if r.Terminal {
		args = append(args, "--tty")
	}
	if r.Pull {
		args = append(args, "--pull", "always")
	}
	if r.MemoryMiB > 0 {
		args = append(args, "--memory", fmt.Sprintf("%dm", r.MemoryMiB))
	}
	if len(r.CPUs) > 0 && !podman {
		args = append(args, "--cpuset-cpus", cpuList(r.CPUs))
	}
	args = append(args, mountFlags(r.Mounts)...)
	gpuFlags, visible := r.engineGPUs(podman, "/dev")
	args = append(args, gpuFlags...)
	env := slices.Clone(r.Env)
	for i, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		if name == r.GPUVariable && len(visible) > 0 {
			env[i] = name + "=" + strings.Join(visible, ",")
		}
		// Only the name is an argument, so that other users cannot read the value.
		if r.passesIn(name) {
			args = append(args, "--env", name)
		}
	}
	args = append(args, "--entrypoint", "", strings.TrimPrefix(r.Image, "docker://"))
	removal := []string{path, "rm", "--force", r.Name}
	if podman {
		removal = append(removal, "--time", "0")
	}
	return Command{Path: path, Args: append(args, r.Words...), Env: env, Removal: removal}
}

func cpuList(cpus []int) string {
	var numbers []string
	for _, cpu := range cpus {
		numbers = append(numbers, strconv.Itoa(cpu))
	}
	return strings.Join(numbers, ",")
}

// passesIn reports whether an engine is to set a variable in the container.
func (r Request) passesIn(name string) bool {
	// Podman would take * for a pattern.
	if name == "" || strings.ContainsAny(name, "* \t") {
		return false
	}
	return !slices.Contains(hostOnly, name) || slices.Contains(r.Overrides, name)
}
