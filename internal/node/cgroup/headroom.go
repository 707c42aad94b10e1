package cgroup

import (
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
)

// A Ceiling is a group with a memory limit that this process is in, or is below.
type Ceiling struct {
	root, dir string
	unified   bool
}

// Ceilings returns all of this process's. root is "/" except in tests.
func Ceilings(root string) (ceilings []Ceiling) {
	own, found := locate(root, "memory")
	if !found {
		return nil
	}
	for dir := own.dir; ; dir = filepath.Dir(dir) {
		if isLimit(memoryLimit(dir) >> 20) {
			ceilings = append(ceilings, Ceiling{root, dir, own.unified})
		}
		if dir == own.mount {
			return ceilings
		}
	}
}

// isLimit knows that version 1 writes "no limit" as -1, or as a huge number.
func isLimit(amount int64) bool { return amount > 0 && amount <= units.Largest }

func memoryLimit(dir string) int64 {
	return max(number(read(dir, "memory.max")), number(read(dir, "memory.limit_in_bytes")))
}

// Headroom is how near a group is to the kernel's killing for want of memory. It counts bytes.
type Headroom struct {
	// Held is what the kernel cannot drop. Cached files are not part of it.
	Limit, Held int64
	// Left is by how much more the group can grow, also into swap.
	Left int64
}

// These lines of memory.stat add up to what is held. Shared memory and tmpfs are on the lists of anonymous pages.
var (
	heldInV1 = []string{"total_active_anon", "total_inactive_anon", "total_unevictable"}
	heldInV2 = []string{
		"active_anon", "inactive_anon", "unevictable", "slab_unreclaimable", "kernel_stack", "pagetables", "sock",
	}
)

// Headroom returns false if the group no longer has a limit.
func (c Ceiling) Headroom() (Headroom, bool) {
	h := Headroom{Limit: memoryLimit(c.dir)}
	stat := read(c.dir, "memory.stat")
	names := heldInV1
	if c.unified {
		names = heldInV2
	}
	for _, name := range names {
		h.Held += field(stat, name)
	}
	h.Left = h.Limit - h.Held + c.swapLeft(h.Limit, stat)
	return h, isLimit(h.Limit >> 20)
}

func (c Ceiling) swapLeft(limit int64, stat string) int64 {
	left := field(read(c.root, "proc/meminfo"), "SwapFree:") << 10
	if left == 0 {
		return 0
	}
	if !c.unified {
		if read(c.dir, "memory.swappiness") == "0" {
			return 0
		}
		if both := field(stat, "hierarchical_memsw_limit"); both > 0 {
			left = min(left, both-limit-field(stat, "total_swap"))
		}
		return max(left, 0)
	}
	// The walk ends above the hierarchy, where folders have no such file.
	for dir := c.dir; read(dir, "memory.swap.max") != ""; dir = filepath.Dir(dir) {
		if most := read(dir, "memory.swap.max"); most != "max" {
			left = min(left, number(most)-number(read(dir, "memory.swap.current")))
		}
	}
	return max(left, 0)
}

// field reads the number after the name that starts a line, and is 0 if there is none.
func field(file, name string) int64 {
	_, rest, _ := strings.Cut("\n"+file, "\n"+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	digits, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	return number(digits)
}
