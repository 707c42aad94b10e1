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
