package workspace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// ErrNoServer means that no server has said where it listens, or that the last one was stopped on purpose.
var ErrNoServer = errors.New("no server is up")

// Server says where a workspace's server listens. After a crash it is stale until the next server replaces it.
type Server struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Local is the address for processes on the server's host, and Addresses are for all others.
	Local     string   `json:"local"`
	Addresses []string `json:"addresses"`
}

// Reachable returns the addresses that are worth trying from this host.
func (s Server) Reachable() []string {
	if host, _ := os.Hostname(); host == s.Host && s.Local != "" {
		return []string{s.Local}
	}
	return s.Addresses
}

func (d Dir) serverFile() string { return d.join("server.json") }

// Server reads the server's addresses.
func (d Dir) Server() (Server, error) {
	var server Server
	data, err := disk.Retried(disk.Briefly, os.ReadFile, d.serverFile())
	if errors.Is(err, fs.ErrNotExist) {
		return server, ErrNoServer
	}
	if err != nil {
		return server, err
	}
	if err := json.Unmarshal(data, &server); err != nil {
		return server, fmt.Errorf("%s is incomplete: %w", d.serverFile(), err)
	}
	return server, nil
}

// Advertise publishes the server's addresses.
func (d Dir) Advertise(server Server) error {
	data, err := json.Marshal(server)
	if err != nil {
		return err
	}
	return disk.Replace(d.serverFile(), bytes.NewReader(append(data, '\n')), 0o600)
}

// Withdraw tells clients not to wait for the server to come back.
func (d Dir) Withdraw() error { return os.Remove(d.serverFile()) }
