package server

import (
	"fmt"
	"hash/maphash"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/transport/stage"
)

// targets remembers who has staged each file out, so that no task replaces the result of another of its job.
type targets struct {
	// mutex is held from the check of a transfer's files until they are in place.
	mutex sync.Mutex
	since time.Time
	seed  maphash.Seed
	// senders are by job, and then by the hash of a path.
	senders map[uint32]map[uint64]sender
}

type sender struct{ slot, attempt, node uint32 }

func newTargets() *targets {
	return &targets{since: time.Now(), seed: maphash.MakeSeed(), senders: map[uint32]map[uint64]sender{}}
}

// publish puts the drafts in their places, or none of them.
func (t transfer) publish(drafts []*stage.Draft, places []string) error {
	targets, request := t.server.targets, t.request
	targets.mutex.Lock()
	defer targets.mutex.Unlock()
	// The task may have gone to another node meanwhile.
	if _, err := t.passages(); err != nil {
		return err
	}
	own := map[uint64]bool{}
	for i, draft := range drafts {
		for _, file := range draft.Files(places[i]) {
			key := maphash.String(targets.seed, file.Target)
			if own[key] || t.wouldReplace(key, file) {
				return fmt.Errorf("%s: another task of the job has staged out that file too: "+
					"give each its own name, as with --stage-out 'SRC:{index}/'", file.Target)
			}
			own[key] = true
		}
	}
	if err := t.keepReplaced(drafts, places); err != nil {
		return err
	}
	if targets.senders[request.Job] == nil {
		targets.senders[request.Job] = map[uint64]sender{}
	}
	for key := range own {
		targets.senders[request.Job][key] = sender{request.Slot, request.Attempt, request.Node}
	}
	for i, draft := range drafts {
		if err := draft.Move(places[i]); err != nil {
			return err
		}
	}
	return nil
}

// keepReplaced sets aside the older files that unnamed outputs are about to replace. The task has not seen them, and may have
// meant to add to them.
func (t transfer) keepReplaced(drafts []*stage.Draft, places []string) error {
	request := t.request
	for i, made := range text.Strings(request.Made) {
		number := len(request.Files) + i
		folder := strings.TrimSuffix(places[number], made)
		for _, file := range drafts[number].Files(places[number]) {
			_, isJobsOwn := t.server.targets.senders[request.Job][maphash.String(t.server.targets.seed, file.Target)]
			if _, exists := file.TargetChanged(); !exists || isJobsOwn || file.SameAsTarget() {
				continue
			}
			name, err := filepath.Rel(folder, file.Target)
			if err == nil {
				err = file.MoveTargetTo(filepath.Join(folder, "muster-replaced", fmt.Sprint(request.Job), name))
			}
			if err != nil {
				return fmt.Errorf("cannot keep the older %s: %w", file.Target, err)
			}
		}
	}
	return nil
}

// wouldReplace reports whether a different file is there that another task has sent, or another node of the same gang.
func (t transfer) wouldReplace(key uint64, file stage.File) bool {
	request := t.request
	other, known := t.server.targets.senders[request.Job][key]
	if known && other.slot == request.Slot && (other.attempt != request.Attempt || other.node == request.Node) {
		return false
	}
	var follows bool
	var siblingsSince int64
	t.server.with(func(c *core.Core) {
		follows, siblingsSince = known && c.Precedes(request.Job, other.slot, request.Slot), c.SiblingsSince(request.Job, request.Slot, request.Attempt)
	})
	changed, exists := file.TargetChanged()
	// What an earlier server has put in place shows only by its time.
	fromEarlierServer := !known && siblingsSince != 0 && changed.UnixNano() >= siblingsSince && changed.Before(t.server.targets.since)
	return exists && (known && !follows || fromEarlierServer) && !file.SameAsTarget()
}

func (t *targets) forget(job uint32) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.senders, job)
}
