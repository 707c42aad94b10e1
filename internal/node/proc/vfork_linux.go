//go:build amd64 || arm64

package proc

const hasVfork = true

// vfork makes a call of the clone family, and returns the child's id or a negative errno. The child makes the calls, of
// which the last is execve. If one fails, it leaves the negative errno in failure and exits.
//
// Go's scheduler knows that the thread is in a system call, so the child may take any time.
func vfork(clone, calls *systemCall, failure *int) (result int)
