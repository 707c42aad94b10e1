package proc

// vfork calls clone3, and returns the child's id or a negative errno. The child makes the calls, of which the last is
// execve. If one fails, it leaves the negative errno in failure and exits.
func vfork(arguments *cloneArguments, size uintptr, calls *systemCall, failure *int) (result int)
