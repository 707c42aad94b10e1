package agent

import (
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// ChildCommand is the hidden command by which the guardian starts the agent proper.
const ChildCommand = "agent-process"

// Under these names the binary is Rsh and Rank. Only mpiexec calls them.
const (
	RshProgram  = "muster-rsh"
	RankProgram = "muster-rank"
)

// Config is how an agent joins. A ticket with no credentials stands for the workspace's owner.
type Config struct {
	workspace.Ticket
	// Tied agents end when their standard input does.
	Tied bool
	// ID is chosen by the guardian.
	ID string
	// Apart is set by the guardian of a pilot that does not see its workspace. Sandbox is the pilot's own folder.
	Apart   bool
	Sandbox string
	// CopyFolder holds the agent's own copy of muster, if it has one.
	CopyFolder string
}

// credentials are read anew for each try: an agent may start before the workspace has keys.
func (c *Config) credentials() (*wire.Credentials, error) {
	if c.Credentials != nil {
		return wire.ParseCredentials(c.Credentials)
	}
	return wire.ReadCredentials(c.Workspace.Key())
}

// SetupFailure starts the line of a pilot's log that says that --setup has failed. The exit status follows.
const SetupFailure = "muster: --setup ended with status "
