package workspace

import (
	"bytes"
	"encoding/base64"
	"encoding/gob"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// Ticket is all that a pilot's agents need to join. It is a file, so that no secret is in a script or a command line.
type Ticket struct {
	Workspace Dir
	Pilot     uint32
	// Server is where the server listened, for agents that do not see the workspace.
	Server Server
	System string
	// Credentials are the pilot's own, in PEM.
	Credentials []byte
	Setup       string
	// InImage makes the agent's own variables count as a set-up's.
	InImage bool
	// InPool is set if muster has submitted the batch job.
	InPool       bool
	NodeSettings NodeSettings
}

// NodeSettings are what the user said about a node. What they leave at zero, the agent finds out.
type NodeSettings struct {
	Name       string
	Resources  resource.Amount
	Attributes map[string]string
	// Time is how long the node may be used.
	Time time.Duration
	// Check must succeed, in bash, before the node takes work.
	Check string
	// Grant bounds a node that is in no allocation.
	Grant resource.Grant
}

// Write stores the ticket as one line, which a shell can carry. It is read only by the binary that the same server
// starts pilots from, so its encoding is no part of the workspace's format.
func (t Ticket) Write(path string) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(t); err != nil {
		return err
	}
	line := base64.StdEncoding.EncodeToString(data.Bytes()) + "\n"
	return disk.Retry(disk.Patiently, func() error { return disk.Replace(path, strings.NewReader(line), 0o600) })
}

// ReadTicket reads what Write stored.
func ReadTicket(path string) (Ticket, error) {
	var ticket Ticket
	data, err := disk.Retried(disk.Patiently, os.ReadFile, path)
	if err != nil {
		return ticket, fmt.Errorf("cannot read the pilot's ticket: %w", err)
	}
	decoded := base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data))
	if err := gob.NewDecoder(decoded).Decode(&ticket); err != nil {
		return ticket, fmt.Errorf("cannot read the pilot's ticket: %w", err)
	}
	return ticket, nil
}

// SeesWorkspace reports whether this host shares the ticket's workspace, and has no other folder of that name.
func (t Ticket) SeesWorkspace() bool {
	own, err := ReadTicket(t.Workspace.Ticket(t.Pilot))
	return err == nil && bytes.Equal(own.Credentials, t.Credentials)
}
