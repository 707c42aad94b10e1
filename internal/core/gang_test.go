package core

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func (w *world) state(job uint32) pb.TaskState { return w.tasks(w.Core, job)[0].State }

func (w *world) explains(job, part string) {
	w.t.Helper()
	target, err := w.Find(job)
	w.check(err)
	if reasons := strings.Join(w.Explain(target).Reasons, "\n"); !strings.Contains(reasons, part) {
		w.t.Fatalf("%q is not in:\n%s", part, reasons)
	}
}

// churn ends one task of the job on each node, so many times, or until the gang runs.
func (w *world) churn(job, gang uint32, rounds int) {
	for ; rounds > 0 && w.state(gang) == waiting; rounds-- {
		for _, a := range w.agents {
			for _, task := range a.running {
				if task.job == job {
					a.end(task.taskKey, pb.Outcome_OUTCOME_EXITED, 0)
					a.start()
					break
				}
			}
			w.pass(60 * time.Millisecond)
		}
	}
}

func TestAnOlderStreamOfSmallTasksCannotStarveAGang(t *testing.T) {
	w := newWorld(t)
	for range 3 {
		w.addAgent(cpus(4), 0)
	}
	small := w.submit(array(1_000_000, 1))
	for _, a := range w.agents {
		w.warmUp(a)
	}
	large := w.submit(gangOf(8, 2, 1))
	w.explains("2", "holds room on n0, n1")
	w.explains("1", "room is held for a gang of job 2")
	w.churn(small, large, 8)
	w.equal(w.state(large), running)
	// The third node never stood still for it.
	w.equal(len(w.agents[2].running), 4)
}

func TestAGangDoesNotWaitForALongTaskWhenOtherRoomTurnsOver(t *testing.T) {
	for _, nodes := range []uint32{0, 2} {
		w := newWorld(t)
		for range 3 {
			w.addAgent(cpus(4), 0)
		}
		w.submit(array(1, 1))
		w.pass(time.Hour)
		small := w.submit(array(1_000_000, 1))
		large := w.submit(gangOf(8, nodes, 1))
		w.churn(small, large, 8)
		w.equal(w.state(large), running)
	}
}

func TestAGangHoldsNoRoomWhileItCannotFit(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(2), 0)
	w.submit(gangOf(2, 2, 2))
	w.submit(array(2, 1))
	w.equal(a.jobsRunning(), []uint32{2, 2})
	w.explains("1", "the gang does not fit: it needs 4 CPUs for 2 members on 2 nodes, "+
		"and can have 1 node with up to 2 CPUs")
}

func TestTwoGangsThatEachNeedMostNodesTakeTurns(t *testing.T) {
	w := newWorld(t)
	first, second := w.submit(gangOf(2, 2, 2)), w.submit(gangOf(4, 0, 1))
	for range 3 {
		w.addAgent(cpus(2), 0)
	}
	w.equal([]pb.TaskState{w.state(first), w.state(second)}, []pb.TaskState{running, waiting})
	w.equal(len(w.agents[2].parts), 0)
	w.agents[0].finishPart(0)
	w.agents[1].finishPart(0)
	w.settle()
	w.equal([]pb.TaskState{w.state(first), w.state(second)}, []pb.TaskState{succeeded, running})
}

func TestAHigherPriorityTakesAGangsReservedRoom(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(2), 0)
	w.submit(array(1, 1))
	w.submit(gangOf(2, 0, 1))
	w.submit(array(1, 1))
	w.submit(array(1, 1, priority(1)))
	w.equal(a.jobsRunning(), []uint32{1, 4})
}

func TestTheEarliestFailureIsReportedWhicheverArrivesFirst(t *testing.T) {
	w := newWorld(t)
	a, b := w.addAgent(cpus(1), 0), w.addAgent(cpus(1), 0)
	job := w.submit(gangOf(2, 2, 1))
	earlier := &pb.Result{Outcome: pb.Outcome_OUTCOME_EXITED, ExitCode: 3, Started: w.now - 1, Member: 2}
	b.say(b.parts[0], &pb.PartReport{Failure: earlier, Left: true})
	a.finishPart(1)
	w.settle()
	w.equal(w.tasks(w.Core, job)[0].Reason, "worker:1 on n1: exit code 3")
}

func TestAFailureThatALostNodeCausedUsesNoRetry(t *testing.T) {
	w := newWorld(t)
	a, b := w.addAgent(cpus(1), 0), w.addAgent(cpus(1), 0)
	job := w.submit(gangOf(2, 2, 1))
	b.disconnect()
	a.finishPart(1)
	w.addAgent(cpus(1), 0)
	for range 61 {
		w.equal(len(w.tasks(w.Core, job)[0].Attempts), 1)
		w.pass(time.Second)
	}
	attempts := w.tasks(w.Core, job)[0].Attempts
	w.equal(attempts[0].Reason, "lost with its node: node n1: it was silent for 1m1s")
	w.equal([][]string{attempts[0].Nodes, attempts[1].Nodes}, [][]string{{"n0", "n1"}, {"n0", "n2"}})
}

func TestAGangThatLosesANodeBeforeItsLaunchSpendsNoAttempt(t *testing.T) {
	w := newWorld(t)
	_, b := w.addAgent(cpus(1), 0), w.addAgent(cpus(1), 0)
	// The server takes it for connected, and its orders go nowhere.
	b.loseConnection()
	job := w.submit(gangOf(2, 2, 1, func(t *pb.Template) { t.AtMostOnce = true }))
	w.addAgent(cpus(1), 0)
	for range 61 {
		w.pass(time.Second)
	}
	task := w.tasks(w.Core, job)[0]
	w.equal([]any{task.State, len(task.Attempts), task.Attempts[0].Nodes}, []any{running, 1, []string{"n0", "n2"}})
}

func TestPoolsBuyEnoughNodesForAGangAndKeepThemUntilItRuns(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 4, 5)
	w.submit(gangOf(6, 6, 1))
	w.explains("1", "pool a, with at most 5 nodes (--nodes times --max-pilots) of 4 CPUs")
	w.equal(w.serveBatch(3, ""), 0)

	job := w.submit(gangOf(6, 0, 2))
	w.equal(w.serveBatch(3, ""), 3)
	w.addAgent(cpus(4), 1)
	w.addAgent(cpus(4), 2)
	w.equal(w.serveBatch(400, ""), 0)
	w.addAgent(cpus(4), 3)
	w.equal(w.state(job), running)
}

func TestAPoolOfUnknownNodesBuysMoreOnceItHasSeenOne(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", -1, 5)
	w.submit(gangOf(6, 0, 1))
	w.equal(w.serveBatch(3, ""), 1)
	w.addAgent(cpus(2), 1)
	w.equal(w.serveBatch(3, ""), 2)
}

func TestAGangTurnsToAnotherPoolWhileOneFails(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 4, 5)
	w.addPool("b", 4, 5)
	w.submit(gangOf(2, 2, 1))
	w.pass(time.Second)
	w.equal(w.batch[0].Pool.Name, "a")
	w.PilotSubmitted(w.batch[0].ID, "", "no such partition")
	w.batch = w.batch[1:]
	w.serveBatch(2, "")
	w.equal(w.Pools()[1].PilotsQueued, uint32(2))
}

func TestAPilotWithTooLittleTimeForAGangIsReplaced(t *testing.T) {
	w := newWorld(t)
	w.addPool("a", 4, 1)
	w.submit(array(1, 1))
	w.serveBatch(1, "")
	w.timeLeft = 45 * time.Minute
	w.addAgent(cpus(4), 1).finish(0)
	w.submit(gangOf(2, 0, 1, func(t *pb.Template) { t.MinTime = int64(50 * time.Minute) }))
	w.equal(w.serveBatch(5, ""), 1)
	w.equal(w.Pilots()[0].Reason, "the waiting tasks need a fresh pilot")
}

func TestYoungerGangsCannotStarveOneWhoseJobHasAnotherRunning(t *testing.T) {
	w := newWorld(t)
	a := w.addAgent(cpus(5), 0)
	side, large := gangOf(1, 0, 1), gangOf(4, 0, 1)
	side.Name, large.Name = "side", "large"
	w.submit(array(1, 1))
	job := w.submit(side, large)
	w.submit(gangOf(2, 0, 1))
	a.finish(0)
	w.settle()
	w.equal(w.tasks(w.Core, job)[1].State, running)
}
