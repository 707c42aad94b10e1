package host

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/muster-hpc/muster/internal/model/resource"
)

// machine has 64 CPUs and 256 GiB. A device's file says whether a cgroup or its mode forbids it.
func machine(t *testing.T, files, env map[string]string) Machine {
	t.Helper()
	tree := fstest.MapFS{
		"proc/meminfo":                  {Data: []byte("MemTotal:       268435456 kB\nMemFree: 1 kB\n")},
		"sys/devices/system/cpu/online": {Data: []byte("0-31,32-63\n")},
	}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content + "\n")}
	}
	root := t.TempDir()
	if err := os.CopyFS(root, tree); err != nil {
		t.Fatal(err)
	}
	lookUp := func(name string) (string, bool) {
		value, set := env[name]
		return value, set
	}
	access := func(path string) error {
		content, err := os.ReadFile(path)
		switch strings.TrimSpace(string(content)) {
		case "cgroup":
			return syscall.EPERM
		case "mode":
			return syscall.EACCES
		}
		return err
	}
	return Machine{Root: root, CPUs: make([]int, 64), LookupEnv: lookUp, Access: access}
}

func TestAParentCgroupBoundsTheGrant(t *testing.T) {
	for version, files := range map[string]map[string]string{
		"v1": {
			"proc/self/cgroup": "4:memory:/slurm/job_5/step_0\n2:cpu,cpuacct:/slurm/job_5\n0::/",
			"proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n" +
				"31 25 0:27 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n" +
				"32 25 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
			"sys/fs/cgroup/memory/slurm/job_5/step_0/memory.limit_in_bytes": "9223372036854771712",
			"sys/fs/cgroup/memory/slurm/job_5/memory.limit_in_bytes":        "3221225472",
			"sys/fs/cgroup/cpu,cpuacct/slurm/job_5/cpu.cfs_quota_us":        "-1",
			"sys/fs/cgroup/cpu,cpuacct/slurm/job_5/cpu.cfs_period_us":       "100000",
			"sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_quota_us":              "250000",
			"sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_period_us":             "100000",
		},
		"v2, in a container": {
			"proc/self/cgroup":                      "0::/pod/job_5/step_0",
			"proc/self/mountinfo":                   "30 25 0:26 /pod /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
			"sys/fs/cgroup/job_5/step_0/memory.max": "max",
			"sys/fs/cgroup/job_5/memory.max":        "3221225472",
			"sys/fs/cgroup/job_5/step_0/cpu.max":    "max 100000",
			"sys/fs/cgroup/cpu.max":                 "250000 100000",
		},
	} {
		grant := resource.Grant{By: "Slurm", MilliCPUs: 4000, MemoryMiB: 4000}
		share := machine(t, files, nil).Share(grant, resource.Amount{})
		want := []string{"CPUs: 2.5 (the cgroup's quota)", "memory: 3 GiB (the cgroup's limit)"}
		if !slices.Equal(share.Limits, want) {
			t.Errorf("%s: the limits are %q", version, share.Limits)
		}
		if share.Resources.MemoryMiB != 3072 || share.Resources.MilliCPUs != 2500 {
			t.Errorf("%s: the resources are %v", version, share.Resources)
		}
	}
}
