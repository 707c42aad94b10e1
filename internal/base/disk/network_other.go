//go:build !linux

package disk

import "syscall"

// Only Linux has an error of its own for that.
const lostHandle = syscall.ESTALE
