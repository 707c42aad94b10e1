package framework

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

func init() { register("ray", ray{}) }

// ray is a head with no CPUs, and workers. Each is one of Ray's nodes, which ray_node.py runs. Its secret is Ray's
// token. It has no pages, so the head answers the survey in a file.
type ray struct{}

var (
	//go:embed ray_node.py
	rayNode string
	//go:embed ray_driver.py
	rayDriver string
)

// These files are in a location's folder.
const (
	rayNodeFile   = "muster_ray_node.py"
	rayDriverFile = "muster_ray_driver.py"
	rayTokenFile  = "ray.token"
	raySurveyFile = "workers.json"
)

// ray.init() calls the function that rayHookVariable names. Where that is muster's, the user's own is the next.
const (
	rayHookVariable     = "RAY_RUNTIME_ENV_HOOK"
	rayNextHookVariable = "MUSTER_RAY_NEXT_HOOK"
	rayHook             = "muster_ray_driver.hook"
)

// Memory gives the head room for its processes, and for the store of the driver's objects.
func (ray) Memory() (head, driver, worker int64) { return 1536, 1024, 512 }

func (ray) NewSecret() ([]byte, error) { return []byte(rand.Text() + rand.Text()), nil }

func (ray) Certificate([]byte) ([]byte, error) { return nil, nil }

// prepare writes the token and the node's script, and returns the variables that all of Ray's processes need.
func (ray) prepare(l Location) ([]string, error) {
	// A token in the variable would count before the one in the file.
	env := []string{"RAY_ADDRESS=" + l.Head.Address, "RAY_USAGE_STATS_ENABLED=0", "RAY_AUTH_TOKEN="}
	env = append(env, hipDevices()...)
	// Despite its name, this is what makes Ray replace a loopback address with the host's own.
	env = append(env, fmt.Sprint("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=", !net.ParseIP(l.Address).IsLoopback()))
	if l.Scratch && os.Getenv(rayHookVariable) == rayHook {
		// It is left from `cluster env` for another cluster, whose files may be gone.
		env = append(env, usersRayHook())
	}
	if err := disk.Replace(filepath.Join(l.Folder, rayNodeFile), strings.NewReader(rayNode), 0o600); err != nil {
		return nil, err
	}
	if len(l.Secret) == 0 {
		return append(env, "RAY_AUTH_MODE=disabled", "RAY_AUTH_TOKEN_PATH="), nil
	}
	token := filepath.Join(l.Folder, rayTokenFile)
	// The pages of metrics would not ask for the token.
	env = append(env, "RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN_PATH="+token, "RAY_enable_metrics_collection=0")
	return env, disk.Replace(token, strings.NewReader(string(l.Secret)), 0o600)
}

// usersRayHook sets the hook back to the user's own, or unsets it.
func usersRayHook() string {
	if hook := os.Getenv(rayNextHookVariable); hook != "" {
		return rayHookVariable + "=" + hook
	}
	return rayHookVariable
}

// rayPython returns the first Python on PATH that has Ray.
func rayPython() (string, error) {
	const hasRay = "import importlib.util as u, sys; sys.exit(not u.find_spec('ray').origin)"
	for _, python := range []string{"python", "python3"} {
		if exec.Command(python, "-c", hasRay).Run() == nil {
			return python, nil
		}
	}
	return "", &MissingError{"Ray", "no `python` on PATH has it; activate an environment that has ray"}
}

func (r ray) node(l Location, role string, flags ...string) (Command, error) {
	python, err := rayPython()
	if err != nil {
		return Command{}, err
	}
	env, err := r.prepare(l)
	start := []string{python, filepath.Join(l.Folder, rayNodeFile), role, "--folder", l.Folder, "--host", l.Address}
	return Command{Words: append(start, flags...), Env: append(env, "TMPDIR="+l.Folder)}, err
}

func (r ray) Head(l Location) (Command, *pb.ClusterNotice, error) {
	l.Head = &pb.ClusterNotice{Address: net.JoinHostPort(l.Address, l.Port)}
	command, err := r.node(l, "head", "--port", l.Port, "--survey", filepath.Join(l.Folder, raySurveyFile))
	return command, l.Head, err
}

func (r ray) Worker(l Location) (Command, error) {
	return r.node(l, "worker",
		"--cpus", fmt.Sprint(l.Cores), "--gpus", fmt.Sprint(visibleGPUs()), "--memory-mib", fmt.Sprint(l.MemoryMiB))
}

// Client makes ray.init() call ray_driver.py, except in a driver beside the head, which uses the head's node.
func (r ray) Client(l Location) ([]string, error) {
	env, err := r.prepare(l)
	if err != nil || l.Scratch {
		return env, err
	}
	if strings.Contains(l.Folder, ":") {
		return nil, fmt.Errorf("%s cannot be on PYTHONPATH: use a workspace with no colon in its path", l.Folder)
	}
	if usersHook := os.Getenv(rayHookVariable); usersHook != "" && usersHook != rayHook {
		env = append(env, rayNextHookVariable+"="+usersHook)
	}
	others := slices.DeleteFunc(filepath.SplitList(os.Getenv("PYTHONPATH")), func(f string) bool { return f == l.Folder })
	path := strings.Join(append([]string{l.Folder}, others...), ":")
	env = append(env, rayHookVariable+"="+rayHook, "PYTHONPATH="+path)
	env = append(env, "MUSTER_RAY_NODE="+filepath.Join(l.Folder, rayNodeFile))
	return env, disk.Replace(filepath.Join(l.Folder, rayDriverFile), strings.NewReader(rayDriver), 0o600)
}

func (ray) Survey(_ context.Context, l Location, _ Pages) (int, int64, error) {
	data, err := os.ReadFile(filepath.Join(l.Folder, raySurveyFile))
	if err != nil {
		return 0, 0, err
	}
	var workers int
	err = json.Unmarshal(data, &workers)
	return workers, 0, err
}

// devicesIn counts the GPUs that a variable names.
func devicesIn(variable string) int {
	list := os.Getenv(variable)
	if list == "" || list == resource.NoSuchGPU {
		return 0
	}
	return strings.Count(list, ",") + 1
}

// visibleGPUs counts the GPUs that the agent has shown to this task.
func visibleGPUs() (count int) {
	for _, variable := range resource.GPUVariables {
		count = max(count, devicesIn(variable))
	}
	return count
}

// hipDevices names AMD's GPUs a second time, as Ray refuses ROCm's variable alone. HIP's counts within ROCm's list.
func hipDevices() []string {
	const rocm, hip = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
	_, hasROCm := os.LookupEnv(rocm)
	_, hasHIP := os.LookupEnv(hip)
	if !hasROCm || hasHIP {
		return nil
	}
	var indices []string
	for i := range devicesIn(rocm) {
		indices = append(indices, strconv.Itoa(i))
	}
	return []string{hip + "=" + strings.Join(indices, ",")}
}
