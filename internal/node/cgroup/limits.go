package cgroup

import (
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
)

// Limits returns the tightest CPU quota and memory limit on this process's groups and their parents; 0 is none.
func Limits(root string) (milliCPUs, memoryMiB int64) {
	milliCPUs = tightest(root, "cpu", func(dir string) int64 {
		quota, period, unified := strings.Cut(read(dir, "cpu.max"), " ")
		if !unified {
			quota = read(dir, "cpu.cfs_quota_us")
			period = read(dir, "cpu.cfs_period_us")
		}
		return number(quota) * units.Milli / max(number(period), 1)
	})
	memoryMiB = tightest(root, "memory", func(dir string) int64 { return memoryLimit(dir) >> 20 })
	return milliCPUs, memoryMiB
}

func tightest(root, controller string, limitOf func(dir string) int64) int64 {
	own, found := locate(root, controller)
	if !found {
		return 0
	}
	least := int64(0)
	for dir := own.dir; ; dir = filepath.Dir(dir) {
		limit := limitOf(dir)
		isTighter := least == 0 || limit < least
		if isLimit(limit) && isTighter {
			least = limit
		}
		if dir == own.mount {
			return least
		}
	}
}
