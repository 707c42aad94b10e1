package agent

import (
	"net"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/transport/stage"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A batch script starts as muster itself (package batchscript), which gets notices on its descriptor 3.

const (
	requeuedReason = "it was requeued"
	// mostNotices may wait for a process that does not read them.
	mostNotices = 64
	// parentMiB is what muster takes for itself, as the script's parent and as its srun.
	parentMiB = 32
	// memoryGrace lets a script note that its program was killed. Nextflow's retries go by that exit code.
	memoryGrace = 5 * time.Second
)

// launchScript gives the process a private folder too, which goes even if the process is killed.
func (at *attempt) launchScript() (*proc.Process, error) {
	folder, err := at.agent.scratch.newFolder()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer func() { _ = theirs.Close() }()
	at.notices = make(chan *pb.ScriptNotice, mostNotices)
	at.notify(at.firstNotice())
	go passNotices(at.notices, ours, folder)

	at.ownEnv = append(at.ownEnv, taskenv.Scratch+"="+folder)
	plan, err := at.plan()
	if err != nil {
		return nil, err
	}
	plan.process.Extra = theirs
	plan.process.Path = ownProgram
	if plan.process.MemoryLimitMiB > 0 {
		plan.process.MemoryLimitMiB += parentMiB
		plan.process.MemoryGrace = memoryGrace
	}
	return plan.spawn()
}

func (at *attempt) firstNotice() *pb.ScriptNotice {
	notice := &pb.ScriptNotice{Slot: at.task.Slot}
	if p := at.part; p != nil {
		notice.Addresses = slices.Concat(p.roster.Hosts...)
		notice.Here = at.member - 1
		notice.Key = p.roster.Peers[0].Key
	}
	return notice
}

func passNotices(notices <-chan *pb.ScriptNotice, to net.Conn, folder string) {
	for notice := range notices {
		// The process may have ended.
		_ = wire.Send(to, notice)
	}
	_ = to.Close()
	stage.Remove(folder)
}

func (at *attempt) notify(notice *pb.ScriptNotice) {
	select {
	case at.notices <- notice:
	default:
	}
}

func (at *attempt) endNotices() {
	if at.notices != nil {
		close(at.notices)
		at.notices = nil
	}
}

// warnScript leaves it to the script's own process to say who gets the warning.
func (at *attempt) warnScript() {
	at.notify(&pb.ScriptNotice{Signal: spec.ScriptOf(at.template).GetWarning()})
}

func (a *agent) handleScriptOrder(order *pb.ScriptOrder) {
	tasks := ranges.TasksFrom(order.Tasks)
	for at := range a.running {
		switch {
		case !tasks.Contains(at.job.id, at.task.Slot) || at.wasEnded():
		case order.Signal != nil:
			at.notify(&pb.ScriptNotice{Signal: order.Signal})
		case at.part == nil:
			at.isRequeued = true
			at.end(pb.Outcome_OUTCOME_EVICTED, at.grace())
		default:
			failure := &pb.Result{Outcome: pb.Outcome_OUTCOME_EVICTED, ExitCode: -1, Detail: requeuedReason}
			at.part.report(&pb.PartReport{Failure: failure})
			at.part.dismiss(time.Duration(at.template.Grace))
		}
	}
}
