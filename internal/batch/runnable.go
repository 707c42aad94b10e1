package batch

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// originalVariable is set for a muster that runs from a copy, because the workspace is mounted noexec.
const originalVariable = "MUSTER_COPY_OF"

// copyIfNeeded is sh that runs its arguments. On such a mount, test -x fails.
const copyIfNeeded = `if [ -e "$0" ] && [ ! -x "$0" ]; then ` +
	`for folder in "${TMPDIR:-/tmp}" /tmp /var/tmp /dev/shm; do ` +
	`own=$(mktemp -d "$folder/muster-copy-XXXXXX") || continue; ` +
	`cp "$0" "$own/muster" && [ -x "$own/muster" ] && ` + originalVariable + `=$0 exec "$own/muster" "$@"; ` +
	`rm -rf "$own"; done; ` +
	`echo "muster: neither the workspace nor /tmp allows programs: set TMPDIR to a folder that does" >&2; fi; ` +
	`exec "$0" "$@"`

// FromRunnableCopy wraps a command of muster's, so that it also starts on a host where it cannot run in place.
func FromRunnableCopy(words []string) []string {
	return slices.Concat([]string{"/bin/sh", "-c", copyIfNeeded}, words)
}

// RunnableHere is FromRunnableCopy if this host needs that.
func RunnableHere(words []string) []string {
	if unix.Access(words[0], unix.X_OK) == nil {
		return words
	}
	return FromRunnableCopy(words)
}

// ownCopy returns the folder that FromRunnableCopy has made for this process, or "".
func ownCopy() string {
	binary, _ := os.Executable()
	folder := filepath.Dir(binary)
	if isCopy, _ := filepath.Match("muster-copy-*", filepath.Base(folder)); isCopy && os.Getenv(originalVariable) != "" {
		return folder
	}
	return ""
}

// Again returns a command that runs this program on any host that sees the workspace.
func Again(arguments ...string) ([]string, error) {
	if ownCopy() != "" {
		return FromRunnableCopy(slices.Insert(arguments, 0, os.Getenv(originalVariable))), nil
	}
	binary, err := os.Executable()
	return slices.Insert(arguments, 0, binary), err
}

// RemoveOwnCopy is for a process that is about to exit, and whose children have.
func RemoveOwnCopy() {
	if folder := ownCopy(); folder != "" {
		_ = os.RemoveAll(folder)
	}
}
