//go:build linux && !amd64 && !arm64

package proc

// With no assembly here, the starter falls back to syscall.ForkExec.
const hasVfork = false

func vfork(_, _ *systemCall, _ *int) int { panic("there is no vfork") }
