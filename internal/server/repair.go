package server

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/store/journal"
	"github.com/muster-hpc/muster/internal/store/output"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Damage is what is wrong with a journal, and what a repair would keep.
type Damage struct {
	Cause string
	// Until is zero if nothing can be kept.
	Until time.Time
	Kept  *pb.Status
}

// FindDamage reads the whole journal. It returns an error for a fault that Repair cannot mend. If the journal is sound it returns no
// damage, and how many bytes of the tasks' output are missing.
func FindDamage(dir workspace.Dir) (_ *Damage, missingOutput int64, err error) {
	state := core.New()
	cause := journal.Replay(dir.Journal(), state.Apply)
	if cause == nil {
		missingOutput, err = output.Missing(dir.Output(), state.Freed(), state.OutputEnd())
		return nil, missingOutput, err
	}
	if !journal.IsDamage(cause) {
		return nil, 0, cause
	}
	damage, state := &Damage{Cause: journal.Describe(cause)}, core.New()
	err = journal.ReplayIntact(dir.Journal(), func(fact *pb.Fact) error {
		damage.Until = time.Unix(0, fact.Time)
		return state.Apply(fact)
	})
	damage.Kept = state.Status()
	return damage, 0, err
}

// Repair takes the workspace back to just before its journal's first damage. It adds a segment, and changes none.
func Repair(dir workspace.Dir) error {
	s := &Server{Options: Options{Workspace: dir}, self: proc.Self(), core: core.New()}
	holder, err := json.Marshal(s.self)
	if err != nil {
		return err
	}
	writer, err := journal.Salvage(dir.Journal(), holder, s.objection, s.core.Apply, func(epoch uint64) error {
		return output.SetAside(dir.Output(), s.core.OutputEnd(), epoch)
	})
	if err != nil {
		return err
	}
	s.core.SetTime(time.Now())
	s.core.Serve(core.Settings{Epoch: writer.Epoch, Host: s.self.Host, Lease: DefaultLease})
	s.core.GiveUpNodes("the journal was repaired")
	effects, log := s.core.Take(nil), output.NewWriter(dir.Output(), writer.Epoch)
	if err = log.Store(effects.Output); err == nil {
		err = writer.Append(effects.Facts)
	}
	return errors.Join(err, log.Close(), writer.Close())
}
