package agent

import (
	"cmp"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/runqueue"
)

// excerptBytes is how much of the end of a file is shown to explain a failure.
const excerptBytes = 2 << 10

// An attempt is one run of a task on this node, or one process of a gang.
type attempt struct {
	// settleTime is how long other hosts may take to see its files.
	settleTime time.Duration
	membership
	redirects
	agent    *agent
	job      *jobContext
	task     runqueue.Task
	template *pb.Template
	recipe   *spec.CommandTemplate
	booking  runqueue.Booking
	// ownEnv has muster's variables beyond those that every task gets.
	ownEnv []string
	// removal is set if it runs in a container that would outlive its process.
	removal *containerRemoval
	sandbox *sandbox
	// declared has the results that are yet to be checked.
	declared []declaredResult
	// channel is an interpreter's connection to its script.
	channel *net.UnixConn
	// notices go to a batch script's process. isRequeued is set if the user has had that evicted.
	notices    chan *pb.ScriptNotice
	isRequeued bool

	started time.Time
	// gpuUse is nil until its GPUs have been read. A member's is in its part.
	gpuUse *pb.GpuUse
	// process is nil while its files are staged, and once it has ended. It may still be starting.
	process *proc.Process
	// endedAs is the outcome, if the agent has told the attempt to end.
	endedAs pb.Outcome
	// toldToEnd is then 1. It is for the launch to read, atomically.
	toldToEnd int32
	// warned is set once the agent has signalled it that its node is about to end.
	warned bool
	// stop is what follows the warning of an eviction.
	stop pendingStop
	// warnedFromOutsideAt is when the batch system has signalled it.
	warnedFromOutsideAt time.Time

	// result is nil until it has ended. If the result is held back, it is due at heldBackUntil.
	result        *pb.Result
	heldBackUntil time.Time
}

// A launchFunc starts an attempt's process.
type launchFunc func() (*proc.Process, error)

// begin makes the attempt count as running.
func (at *attempt) begin() {
	at.started = time.Now()
	at.agent.running[at] = true
}

func (at *attempt) start(launch launchFunc) {
	at.begin()
	at.startProcess(launch)
	// The part reports for its members.
	if at.process != nil && at.part == nil {
		at.agent.pending.addStarted(at)
	}
}

func (at *attempt) startProcess(launch launchFunc) {
	process, err := launch()
	if err != nil {
		at.failToStart(err)
		return
	}
	at.process = process
	at.agent.warnBy(at.warnAt())
}

func (at *attempt) failToStart(err error) {
	at.result = at.newResult(pb.Outcome_OUTCOME_NOT_STARTED, startCode(err), time.Now())
	at.result.Detail = text.Valid(err.Error())
	// Nothing has been written, so no write has failed.
	at.closeFiles(func(error) { at.finish() })
}

// release ends the attempt's count as running, and frees its room. A member's room stays with its part.
func (at *attempt) release() {
	if at.agent.running[at] && at.part == nil {
		at.agent.queue.Release(at.booking)
	}
	delete(at.agent.running, at)
	at.endNotices()
	at.agent.endShells(at, "its task has")
}

func (at *attempt) grace() time.Duration { return time.Duration(at.template.Grace) }

// wasEnded reports whether the agent has told the attempt to end.
func (at *attempt) wasEnded() bool { return at.endedAs != 0 }

// end stops the attempt. The first call decides its outcome.
func (at *attempt) end(as pb.Outcome, grace time.Duration) {
	if !at.wasEnded() {
		at.endedAs = as
		atomic.StoreInt32(&at.toldToEnd, 1)
	}
	if at.process != nil {
		at.stopReadingChannel()
		at.agent.supervisor.End(at.process, grace)
	}
	at.sandbox.interrupt()
}

// Output implements proc.Observer.
func (at *attempt) Output(stream int, data []byte) {
	if at.mpiHelper && at.part.dismissed {
		// What mpiexec says of being stopped would hide the cause.
		return
	}
	at.agent.pending.addOutput(at, at.streamOf(stream), data)
}

// Lingering implements proc.Observer.
func (at *attempt) Lingering(names []string) {
	at.tellUser("the command has exited, and the task waits for what it has left at work: " + listNames(names))
}

// tellUser adds a line from muster to the attempt's standard error.
func (at *attempt) tellUser(message string) {
	at.agent.pending.addOutput(at, pb.Stream_STREAM_STDERR, []byte("muster: "+message+"\n"))
}

func listNames(names []string) string {
	return text.Shorten(text.Printable(strings.Join(names, ", ")), 200)
}

// Ended implements proc.Observer.
func (at *attempt) Ended(exit proc.Exit) {
	at.process = nil
	hasStarted := !exit.Started.IsZero()
	if !hasStarted && exit.Err != nil {
		at.failToStart(exit.Err)
		return
	}
	if hasStarted && at.sandbox == nil {
		// Until then it has only waited for its turn, or for a file system.
		at.started = exit.Started
	}
	at.removeContainer(exit, func() {
		at.closeFiles(func(writeErr error) { at.conclude(exit, writeErr) })
	})
}

// conclude makes the result of an attempt whose processes are gone, and delivers it or holds it back. writeErr is from
// closing its files.
func (at *attempt) conclude(exit proc.Exit, writeErr error) {
	at.result = at.verdict(exit, writeErr)
	endedByItself := exit.Cause == proc.ByItself && !at.warned
	delay := max(at.holdBackTime(exit), at.settleTime)
	mayHaveBeenStopped := delay > 0 || at.wasWarnedFromOutside()
	if endedByItself && mayHaveBeenStopped {
		at.holdBack(exit.Time.Add(delay))
	} else {
		at.deliver()
	}
}

// deliver sees to the files of an attempt whose result is sure, and then finishes it.
func (at *attempt) deliver() {
	result := at.result
	if succeeded(result) && at.declared != nil {
		at.checkResults()
		return
	}
	if succeeded(result) && at.sandbox.hasOutputs() {
		at.stageOut()
		return
	}
	if result.Outcome == pb.Outcome_OUTCOME_EVICTED && at.template.Warning != nil {
		if lost := at.sandbox.lostProgress(); lost != "" {
			result.Outcome = pb.Outcome_OUTCOME_NOT_STAGED
			result.Detail = lost
		}
	}
	at.finish()
}

// finish is the last step of every attempt. It frees what the attempt holds, and passes its result on.
func (at *attempt) finish() {
	a := at.agent
	if at.owesExcerpt() && a.running[at] {
		at.addExcerpt(at.finish)
		return
	}
	at.release()
	if at.result.Outcome == pb.Outcome_OUTCOME_EVICTED {
		at.result.Detail = cmp.Or(a.leaving, warnedReason)
		if at.isRequeued {
			at.result.Detail = requeuedReason
		}
	}
	if !succeeded(at.result) && at.job.limitsFailures {
		a.queue.Recall(func(job, _ uint32) bool { return job == at.job.id })
	}
	at.sandbox.remove()
	if at.part != nil {
		at.part.processEnded(at)
	} else {
		a.pending.addResult(at.result)
	}
}

// owesExcerpt is true of a failure whose --stderr file has not been read.
func (at *attempt) owesExcerpt() bool { return at.stderrFile != "" && !succeeded(at.result) }

func (at *attempt) addExcerpt(done func()) {
	path := at.stderrFile
	at.stderrFile = ""
	var excerpt []byte
	read := func() { excerpt, _ = disk.Tail(path, excerptBytes) }
	at.agent.aside(read, func() {
		if len(excerpt) > 0 {
			at.agent.pending.addOutput(at, pb.Stream_STREAM_STDERR_EXCERPT, excerpt)
		}
		done()
	})
}
