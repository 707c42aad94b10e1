package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

type failureRule func(node int, slot uint32) bool

// runArray plays three nodes of two CPUs, on which failures take a tenth as long as successes, and returns those that
// were drained.
func runArray(t *testing.T, tasks int64, retries uint32, fails failureRule) (w *world, drained []string) {
	w = newWorld(t)
	for range 3 {
		w.addAgent(cpus(2), 0)
	}
	w.submit(array(tasks, 1, func(t *pb.Template) { t.Retries = retries }))
	for step := 1; w.Core.tasks.unfinished() > 0; step++ {
		for i, a := range w.agents {
			for _, task := range slices.Clone(a.running) {
				if fails(i, task.slot) {
					a.end(task.taskKey, pb.Outcome_OUTCOME_EXITED, 1)
				} else if step%10 == 0 {
					a.end(task.taskKey, pb.Outcome_OUTCOME_EXITED, 0)
				}
			}
			a.start()
		}
		w.pass(10 * time.Millisecond)
		if step > int(tasks)*10 {
			t.Fatalf("it has been held up: %v", w.Jobs())
		}
	}
	for _, n := range w.Nodes() {
		if n.State == "drained" {
			drained = append(drained, n.Offer.Name)
		}
	}
	return w, drained
}

func TestANodeThatFailsWhatOthersPassIsDrained(t *testing.T) {
	broken := func(node int, _ uint32) bool { return node == 1 }
	w, drained := runArray(t, 300, 1, broken)
	w.equal([]any{drained, w.Core.tasks[failed]}, []any{[]string{"n1"}, int64(0)})
	w, drained = runArray(t, 300, 0, broken)
	w.equal([]any{drained, w.Core.tasks[failed] < 30}, []any{[]string{"n1"}, true})
}

func TestNoNodeIsBlamedForBadTasks(t *testing.T) {
	cases := map[string]func(uint32) bool{
		"all":           func(uint32) bool { return true },
		"a long run":    func(slot uint32) bool { return slot >= 100 && slot < 200 },
		"every seventh": func(slot uint32) bool { return slot%7 != 0 },
	}
	for seed := range uint64(10) {
		bad := rand.New(rand.NewPCG(seed, 0)).Perm(600)
		cases[fmt.Sprint("half, seed ", seed)] = func(slot uint32) bool { return bad[slot] < 300 }
	}
	for name, isBad := range cases {
		t.Run(name, func(t *testing.T) {
			for retries := range uint32(2) {
				w, drained := runArray(t, 600, retries, func(_ int, slot uint32) bool { return isBad(slot) })
				w.equal(len(drained), 0)
			}
		})
	}
}

func TestOffWithdrawsTheQueuedPilotsThatItCovers(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 4, 2)
	w.addPool("b", 4, 1)
	w.submit(array(100, 1))
	w.equal(w.serveBatch(3, ""), 3)
	w.addAgent(cpus(4), 1)
	off := func(constraint string) (pilots []uint32) {
		selection := &pb.Selection{Constraint: constraint}
		response, err := w.Off(&pb.OffRequest{Selection: selection, Type: pb.OffType_OFF_TYPE_PEACEFUL})
		w.check(err)
		for _, target := range response.Targets {
			pilots = append(pilots, target.Pilot)
		}
		return pilots
	}
	w.equal(off(`host != "x"`), []uint32{1})
	w.equal(off(`GLIDEIN_Site == "b"`), []uint32{2})
	w.commit()
	w.equal([]any{w.batch[0].ID, !w.batch[0].Submit}, []any{uint32(2), true})
	w.restart()
	w.equal(w.Nodes()[0].State, "draining")
}

func TestOnlyPoolsThatMeetARequirementBuy(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 4, 1)
	w.addPool("b", 4, 1)
	for _, require := range []string{`host == "n7"`, `cpus > 4`, `rack == 7`, `GLIDEIN_ToDie - time() > 7200`} {
		w.submit(array(1, 1, func(t *pb.Template) { t.Require = require }))
	}
	w.equal(w.serveBatch(3, ""), 0)
	w.submit(array(100, 1, func(t *pb.Template) { t.Require = `pool != "a" && host != "n7" && ends - time() > 600` }))
	w.equal([]any{w.serveBatch(3, ""), w.Pilots()[0].Pool}, []any{1, "b"})
}
