package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

const excerptBytes = 2 << 10

// An attempt is one run of a task on this node, or one process of a gang.
type attempt struct {
	task runqueue.Task
	membership
	redirects
	agent    *agent
	job      *jobContext
	template *pb.Template
	recipe   *spec.Recipe
	booking  runqueue.Booking
	removal  *removal
	sandbox  *sandbox
	process  *proc.Process
	started  time.Time
	// channel is an interpreter's connection to its script.
	channel *net.UnixConn
	// endedAs is the outcome, if the agent has told the attempt to end.
	endedAs pb.Outcome
	warned  bool
	// stop is what follows the warning of an eviction.
	stop pendingStop
	// outsideWarning is when the batch system has signalled it.
	outsideWarning time.Time
	// clearAt is when a suspect's result is due.
	clearAt time.Time
	result  *pb.Result
	// reported is set once the result is among the news.
	reported bool
}

type launcher func() (*proc.Process, error)

func (a *agent) start(at *attempt, launch launcher) {
	var err error
	at.started, a.running[at] = time.Now(), true
	if at.process, err = launch(); err != nil {
		at.failToStart(err)
		return
	}
	a.nextWarning = earliest(a.nextWarning, at.warnAt())
	a.track(at)
}

func (at *attempt) failToStart(err error) {
	_ = at.closeFiles() // Nothing has been written.
	at.letGo()
	at.result = at.newResult(pb.Outcome_OUTCOME_NOT_STARTED, int(startCode(err)), time.Now())
	at.result.Detail = text.Valid(err.Error())
	at.agent.publish(at)
}

func (a *agent) track(at *attempt) {
	if at.part == nil {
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
	if at.agent.running[at] && at.part == nil {
		at.agent.queue.Release(at.booking)
	}
	delete(at.agent.running, at)
}

func (at *attempt) grace() time.Duration { return time.Duration(at.template.Grace) }

func (at *attempt) end(as pb.Outcome, grace time.Duration) {
	if at.endedAs == 0 {
		at.endedAs = as
	}
	if at.process != nil {
		at.mute()
		at.agent.supervisor.End(at.process, grace)
	}
	at.sandbox.interrupt()
}

func (at *attempt) newResult(outcome pb.Outcome, code int, ended time.Time) *pb.Result {
	return &pb.Result{
		Job: at.job.id, Slot: at.task.Slot, Outcome: outcome, ExitCode: int32(code),
		Started: at.started.UnixNano(), Duration: int64(ended.Sub(at.started)),
	}
}

// Output implements proc.Observer.
func (at *attempt) Output(stream int, data []byte) {
	// What mpiexec says of being stopped would bury the cause.
	if !at.scaffold || !at.part.dismissed {
		at.agent.news.addOutput(at, at.streamOf(stream), data)
	}
}

// Lingering implements proc.Observer.
func (at *attempt) Lingering(names []string) {
	at.agent.news.addOutput(at, pb.Stream_STREAM_STDERR, fmt.Appendf(nil,
		"muster: the command has exited, and the task waits for what it has left at work: %s\n", listNames(names)))
}

func listNames(names []string) string {
	return text.Shorten(text.Printable(strings.Join(names, ", ")), 200)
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
	at.result = at.judge(exit, at.closeFiles())
	endedByItself := exit.Cause == proc.ByItself && !at.warned
	suspicion := at.suspicion(exit)
	if endedByItself && (suspicion > 0 || at.wasWarnedFromOutside()) {
		at.agent.suspect(at, exit.Time.Add(suspicion))
	} else {
		at.deliver()
	}
}

// judge never gives a success to an attempt that was stopped, whatever its exit code.
func (at *attempt) judge(exit proc.Exit, errWriting error) *pb.Result {
	result := at.newResult(pb.Outcome_OUTCOME_EXITED, exit.Code, exit.Time)
	result.CpuTime, result.PeakMemoryKib = int64(exit.CPUTime), exit.PeakKiB
	switch {
	case exit.Err != nil:
		result.Outcome, result.ExitCode, result.Detail = pb.Outcome_OUTCOME_NOT_STARTED, startCode(exit.Err), exit.Err.Error()
	case exit.Cause == proc.ByTimeLimit:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_TIMED_OUT, units.FormatTime(time.Duration(at.template.TimeLimit))
	case exit.Cause == proc.ByMemoryLimit:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_OUT_OF_MEMORY, units.FormatSize(at.booking.Need.MemoryMiB)
	case exit.Cause == proc.ByCaller && at.endedAs != 0:
		result.Outcome = at.endedAs
	case at.warned:
		at.heedWarning(result)
	case exit.Signal != 0:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_SIGNALED, unix.SignalName(exit.Signal)
	case exit.Code != 0:
	case errWriting != nil:
		result.Outcome, result.Detail = pb.Outcome_OUTCOME_NOT_WRITTEN, text.Valid(errWriting.Error())
	case exit.EndedIdle != nil:
		result.Detail = "it left idle processes, which were ended: " + listNames(exit.EndedIdle)
		at.agent.news.addOutput(at, pb.Stream_STREAM_STDERR, fmt.Appendf(nil, "muster: task %d.%d: %s\n", at.job.id, at.task.Index, result.Detail))
	}
	return result
}

// deliver sees to the files of an attempt whose result is sure, and publishes that.
func (at *attempt) deliver() {
	result := at.result
	if at.sandbox != nil && succeeded(result) && at.sandbox.hasOutputs() {
		at.stageOut()
		return
	}
	if result.Outcome == pb.Outcome_OUTCOME_EVICTED && at.template.Warning != nil {
		if lost := at.sandbox.lostProgress(); lost != "" {
			result.Outcome, result.Detail = pb.Outcome_OUTCOME_NOT_STAGED, lost
		}
	}
	at.letGo()
	at.agent.publish(at)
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
		if at.job.wary {
			a.queue.Recall(func(job, _ uint32) bool { return job == at.job.id })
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
