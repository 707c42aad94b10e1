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
			quota, period = read(dir, "cpu.cfs_quota_us"), read(dir, "cpu.cfs_period_us")
		}
		return number(quota) * units.Milli / max(number(period), 1)
	})
	memoryMiB = tightest(root, "memory", func(dir string) int64 {
		return max(number(read(dir, "memory.max")), number(read(dir, "memory.limit_in_bytes"))) >> 20
	})
	return milliCPUs, memoryMiB
}

func tightest(root, controller string, limitOf func(dir string) int64) int64 {
	own, found := locate(root, controller)
	least := int64(0)
	for dir := own.dir; found; dir = filepath.Dir(dir) {
		if limit := limitOf(dir); limit > 0 && limit <= units.Largest && (least == 0 || limit < least) {
			least = limit
		}
		found = dir != own.mount
	}
	return least
}
