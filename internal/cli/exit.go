package cli

import (
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/api/conn"
)

// Exit codes. A command that a signal ends exits with 128 plus the signal.
const (
	exitTasksFailed = 1
	exitUsage       = 2
	exitTimeout     = 124
	exitInternal    = 125
)

// exitError ends the command with a code. cause is nil if there is nothing left to print.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

// exitOf returns the code and the message with which an error, or nil, ends a command.
func exitOf(err error) exitError {
	if err == nil {
		return exitError{}
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit
	}
	if errors.Is(err, conn.ErrInvalid) {
		return exitError{exitUsage, err}
	}
	return exitError{exitInternal, err}
}

// usage marks an error as the user's. It accepts nil.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitUsage, err}
}

func usagef(format string, arguments ...any) error { return usage(fmt.Errorf(format, arguments...)) }
