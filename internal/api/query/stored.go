package query

import (
	"context"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Stored answers from the workspace's files.
func Stored(dir workspace.Dir) *Service {
	return &Service{Source: &storedState{dir: dir.Journal()}, OutputDir: dir.Output()}
}

// storedState replays the journal again only when it has changed.
type storedState struct {
	mutex       sync.Mutex
	dir         string
	fingerprint string
	state       *core.Core
}

func (s *storedState) Read(_ context.Context, look func(*core.Core)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	fingerprint := journal.Fingerprint(s.dir)
	if s.state == nil || fingerprint != s.fingerprint {
		state := core.New()
		if err := journal.Replay(s.dir, state.Apply); err != nil {
			return err
		}
		s.state = state
		s.fingerprint = fingerprint
	}
	s.state.SetTime(time.Now())
	look(s.state)
	return nil
}

// Await returns at once: without a server nothing changes.
func (*storedState) Await(context.Context, func(*core.Core) bool) {}
