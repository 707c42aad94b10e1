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

// publishedFiles remembers who has staged each file out, so that no task replaces the result of another of its job.
type publishedFiles struct {
	// since is when this server started. It knows nothing of earlier files.
	since time.Time
	seed  maphash.Seed

	// mutex is held from the check of a transfer's files until they are in place.
	mutex sync.Mutex
	// senders are by job, and then by the key of a file.
	senders map[uint32]map[uint64]sender
}

type sender struct{ slot, attempt, node uint32 }

func newPublishedFiles() *publishedFiles {
	return &publishedFiles{since: time.Now(), seed: maphash.MakeSeed(), senders: map[uint32]map[uint64]sender{}}
}

func (p *publishedFiles) key(file stage.File) uint64 { return maphash.String(p.seed, file.Target) }

func (p *publishedFiles) forget(job uint32) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.senders, job)
}

// publish puts the trees in their places, or none of them.
func (t transfer) publish(trees []receivedTree) error {
	published := t.server.published
	published.mutex.Lock()
	defer published.mutex.Unlock()
	// The task may have gone to another node meanwhile.
	if _, err := t.passages(); err != nil {
		return err
	}
	keys := map[uint64]bool{}
	for _, tree := range trees {
		for _, file := range tree.draft.Files(tree.place) {
			key := published.key(file)
			if keys[key] || t.replacesSibling(file) {
				return fmt.Errorf("%s: another task of the job has staged out that file too: "+
					"give each its own name, as with --stage-out 'SRC:{index}/'", file.Target)
			}
			keys[key] = true
		}
	}
	if err := t.setAsideOlderFiles(trees); err != nil {
		return err
	}
	request := t.request
	if published.senders[request.Job] == nil {
		published.senders[request.Job] = map[uint64]sender{}
	}
	for key := range keys {
		published.senders[request.Job][key] = sender{request.Slot, request.Attempt, request.Node}
	}
	for _, tree := range trees {
		if err := tree.draft.Move(tree.place); err != nil {
			return err
		}
	}
	return nil
}

// senderOf says who of the job has staged out the file that this one would replace. It needs the mutex.
func (t transfer) senderOf(file stage.File) (_ sender, known bool) {
	published := t.server.published
	earlier, known := published.senders[t.request.Job][published.key(file)]
	return earlier, known
}

// setAsideOlderFiles keeps the files that unnamed outputs are about to replace. The task has not seen them, and may
// have meant to add to them.
func (t transfer) setAsideOlderFiles(trees []receivedTree) error {
	unnamed := trees[len(t.request.Files):]
	for i, name := range text.Strings(t.request.Made) {
		tree := unnamed[i]
		jobFolder := strings.TrimSuffix(tree.place, name)
		for _, file := range tree.draft.Files(tree.place) {
			if err := t.setAsideOlderFile(file, jobFolder); err != nil {
				return fmt.Errorf("cannot keep the older %s: %w", file.Target, err)
			}
		}
	}
	return nil
}

func (t transfer) setAsideOlderFile(file stage.File, jobFolder string) error {
	_, exists := file.TargetChanged()
	_, isJobsOwn := t.senderOf(file)
	isOlderFile := exists && !isJobsOwn
	if !isOlderFile || file.SameAsTarget() {
		return nil
	}
	name, err := filepath.Rel(jobFolder, file.Target)
	if err != nil {
		return err
	}
	return file.MoveTargetTo(filepath.Join(jobFolder, "muster-replaced", fmt.Sprint(t.request.Job), name))
}

// replacesSibling reports whether a different file is there that another task has sent, or another node of the same
// gang. A task may replace its own file, and that of a task that it comes after.
func (t transfer) replacesSibling(file stage.File) bool {
	request := t.request
	earlier, known := t.senderOf(file)
	isSameTask := known && earlier.slot == request.Slot
	isOtherPart := earlier.attempt == request.Attempt && earlier.node != request.Node
	if isSameTask && !isOtherPart {
		return false
	}
	var comesAfter bool
	var siblingsSince int64
	t.server.withCore(func(c *core.Core) {
		comesAfter = known && c.Precedes(request.Job, earlier.slot, request.Slot)
		siblingsSince = c.SiblingsSince(request.Job, request.Slot, request.Attempt)
	})
	changed, exists := file.TargetChanged()
	if !exists || comesAfter {
		return false
	}
	// What an earlier server has put in place shows only by its time.
	isFromSiblingsTime := siblingsSince != 0 && changed.UnixNano() >= siblingsSince
	isFromEarlierServer := isFromSiblingsTime && changed.Before(t.server.published.since)
	isSiblings := known || isFromEarlierServer
	return isSiblings && !file.SameAsTarget()
}
