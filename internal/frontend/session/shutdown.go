package session

import (
	"context"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/node/proc"
)

const serverExitTimeout = 10 * time.Second

// Shutdown is the result of StopServer.
type Shutdown struct {
	// WasDown is set if there was no server, and nothing that one had left behind.
	WasDown bool
	// Unfinished counts the tasks that wait for the next server.
	Unfinished int64
	// Warnings describe the pilots that could not be given back.
	Warnings []string
}

// StopServer stops the workspace's server and gives its pilots back. If the server runs on this host, it returns once
// the process has exited.
func StopServer(ctx context.Context, c *conn.Client) (Shutdown, error) {
	status, err := StatusOf(ctx, c)
	if err != nil {
		return Shutdown{}, err
	}
	if !status.Running {
		leftBehind := status.Nodes + status.PilotsQueued + status.PilotsRunning + len(status.Warnings)
		if leftBehind == 0 {
			return Shutdown{WasDown: true}, nil
		}
		// Only a server can give back what a crashed one left.
		options := DefaultServerOptions()
		options.StopAtOnce = true
		status, _, err = EnsureServer(ctx, c, options)
		if err != nil {
			return Shutdown{}, err
		}
	}
	process, isVisible := proc.Find(status.PID)
	warnings, err := c.Shutdown(ctx)
	if err != nil {
		return Shutdown{}, err
	}
	hostname, _ := os.Hostname()
	if isVisible && hostname == status.Host {
		awaitExit(process)
	}
	return Shutdown{Unfinished: status.Tasks.Waiting + status.Tasks.Running, Warnings: warnings}, nil
}

func awaitExit(process proc.Identity) {
	deadline := time.Now().Add(serverExitTimeout)
	for process.Liveness() == proc.Running && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
}
