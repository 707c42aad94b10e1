package container

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func wrap(request Request, installed ...string) (Command, error) {
	return Wrap(request, func(program string) (string, bool) {
		return "/bin/" + program, slices.Contains(installed, program)
	})
}

// No Docker engine and no GPU can be had in the lab, so these are checked against the runtimes' manuals alone.
func TestWhatEachRuntimeIsAskedFor(t *testing.T) {
	request := Request{
		Image:        "python:3",
		Pull:         true,
		Name:         "c1",
		Words:        []string{"train", "--rm"},
		Dir:          "/",
		Mounts:       []Mount{{Host: "/", Inside: "/a,b", ReadOnly: true}},
		Env:          []string{"PATH=/mine", "TOKEN=secret", "CUDA_VISIBLE_DEVICES=10,3"},
		GPUs:         []string{"10", "3"},
		HostWideGPUs: []string{"10", "3"},
		GPUVariable:  "CUDA_VISIBLE_DEVICES",
		MemoryMiB:    512,
		CPUs:         []int{2, 3},
	}
	const mount = `--mount|type=bind,source=/,"destination=/a,b",readonly`
	for runtime, parts := range map[string][]string{
		"apptainer": {
			"exec|--pwd|/|" + mount + "|--nv|--disable-cache|docker://python:3|train|--rm",
			"CUDA_VISIBLE_DEVICES=10,3",
		},
		"podman": {
			mount,
			"--device|nvidia.com/gpu=10|--device|nvidia.com/gpu=3",
			"CUDA_VISIBLE_DEVICES=1,0",
			"rm|--force|c1",
		},
		"docker": {
			fmt.Sprintf("--user|%d:%d|--pull|always|--memory|512m|--cpuset-cpus|2,3", os.Getuid(), os.Getgid()),
			mount,
			`--gpus|"device=10,3"|--env|TOKEN|--env|CUDA_VISIBLE_DEVICES|--entrypoint||python:3|train|--rm`,
			"CUDA_VISIBLE_DEVICES=1,0",
			"rm|--force|c1",
		},
	} {
		command, err := wrap(request, runtime, "docker")
		if err != nil {
			t.Fatalf("%s: %v", runtime, err)
		}
		if strings.Contains(strings.Join(command.Args, " "), "secret") {
			t.Errorf("%s: a variable's value is among the arguments %q", runtime, command.Args)
		}
		all := strings.Join(slices.Concat(command.Args, command.Env, command.Removal), "|")
		for _, part := range parts {
			if !strings.Contains(all, part) {
				t.Errorf("%s: %q is not in %q", runtime, part, all)
			}
		}
	}
}

func TestEnginesGetTheUUIDsOfGPUs(t *testing.T) {
	request := Request{GPUs: []string{"1", "0"}, HostWideGPUs: []string{"GPU-d", "GPU-c"}}
	flags, visible := request.engineGPUs(false, "/dev")
	if got := strings.Join(slices.Concat(flags, visible), " "); got != `--gpus "device=GPU-d,GPU-c" GPU-d GPU-c` {
		t.Errorf("got %s", got)
	}
}

func TestDockerGetsTheGroupOfRenderDevices(t *testing.T) {
	dev := t.TempDir()
	if err := os.CopyFS(dev, fstest.MapFS{"kfd": {}, "dri/renderD129": {}, "dri/card0": {}}); err != nil {
		t.Fatal(err)
	}
	group := cmp.Or(os.Getgid(), 109)
	if err := os.Chown(dev+"/dri/renderD129", -1, group); err != nil {
		t.Fatal(err)
	}
	for variable, want := range map[string]string{
		"ROCR_VISIBLE_DEVICES": "--device /dri/renderD129 --device /kfd --group-add %d 0",
		"ZE_AFFINITY_MASK":     "--device /dri/renderD129 --group-add %d 0",
	} {
		flags, visible := Request{GPUs: []string{"0"}, GPUVariable: variable}.engineGPUs(false, dev)
		got := strings.ReplaceAll(strings.Join(slices.Concat(flags, visible), " "), dev, "")
		if got != fmt.Sprintf(want, group) {
			t.Errorf("%s: got %s", variable, got)
		}
	}
}

func TestWhatCannotRunSaysWhy(t *testing.T) {
	for want, request := range map[string]Request{
		"needs Apptainer, and the node has only docker": {Image: "/a.sif", Local: true},
		"cannot mount /absent: no such file":            {Mounts: []Mount{{Host: "/absent"}}},
		"Docker cannot pass on":                         {KeepsDescriptor: true},
		"has none of podman":                            {Env: []string{RuntimeVariable + "=podman"}},
		"choose from apptainer":                         {Env: []string{RuntimeVariable + "=lxc"}},
	} {
		if _, err := wrap(request, "docker"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
