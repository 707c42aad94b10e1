package core

import (
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// In any state, a rehearsal on the replayed journal is refused as the change is, and counts at least what that does at
// once. A retry does all at once.
func TestRandomHistoriesRehearseAsTheyChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t, map[protoreflect.Name]bool{})
		t.Repeat(map[string]func(*rapid.T){"step": func(t *rapid.T) {
			s.step(t)
			if s.draw.oneIn(40) {
				s.checkRehearsal()
			}
		}})
	})
}

func (s *simulation) checkRehearsal() {
	s.commit()
	request := &pb.ChangeRequest{Target: s.randomTarget()}
	before := s.Core.tasks
	if s.draw.oneIn(2) {
		reach, refusal := s.replayed().RehearseRetry(request)
		_, err := s.Retry(request)
		s.equal(refusal != nil, err != nil)
		s.equal(reach.Tasks, s.Core.tasks[waiting]-before[waiting])
		return
	}
	copied := s.replayed()
	_, refusal := copied.RehearseCancel(request)
	_, err := s.Cancel(request)
	s.equal(refusal != nil, err != nil)
	for i, j := range s.jobs {
		s.equal(copied.jobs[i].tasks[cancelled] >= j.tasks[cancelled], true)
		for _, r := range copied.jobs[i].ledger.current {
			s.equal(r.isCancelling(), false)
		}
	}
}
