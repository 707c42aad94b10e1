package agent

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/proc"
	"github.com/muster-hpc/muster/internal/spec"
	"github.com/muster-hpc/muster/internal/text"
	"github.com/muster-hpc/muster/internal/units"
)

const (
	// A batch system signals a job's processes in no order, so a task may die just before its agent hears of the end.
	suspicionTime = 500 * time.Millisecond
	excerptBytes  = 2 << 10
)

// An attempt is one run of a task on this node, or one process of a gang.
type attempt struct {
	task
	membership
	agent    *agent
	job      *jobContext
	template *pb.Template
	recipe   *spec.Recipe
	booking  booking
	removal  *removal
	sandbox  *sandbox
	process  *proc.Process
	started  time.Time
	// stderrFile is where --stderr led, unless other tasks write there too.
	stderrFile string
	// endedAs is the outcome, if the agent has told the attempt to end.
	endedAs pb.Outcome
	warned  bool
	result  *pb.Result
	// reported is set once the result is among the news.
	reported bool
}

type launcher func() (*proc.Process, error)

func (a *agent) start(at *attempt, launch launcher) {
	var err error
	at.started = time.Now()
	if at.process, err = launch(); err != nil {
		at.failToStart(err)
		return
	}
	a.nextWarning = earliest(a.nextWarning, at.warnAt())
	a.track(at)
}

func (at *attempt) failToStart(err error) {
	at.letGo()
	at.result = at.newResult(pb.Outcome_OUTCOME_NOT_STARTED, int(startCode(err)), time.Now())
	at.result.Detail = text.Valid(err.Error())
	at.agent.publish(at)
}

func (a *agent) track(at *attempt) {
	if a.running[at] = true; at.part == nil {
		a.news.started = append(a.news.started, at)
		a.news.note()
	}
}

// startCode is the exit code that a shell gives for a program that it cannot start.
func startCode(err error) int32 {
	if _, missing := errors.AsType[missingProgram](err); missing {
		return 127
	}
	return 126
}

// letGo leaves a member's room to its part.
func (at *attempt) letGo() {
	if delete(at.agent.running, at); at.part == nil {
		at.agent.room.release(at.booking)
	}
}

func (at *attempt) grace() time.Duration { return time.Duration(at.template.Grace) }

func (at *attempt) end(as pb.Outcome, grace time.Duration) {
	if at.endedAs == 0 {
		at.endedAs = as
	}
	if at.process != nil {
		at.agent.supervisor.End(at.process, grace)
	}
	at.sandbox.interrupt()
}

func (at *attempt) newResult(outcome pb.Outcome, code int, ended time.Time) *pb.Result {
	return &pb.Result{
		Job: at.job.id, Slot: at.slot, Outcome: outcome, ExitCode: int32(code),
		Started: at.started.UnixNano(), Duration: int64(ended.Sub(at.started)),
	}
}

// Output implements proc.Observer.
func (at *attempt) Output(stream int, data []byte) {
	// What mpiexec says of being stopped would bury the cause.
	if !at.scaffold || !at.part.dismissed {
		at.agent.news.addOutput(at, pb.Stream_STREAM_STDOUT+pb.Stream(stream), data)
	}
}

// Ended implements proc.Observer.
func (at *attempt) Ended(exit proc.Exit) {
	if at.process = nil; at.removal != nil {
		at.removeContainer(exit, func() { at.conclude(exit) })
	} else {
		at.conclude(exit)
	}
}

func (at *attempt) conclude(exit proc.Exit) {
	a := at.agent
	result := at.newResult(pb.Outcome_OUTCOME_EXITED, exit.Code, exit.Time)
	at.result, result.CpuTime, result.PeakMemoryKib = result, int64(exit.CPUTime), exit.PeakKiB
	switch {
	case exit.Cause == proc.ByTimeLimit:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_TIMED_OUT, units.FormatTime(time.Duration(at.template.TimeLimit))
	case exit.Cause == proc.ByMemoryLimit:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_OUT_OF_MEMORY, units.FormatSize(at.booking.need.MemoryMiB)
	case at.warned && exit.Cause == proc.ByItself:
		at.heedWarning(result)
	case at.endedAs == pb.Outcome_OUTCOME_EVICTED && exit.Code == 0 && at.template.Warning == nil:
		// It finished within its grace.
	case exit.Cause == proc.ByCaller && at.endedAs != 0:
		result.Outcome = at.endedAs
	case exit.Signal != 0:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_SIGNALED, unix.SignalName(exit.Signal)
	}
	// One that has a --signal may have caught the batch system's, and saved its work.
	signalled := exit.Code == 128+int(unix.SIGTERM) || exit.Code == 128+int(unix.SIGKILL) || at.template.Warning != nil
	suspect := exit.Cause == proc.ByItself && !at.warned && signalled
	if at.sandbox != nil && succeeded(result) && len(at.template.StageOut) > 0 {
		at.stageOut()
	} else if at.letGo(); suspect {
		a.suspects = append(a.suspects, at)
	} else {
		a.publish(at)
	}
}

func (a *agent) clearSuspects(now time.Time) {
	a.suspects = slices.DeleteFunc(a.suspects, func(at *attempt) bool {
		if a.leaving != "" {
			at.result.Outcome = pb.Outcome_OUTCOME_EVICTED
		} else if now.Sub(at.started)-time.Duration(at.result.Duration) < suspicionTime {
			return false
		}
		a.publish(at)
		return true
	})
}

func succeeded(result *pb.Result) bool {
	return result.Outcome == pb.Outcome_OUTCOME_EXITED && result.ExitCode == 0
}

func (a *agent) publish(at *attempt) {
	result := at.result
	if result.Outcome == pb.Outcome_OUTCOME_EVICTED {
		result.Detail = cmp.Or(a.leaving, warnedReason)
	}
	if !succeeded(result) {
		if excerpt, _ := disk.Tail(at.stderrFile, excerptBytes); len(excerpt) > 0 {
			a.news.addOutput(at, pb.Stream_STREAM_STDERR_EXCERPT, excerpt)
		}
		// startWhatFits, which may be the caller, drops what is emptied here.
		for _, queued := range a.queue {
			if at.job.wary && queued.job.id == at.job.id {
				a.giveBackFrom(queued, everyTask)
			}
		}
	}
	at.sandbox.remove()
	if at.reported = true; at.part != nil {
		at.part.ended(at)
		return
	}
	a.news.results = append(a.news.results, result)
	a.news.note()
}
