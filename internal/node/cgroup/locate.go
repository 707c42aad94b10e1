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
	// dir is the group's folder, and mount the top one that can be seen.
	dir, mount string
	// unified is set for version 2.
	unified bool
}

// locate finds the group that governs a controller. root is "/" except in tests.
func locate(root, controller string) (place, bool) {
	path, unified, found := membership(read(root, "proc/self/cgroup"), controller)
	if !found {
		return place{}, false
	}
	for line := range strings.Lines(read(root, "proc/self/mountinfo")) {
		m, valid := parseMount(line)
		if !valid || !m.serves(controller, unified) {
			continue
		}
		// A container sees only a part of the hierarchy.
		if below, err := filepath.Rel(m.root, path); err == nil && filepath.IsLocal(below) {
			top := filepath.Join(root, m.point)
			return place{dir: filepath.Join(top, below), mount: top, unified: unified}, true
		}
	}
	return place{}, false
}

// A mount is a line of /proc/self/mountinfo. It shows the folder root of a file system at point.
type mount struct{ root, point, fileSystem, options string }

func parseMount(line string) (_ mount, valid bool) {
	before, after, _ := strings.Cut(line, " - ")
	ofMount, ofFileSystem := strings.Fields(before), strings.Fields(after)
	if len(ofMount) < 5 || len(ofFileSystem) < 3 {
		return mount{}, false
	}
	return mount{root: ofMount[3], point: ofMount[4], fileSystem: ofFileSystem[0], options: ofFileSystem[2]}, true
}

func (m mount) serves(controller string, unified bool) bool {
	if unified {
		return m.fileSystem == "cgroup2"
	}
	return m.fileSystem == "cgroup" && hasWord(m.options, controller)
}

// membership reads /proc/self/cgroup. A version 1 hierarchy that has the controller goes before the unified one.
func membership(listing, controller string) (path string, unified, found bool) {
	for line := range strings.Lines(listing) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers, group := fields[1], fields[2]
		if hasWord(controllers, controller) {
			return group, false, true
		}
		if controllers == "" {
			path = group
			unified = true
		}
	}
	return path, unified, unified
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
