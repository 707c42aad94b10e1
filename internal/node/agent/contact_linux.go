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
// the last contact has to do: the server may be well, and would give up a node that did not call.
func (c *Config) contact() (*contact, error) {
	last := lastContact.Load()
	var timeout <-chan time.Time
	if last != nil {
		timeout = time.After(contactPatience)
	}
	read := contactReads.DoChan("", func() (any, error) { return nil, c.readContact() })
	select {
	case result := <-read:
		if result.Err != nil && (last == nil || errors.Is(result.Err, workspace.ErrNoServer)) {
			return nil, result.Err
		}
	case <-timeout:
	}
	return lastContact.Load(), nil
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
