package proc

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
)

// What a process holds is its anonymous and shared memory. Mapped files are left out, as the kernel can drop them at
// any time.

// rollupFile sums a process's smaps. Tests change it, to stand for a kernel that has none.
var rollupFile = "smaps_rollup"

// unreclaimableKiB counts the pages that a tree's processes share once.
func unreclaimableKiB(tree []entry) int64 {
	// The proportional figures are slow to read, and a process that is alone shares nothing with its tree.
	if len(tree) == 1 {
		return heldKiB(tree[0].pid)
	}
	total := int64(0)
	for _, process := range tree {
		total += proportionalKiB(process.pid)
	}
	return total
}

// heldKiB counts shared pages in full.
func heldKiB(pid int) int64 {
	kib, found := readHeld(pid, "status", "Rss")
	if !found {
		// Linux before 4.5 does not have the figures.
		kib, _ = sumMappings(pid)
	}
	return kib
}

// proportionalKiB divides each page among the processes that share it.
func proportionalKiB(pid int) int64 {
	// Linux has the file from 4.14, and these figures in it from 5.3.
	if kib, found := readHeld(pid, rollupFile, "Pss_"); found {
		return kib
	}
	if kib, isReadable := sumMappings(pid); isReadable {
		return kib
	}
	return heldKiB(pid)
}

func readHeld(pid int, name, prefix string) (kib int64, found bool) {
	var buffer [4096]byte
	file := readProc(pid, name, buffer[:])
	anonymous, found := numberField(file, prefix+"Anon")
	shared, _ := numberField(file, prefix+"Shmem")
	return anonymous + shared, found
}

// sharedMemoryNames start the names of mappings that no disk is behind.
var sharedMemoryNames = []string{"/dev/shm/", "/dev/zero", "/SYSV", "/memfd:", "[anon_shmem:"}

// sumMappings is proportionalKiB for old kernels.
func sumMappings(pid int) (kib int64, isReadable bool) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/smaps", pid))
	if err != nil {
		return 0, false
	}
	defer func() { _ = file.Close() }()
	var proportional int64
	var isSharedMemory bool
	for lines := bufio.NewScanner(file); lines.Scan(); {
		name, rest, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		switch {
		case !bytes.HasSuffix(name, []byte(":")):
			// A mapping starts with its addresses, and its name is the first word with a slash or a bracket.
			path := rest[max(0, bytes.IndexAny(rest, "/[")):]
			isSharedMemory = slices.ContainsFunc(sharedMemoryNames, func(start string) bool {
				return bytes.HasPrefix(path, []byte(start))
			})
		case string(name) == "Pss:":
			proportional = kibIn(rest)
		case string(name) == "Anonymous:" && isSharedMemory:
			kib += proportional
		case string(name) == "Anonymous:":
			// Of a file's pages, only those that the process has written to are its own.
			kib += min(proportional, kibIn(rest))
		}
	}
	return kib, true
}

func kibIn(value []byte) int64 {
	kib, _ := strconv.ParseInt(string(bytes.Trim(value, " kB")), 10, 64)
	return kib
}
