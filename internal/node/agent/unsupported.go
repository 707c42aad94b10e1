//go:build !linux

package agent

import (
	"errors"

	"github.com/muster-hpc/muster/internal/model/pb"
)

var errUnsupported = errors.New("tasks can run only on Linux: add nodes with `muster pool add`, or run muster there")

// Guard is not available on this system.
func Guard(Config) error { return errUnsupported }

// Run is not available on this system.
func Run() error { return errUnsupported }

// Rsh and Rank are reached only through an agent.
func Rsh([]string) int { return 1 }

// Rank is like Rsh.
func Rank([]string) int { return 1 }

// Tell is like Rsh.
func Tell(string, *pb.ClusterNotice) error { return errUnsupported }
