package cgroup

import (
	"maps"
	"os"
	"testing"
	"testing/fstest"
)

func TestHeadroomLeavesOutCachedFilesAndCountsSwap(t *testing.T) {
	const limit, held = 100 << 20, 7000
	v1 := map[string]string{
		"proc/self/cgroup":             "4:memory:/job/step",
		"proc/self/mountinfo":          "32 25 0:28 / /cg rw - cgroup cgroup rw,memory",
		"cg/memory.limit_in_bytes":     "9223372036854771712",
		"cg/job/memory.limit_in_bytes": "104857600",
		"cg/job/memory.stat": "active_anon 1\nhierarchical_memsw_limit 104858100\ntotal_swap 200\n" +
			"total_inactive_anon 4000\ntotal_active_anon 2000\ntotal_inactive_file 90000000\ntotal_unevictable 1000",
	}
	v2 := map[string]string{
		"proc/self/cgroup":       "0::/job/step",
		"proc/self/mountinfo":    "30 25 0:26 / /cg rw - cgroup2 cgroup2 rw",
		"cg/job/step/memory.max": "max",
		"cg/job/memory.max":      "104857600",
		"cg/job/memory.swap.max": "max",
		"cg/job/memory.stat": "anon 5000\nfile 90000000\nsec_pagetables 5\npagetables 1000\ninactive_anon 4000\n" +
			"active_anon 2000\ninactive_file 90000000\nslab_reclaimable 800000",
	}
	const withSwap = "MemFree: 9 kB\nSwapFree:       2 kB"
	for name, test := range map[string]struct {
		base, more map[string]string
		swap       int64
	}{
		"v1":                {base: v1},
		"v1 with some swap": {v1, map[string]string{"proc/meminfo": withSwap}, 300},
		"v1, never swapped": {v1, map[string]string{"proc/meminfo": withSwap, "cg/job/memory.swappiness": "0"}, 0},
		"v2":                {base: v2},
		"v2 with all swap":  {v2, map[string]string{"proc/meminfo": withSwap}, 2048},
		"v2, never swapped": {v2, map[string]string{"proc/meminfo": withSwap, "cg/memory.swap.max": "0"}, 0},
	} {
		files := maps.Clone(test.base)
		maps.Copy(files, test.more)
		tree := fstest.MapFS{}
		for path, content := range files {
			tree[path] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		root := t.TempDir()
		if err := os.CopyFS(root, tree); err != nil {
			t.Fatal(err)
		}
		ceilings := Ceilings(root)
		if len(ceilings) != 1 {
			t.Fatalf("%s: the ceilings are %v", name, ceilings)
		}
		got, isLimited := ceilings[0].Headroom()
		if want := (Headroom{limit, held, limit - held + test.swap}); !isLimited || got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
