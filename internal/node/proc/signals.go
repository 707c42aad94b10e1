package proc

import (
	"os"
	"os/signal"
	"syscall"
)

// NotifyEnd relays the signals that ask a process to end. Under nohup, SIGHUP stays ignored.
func NotifyEnd(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
}

// ExitCode is that of a process which has ended, as a shell gives it.
func ExitCode(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
