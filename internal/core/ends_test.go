package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// checkEnds wants each task that has ended in the log once, and no other. Each end's cursor must lead to the next.
func (s *simulation) checkEnds() {
	got, want := map[taskKey]int{}, map[taskKey]int{}
	ends := s.Ends(EndCursor{}, nil).Ends
	for i, end := range ends {
		for slot := range uint32(end.Count) {
			got[taskKey{end.Task.Job, end.Task.Slot + slot}]++
		}
		if i%5 == 0 {
			rest, _ := s.endsAfter(end.Cursor)
			s.equal(len(rest), len(ends)-i-1)
		}
	}
	for _, j := range s.keptJobs() {
		for slot := range j.allSlots().All() {
			if j.phaseOf(slot).isFinal() {
				want[taskKey{j.id, slot}] = 1
			}
		}
	}
	s.equal(fmt.Sprint(got), fmt.Sprint(want))
}

// endsAfter describes one page.
func (w *world) endsAfter(cursor string) (ends []string, next string) {
	parsed, err := ParseEndCursor(cursor)
	w.check(err)
	list := w.Ends(parsed, nil)
	for _, end := range list.Ends {
		ends = append(ends, fmt.Sprintf("%d.%d-%d", end.Task.Job, end.Task.Index, end.LastIndex))
	}
	return ends, list.Cursor
}

func (w *world) cancelTasks(target string) {
	_, err := w.Cancel(&pb.ChangeRequest{Target: target})
	w.check(err)
	w.commit()
}

func TestACancelledArrayIsOneEndUntilARetrySplitsIt(t *testing.T) {
	w := newWorld(t)
	w.submit(array(50_000_000, 1))
	w.cancelTasks("1")
	ends, cursor := w.endsAfter("")
	w.equal(ends, []string{"1.0-49999999"})
	w.equal(len(w.ends.entries), 1)

	_, err := w.Retry(&pb.ChangeRequest{Target: "1.7"})
	w.check(err)
	ends, _ = w.endsAfter("")
	w.equal(ends, []string{"1.0-6", "1.8-49999999"})
	w.cancelTasks("1.7")
	ends, _ = w.endsAfter(cursor)
	w.equal(ends, []string{"1.7-7"})
}

func TestACursorOutlastsACompactionAndAClockThatIsSetBack(t *testing.T) {
	w := newWorld(t)
	w.submit(array(1, 1))
	w.submit(array(1, 1))
	w.advance(time.Hour)
	w.cancelTasks("1")
	_, cursor := w.endsAfter("")

	w.check(w.Forget([]uint32{1}))
	w.commit()
	w.compact()
	w.clock = w.clock.Add(-time.Minute)
	w.restart()
	w.cancelTasks("2")
	w.restart()
	ends, _ := w.endsAfter(cursor)
	w.equal(ends, []string{"2.0-0"})
}

func TestEndsComeInPagesThatMissNothing(t *testing.T) {
	w := newWorld(t)
	w.submit(array(pageTasks+10, 1))
	// One fact ends them all, so the page ends within one entry.
	for slot := range uint32(pageTasks + 10) {
		w.ends.addTask(w.jobs[0], slot)
	}
	w.ends.finishFact(&pb.Fact{Time: 1})
	w.equal(len(w.ends.entries), 1)
	first, cursor := w.endsAfter("")
	second, _ := w.endsAfter(cursor)
	w.equal([]any{len(first), len(second), second[0]}, []any{pageTasks, 10, "1.2000-2000"})
}
