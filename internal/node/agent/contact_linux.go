package agent

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// contactPatience is how long the workspace has to say where the server is, once it has said so before.
const contactPatience = 500 * time.Millisecond

// A contact is what it takes to reach the server.
type contact struct {
	server      workspace.Server
	credentials *wire.Credentials
}

// A process is at most one agent, so it has one contact.
var (
	lastContact  atomic.Pointer[contact]
	contactReads singleflight.Group
)

// contact reads the workspace anew each time, so that it finds a server on any host or port. If that hangs or fails,
// it returns the last contact beside the error: the server may be well, and would give up a node that did not call.
func (c *Config) contact() (*contact, error) {
	var timeout <-chan time.Time
	if lastContact.Load() != nil {
		timeout = time.After(contactPatience)
	}
	select {
	case read := <-contactReads.DoChan("", func() (any, error) { return nil, c.readContact() }):
		if errors.Is(read.Err, workspace.ErrNoServer) {
			return nil, read.Err
		}
		return lastContact.Load(), read.Err
	case <-timeout:
		return lastContact.Load(), fmt.Errorf("the file system of the workspace %s does not answer", c.Workspace)
	}
}

func (c *Config) readContact() error {
	server, err := c.Workspace.Server()
	if err != nil && !c.Apart {
		return fmt.Errorf("workspace %s: %w", c.Workspace, err)
	}
	credentials, err := c.credentials()
	if err != nil {
		return err
	}
	lastContact.Store(&contact{server, credentials})
	return nil
}
