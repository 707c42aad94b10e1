//go:build !linux

package agent

import "errors"

var errUnsupported = errors.New("tasks can run only on Linux: add nodes with `muster pool add`, or run muster there")

// Guard is not available on this system.
func Guard(Config) error { return errUnsupported }

// Run is not available on this system.
func Run() error { return errUnsupported }
