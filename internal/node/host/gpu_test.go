package host

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/resource"
)

type table = map[string]string

// installNvidiaSMI makes it answer the query and -L. It fails where it has no answer.
func installNvidiaSMI(t *testing.T, query, listing string) {
	t.Helper()
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	if query == "" && listing == "" {
		return
	}
	script := fmt.Sprintf("#!/bin/sh\nout='%s'; test $1 = -L && out='%s'\ntest -n \"$out\" && echo \"$out\"\n",
		query, listing)
	if err := os.WriteFile(bin+"/nvidia-smi", []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
}

// queried is the query's answer for whole cards, with a letter for each.
func queried(letters string) string {
	var lines []string
	for i, letter := range letters {
		lines = append(lines, fmt.Sprintf("GPU-%c, 00000000:0%d:00.0, Disabled, NVIDIA A100", letter, i))
	}
	return strings.Join(lines, "\n")
}

// amdFiles describe a CPU, and a GPU with each of the given device files.
func amdFiles(devices ...string) table {
	const node = "sys/class/kfd/kfd/topology/nodes/%d/properties"
	files := table{"dev/kfd": "", fmt.Sprintf(node, 0): "simd_count 0\ndrm_render_minor 0"}
	for i, device := range devices {
		files[fmt.Sprintf(node, i+1)] = fmt.Sprint("simd_count 440\ndrm_render_minor ", 128+i)
		files[fmt.Sprint("dev/dri/renderD", 128+i)] = device
	}
	return files
}

// intelFiles describe a processor's own graphics, and cards of two tiles.
func intelFiles(cards int) table {
	files := table{}
	for i := range cards + 1 {
		folder := fmt.Sprintf("sys/class/drm/renderD%d/device/", 128+i)
		files[folder+"uevent"] = fmt.Sprintf("DRIVER=i915\nPCI_ID=8086:0BD6\nPCI_SLOT_NAME=0000:%02d:02.0", i)
		files[fmt.Sprintf("%sdrm/card%d/gt/gt0/id", folder, i)] = "0"
		files[fmt.Sprintf("%sdrm/card%d/gt/gt1/id", folder, i)] = "1"
		files[fmt.Sprint("dev/dri/renderD", 128+i)] = ""
	}
	return files
}

func TestWhichGPUsAreOurs(t *testing.T) {
	const cuda, rocr, mask = "CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "ZE_AFFINITY_MASK="
	whole := func(gpus int) resource.Grant { return resource.Grant{By: "PBS", MilliCPUs: 64000, GPUs: gpus} }
	half := func(gpus int) resource.Grant { return resource.Grant{By: "PBS", MilliCPUs: 32000, GPUs: gpus} }
	login := resource.Grant{By: "a rule", MilliCPUs: 64000, SharesHost: true}
	four := queried("abcd")
	narrowed := table{"dev/nvidia0": "cgroup", "dev/nvidia1": "cgroup", "dev/nvidia2": "", "dev/nvidia3": ""}
	both := table{nvidiaVariable: "0,1", amdVariable: "2,3"}
	for name, test := range map[string]struct {
		query, listing string
		files, env     table
		grant          resource.Grant
		stated         int64
		// want is what a task with all the GPUs sees, and why is a part of the node's limits.
		want, why string
	}{
		"no allocation":      {query: queried("ab"), want: cuda + "GPU-a,GPU-b"},
		"a whole host":       {query: queried("ab"), grant: whole(0), want: cuda + "GPU-a,GPU-b"},
		"a shared host":      {query: four, grant: half(0), want: cuda, why: "the host has 4, but is shared"},
		"a small login node": {query: four, grant: login, want: cuda},
		"left by a cgroup":   {query: queried("cd"), files: narrowed, grant: half(0), want: cuda + "GPU-c,GPU-d"},
		"left by modes": {
			query: queried("b"), files: table{"dev/nvidia0": "mode", "dev/nvidia1": ""}, grant: half(0), want: cuda,
		},

		"all granted":              {query: queried("ab"), grant: half(2), want: cuda + "GPU-a,GPU-b"},
		"some granted, not named":  {query: four, grant: half(2), want: cuda, why: "which 2 of its 4"},
		"some granted, whole host": {query: four, grant: whole(1), want: cuda + "GPU-a"},
		"granted, no driver":       {grant: half(2), want: cuda + "0,1"},
		"all stated":               {query: queried("ab"), grant: half(0), stated: 2, want: cuda + "GPU-a,GPU-b"},
		"some stated, shared host": {query: four, grant: half(0), stated: 1, want: cuda, why: "which 1 of its 4"},
		"some stated":              {query: four, stated: 1, want: cuda + "GPU-a"},
		"too many stated":          {query: queried("a"), stated: 3, want: cuda + "GPU-a", why: "not the 3 asked for"},
		"stated, no driver":        {env: table{nvidiaVariable: "1"}, stated: 3, want: cuda + "1,0,2"},
		"stated, but hidden":       {query: four, env: table{nvidiaVariable: ""}, stated: 4, want: cuda},

		"hidden":        {query: four, env: table{nvidiaVariable: "NoDevFiles"}, want: cuda},
		"named":         {query: four, env: table{nvidiaVariable: "MIG-x, 3,-1,4"}, want: cuda + "MIG-x,3"},
		"named twice":   {env: both, want: cuda + "0,1"},
		"named for AMD": {env: both, files: amdFiles(""), want: rocr + "2,3"},

		"no nvidia-smi": {files: narrowed, grant: half(0), want: cuda + "0,1"},
		"an old driver": {listing: "GPU 0: Tesla K80 (UUID: GPU-a)", want: cuda + "GPU-a"},
		"a failed driver": {
			query: "Unable to determine the device handle", files: narrowed, stated: 2, want: cuda, why: "nvidia-smi failed",
		},
		"MIG": {
			query: strings.Replace(queried("abc"), "Disabled", "Enabled", 2),
			listing: "GPU 0: NVIDIA A100 (UUID: GPU-a)\n  MIG 3g.20gb     Device  0: (UUID: MIG-x)\n" +
				"  MIG 1g.5gb      Device  1: (UUID: MIG-GPU-a/7/0)\n" +
				"GPU 1: NVIDIA A100 (UUID: GPU-b)\nGPU 2: NVIDIA A100 (UUID: GPU-c)",
			want: cuda + "GPU-c,MIG-x,MIG-GPU-a/7/0",
		},

		"a map": {
			query: four, grant: half(2), env: table{"SGE_HGR_gpu": "gpu3 gpu1 gpu1"},
			want: cuda + "GPU-d,GPU-b SGE_HGR_gpu=gpu3 gpu1",
		},
		"a map and a cgroup": {
			query: queried("cd"), files: narrowed, grant: half(0), env: table{"SGE_HGR_gpu_card": "2 3"},
			want: cuda + "GPU-c,GPU-d SGE_HGR_gpu_card=2 3",
		},
		"a map of other names": {
			query: four, grant: half(0), env: table{"SGE_HGR_gpu": "left"}, want: cuda, why: `SGE_HGR_gpu has "left"`,
		},
		"a map for several hosts": {query: four, grant: half(0), env: table{"SGE_HGR_gpu": "1", "NHOSTS": "2"}, want: cuda},
		"a count in place of a map": {
			query: queried("ab"), grant: half(0), env: table{"SGE_HGR_gpu": "2.000000"}, want: cuda + "GPU-a,GPU-b",
		},

		"AMD":                   {files: amdFiles("", ""), grant: whole(0), want: rocr + "0,1"},
		"AMD, shared":           {files: amdFiles("", ""), grant: half(0), want: rocr + " " + cuda},
		"AMD, left by a cgroup": {files: amdFiles("cgroup", ""), grant: half(0), want: rocr + "0"},
		"Intel":                 {files: intelFiles(2), grant: half(2), want: mask + "0,1,2,3 ZE_FLAT_DEVICE_HIERARCHY=FLAT"},
		"Intel, by card": {
			files: intelFiles(2), env: table{hierarchyVariable: byCard}, want: mask + "0,1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
		},
		"Intel, named": {env: table{intelVariable: "0.1"}, want: mask + "0.1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"},
		"Intel, shared": {
			files: intelFiles(2), grant: half(0), want: mask + "10000 ZE_FLAT_DEVICE_HIERARCHY=FLAT " + cuda,
		},
		"a laptop's graphics": {files: intelFiles(0), want: cuda},
	} {
		t.Run(name, func(t *testing.T) {
			installNvidiaSMI(t, test.query, test.listing)
			share := machine(t, test.files, test.env).Share(test.grant, resource.Amount{MilliGPUs: test.stated * 1000})
			if got := strings.Join(share.Visibility(share.GPUs), " "); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			if !strings.Contains(strings.Join(share.Limits, "\n"), test.why) {
				t.Errorf("the limits are %q", share.Limits)
			}
		})
	}
}

func TestIndicesBecomeUUIDsOutsideTheCgroup(t *testing.T) {
	installNvidiaSMI(t, strings.ReplaceAll(queried("cd"), ", 0000", "123, 0000"), "")
	for named, want := range map[string][]string{
		"1,0":         {"GPU-d123", "GPU-c123"},
		"GPU-d,MIG-x": {"GPU-d123", "MIG-x"},
		// These count the whole machine's already.
		"1,2": {"1", "2"},
	} {
		share := machine(t, nil, table{nvidiaVariable: named}).Share(resource.Grant{By: "Slurm"}, resource.Amount{})
		if got := share.HostWideIDs(share.GPUs); !slices.Equal(got, want) {
			t.Errorf("%s became %q", named, got)
		}
	}
}
