package workspace

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/host"
	"github.com/muster-hpc/muster/internal/resource"
)

// Ticket is all that a pilot's agents need to join. It is a file, so that no secret is in a script or a command line.
type Ticket struct {
	Workspace Dir
	System    string
	// Credentials are the pilot's own, in PEM.
	Credentials []byte
	Setup       string
	Wishes      Wishes
}

// Wishes are what the user said about a node. What they leave at zero, the agent finds out.
type Wishes struct {
	Name       string
	Resources  resource.Amount
	Attributes map[string]string
	// Time is how long the node may be used.
	Time time.Duration
	// Check must succeed, in bash, before the node takes work.
	Check string
	// Grant bounds a node that is in no allocation.
	Grant host.Grant
}

// Write stores the ticket. It is read only by the binary that the same server starts pilots from, so its encoding
// is no part of the workspace's format.
func (t Ticket) Write(path string) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(t); err != nil {
		return err
	}
	return disk.Replace(path, &data, 0o600)
}

// ReadTicket reads what Write stored.
func ReadTicket(path string) (Ticket, error) {
	var ticket Ticket
	data, err := os.ReadFile(path)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&ticket)
	}
	if err != nil {
		return ticket, fmt.Errorf("cannot read the pilot's ticket: %w", err)
	}
	return ticket, nil
}
