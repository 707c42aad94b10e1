// Package cgroup reads the limits that Linux control groups put on this process and, where they are writable,
// makes groups that limit a task's memory. It serves versions 1 and 2.
package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A place is this process's group in one hierarchy.
type place struct {
	dir, mount string
	unified    bool
}

// locate finds the group that governs a controller. root is "/" except in tests.
func locate(root, controller string) (place, bool) {
	path, unified, found := membership(read(root, "proc/self/cgroup"), controller)
	if !found {
		return place{}, false
	}
	for line := range strings.Lines(read(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		if unified && system[0] == "cgroup2" || !unified && system[0] == "cgroup" && hasWord(system[2], controller) {
			// A container sees only a part of the hierarchy.
			if below, err := filepath.Rel(mount[3], path); err == nil && filepath.IsLocal(below) {
				top := filepath.Join(root, mount[4])
				return place{filepath.Join(top, below), top, unified}, true
			}
		}
	}
	return place{}, false
}

func membership(listing, controller string) (path string, unified, found bool) {
	for line := range strings.Lines(listing) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && hasWord(fields[1], controller) {
			return fields[2], false, true
		}
		if len(fields) == 3 && fields[1] == "" {
			path, unified, found = fields[2], true, true
		}
	}
	return path, unified, found
}

func hasWord(list, word string) bool { return slices.Contains(strings.Split(list, ","), word) }

func read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(data))
}

// number is 0 for "max", for a missing file and for anything else that is not a number.
func number(s string) int64 {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		return 0
	}
	return n
}
