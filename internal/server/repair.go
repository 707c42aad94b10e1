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

// FindDamage reads the whole journal. It returns an error for a fault that Repair cannot mend. If the journal is sound
// it returns no damage, and how many bytes of the tasks' output are missing.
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
	damage := &Damage{Cause: journal.Describe(cause)}
	kept := core.New()
	err = journal.ReplayIntact(dir.Journal(), func(fact *pb.Fact) error {
		damage.Until = time.Unix(0, fact.Time)
		return kept.Apply(fact)
	})
	damage.Kept = kept.Status()
	return damage, 0, err
}

// Repair takes the workspace back to just before its journal's first damage. It adds a segment, and changes none.
func Repair(dir workspace.Dir) (err error) {
	self := proc.Self()
	holder, err := json.Marshal(self)
	if err != nil {
		return err
	}
	state := core.New()
	setAsideLaterOutput := func(epoch uint64) error { return output.SetAside(dir.Output(), state.OutputEnd(), epoch) }
	journalWriter, err := journal.Salvage(dir.Journal(), holder, refuseIfAlive(dir), state.Apply, setAsideLaterOutput)
	if err != nil {
		return err
	}
	outputWriter := output.NewWriter(dir.Output(), journalWriter.Epoch)
	defer func() { err = errors.Join(err, outputWriter.Close(), journalWriter.Close()) }()

	state.SetTime(time.Now())
	state.Serve(core.Settings{Epoch: journalWriter.Epoch, Host: self.Host, Lease: DefaultLease})
	state.GiveUpNodes("the journal was repaired")
	effects := state.Take(nil)
	if err := outputWriter.Store(effects.Output); err != nil {
		return err
	}
	return journalWriter.Append(effects.Facts)
}
