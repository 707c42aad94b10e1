package host

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

// sysfs has the given cpulist of each NUMA node, and the given siblings of each CPU.
func sysfs(nodes map[int]string, siblings ...string) fstest.MapFS {
	tree := fstest.MapFS{}
	for node, list := range nodes {
		tree[fmt.Sprintf("sys/devices/system/node/node%d/cpulist", node)] = line(list)
	}
	for cpu, list := range siblings {
		tree[fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)] = line(list)
	}
	return tree
}

func line(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text + "\n")} }

func TestReadTopology(t *testing.T) {
	four, eight := []int{0, 1, 2, 3}, []int{0, 1, 2, 3, 4, 5, 6, 7}
	smt := sysfs(map[int]string{0: "0-1,4-5", 1: "2-3,6-7"}, "0,4", "1,5", "2,6", "3,7", "0,4", "1,5", "2,6", "3,7")
	for name, test := range map[string]struct {
		tree fstest.MapFS
		mask []int
		want string
	}{
		"no files":       {sysfs(nil), four, "[[0] [1] [2] [3]]"},
		"no NUMA files":  {sysfs(nil, "0-1", "0-1", "2-3", "2-3"), four, "[[0 1] [2 3]]"},
		"blocked":        {sysfs(map[int]string{0: "0-1", 1: "2-3"}, "0", "1", "2", "3"), four, "[[0] [1]] [[2] [3]]"},
		"interleaved":    {sysfs(map[int]string{0: "0,2", 1: "1,3"}, "0", "1", "2", "3"), four, "[[0] [2]] [[1] [3]]"},
		"SMT":            {smt, eight, "[[0 4] [1 5]] [[2 6] [3 7]]"},
		"a mask":         {smt, []int{1, 4, 5, 7}, "[[1 5] [4]] [[7]]"},
		"half a machine": {smt, []int{2, 3, 6, 7}, "[[2 6] [3 7]]"},
		"memory-only nodes, and gaps": {
			sysfs(map[int]string{0: "", 8: "0-1", 10: "2-3", 255: ""}), four, "[[0] [1]] [[2] [3]]",
		},
		"an offline sibling": {sysfs(map[int]string{0: "0-3"}, "0,2", "1", "0,2"), four[:3], "[[0 2] [1]]"},
		"emulated nodes":     {sysfs(map[int]string{0: "0-3", 1: "0-3"}), four, "[[0] [1] [2] [3]]"},
		"a core across nodes": {
			sysfs(map[int]string{0: "0,2", 1: "1,3"}, "0-1", "0-1", "2-3", "2-3"), four, "[[0] [2]] [[1] [3]]",
		},
		"nonsense": {sysfs(map[int]string{0: "0-1", 1: "2-x"}, "1-", "-", "9"), four, "[[0] [1]] [[2] [3]]"},
	} {
		var domains []string
		for _, domain := range ReadTopology(test.tree, test.mask).Domains {
			domains = append(domains, fmt.Sprint(domain.Cores))
		}
		if got := strings.Join(domains, " "); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestLocateGPUs(t *testing.T) {
	tree := sysfs(map[int]string{0: "0-1", 1: "2-3", 2: "", 3: "4-5"})
	for address, node := range map[string]string{
		"0000:1a:00.0": "0", "0000:3b:00.0": "0", "0000:af:00.0": "1", "10000:01:00.0": "1",
		"0000:c0:00.0": "-1", "0000:c1:00.0": "2", "0000:c2:00.0": "3",
	} {
		tree["sys/bus/pci/devices/"+address+"/numa_node"] = line(node)
	}
	const (
		a = "GPU-aa11, 00000000:1A:00.0, Disabled, NVIDIA A100\n"
		b = "GPU-bb22, 00000000:3B:00.0, Disabled, NVIDIA A100\n"
		c = "GPU-cc33, 00000000:AF:00.0, Disabled, NVIDIA A100\n"
		d = "GPU-dd44, 00010000:01:00.0, Disabled, NVIDIA A100\n"

		nowhere = "GPU-1, 00000000:C0:00.0, [N/A], T4\nGPU-2, 00000000:C1:00.0, [N/A], T4\n" +
			"GPU-3, 00000000:C2:00.0, [N/A], T4\nGPU-4, 00000000:C3:00.0, [N/A], T4\nGPU-5, [N/A], [N/A], T4\n"
	)
	slow := strings.NewReplacer("A100", "T4").Replace
	mig := strings.NewReplacer("Disabled", "Enabled").Replace
	for name, test := range map[string]struct{ output, ids, want string }{
		"indices":                      {a + b + c + d, "0,1,2,3", "[0 1] [2 3]"},
		"some indices":                 {a + b + c + d, "3,0", "[1] [0]"},
		"renumbered in a cgroup":       {b + d, "0,1", "[0] [1]"},
		"indices of another count":     {b + d, "1,3", "[] []"},
		"a negative index":             {b + d, "-2", "[] []"},
		"indices of mixed models":      {slow(a) + c, "0,1", "[] []"},
		"mixed models in one domain":   {slow(c) + d, "0,1", "[] [0 1]"},
		"indices out of bus order":     {c + a, "0,1", "[] []"},
		"indices beside MIG":           {mig(a) + c, "0,1", "[] []"},
		"UUIDs and their starts":       {slow(a) + c, "GPU-cc33,GPU-a,GPU-,GPU-ee,other", "[1] [0]"},
		"MIG's older names":            {mig(a + c), "MIG-GPU-cc33/1/0,MIG-GPU-aa11/2/0", "[1] [0]"},
		"MIG in one domain":            {a + mig(c+d), "MIG-1234", "[] [0]"},
		"MIG in two domains":           {mig(a + c), "MIG-1234", "[] []"},
		"next to none of the CPUs":     {nowhere, "0,1,2,3,4", "[] []"},
		"a card that does not respond": {"Unable to determine the device handle for GPU0\n" + c, "0", "[] []"},
		"no output":                    {"", "0", "[] []"},
	} {
		topology := ReadTopology(tree, []int{0, 1, 2, 3})
		LocateGPUs(tree, topology, test.output, strings.Split(test.ids, ","))
		if got := fmt.Sprint(topology.Domains[0].GPUs, topology.Domains[1].GPUs); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
