package agent

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/proc"
)

func (at *attempt) newResult(outcome pb.Outcome, code int32, ended time.Time) *pb.Result {
	return &pb.Result{
		Job:      at.job.id,
		Slot:     at.task.Slot,
		Outcome:  outcome,
		ExitCode: code,
		Started:  at.started.UnixNano(),
		Duration: int64(ended.Sub(at.started)),
	}
}

func succeeded(result *pb.Result) bool {
	return result.Outcome == pb.Outcome_OUTCOME_EXITED && result.ExitCode == 0
}

// startCode is the exit code that a shell gives for a program that it cannot start.
func startCode(err error) int32 {
	if isMissingProgram(err) {
		return 127
	}
	return 126
}

// verdict never gives a success to an attempt that was stopped, whatever its exit code. writeErr is from closing its
// --stdout and --stderr.
func (at *attempt) verdict(exit proc.Exit, writeErr error) *pb.Result {
	result := at.newResult(pb.Outcome_OUTCOME_EXITED, int32(exit.Code), exit.Time)
	result.CpuTime = int64(exit.CPUTime)
	result.PeakMemoryKib = exit.PeakKiB
	result.GpuUse = at.gpuUse
	switch {
	case exit.Err != nil:
		result.Outcome = pb.Outcome_OUTCOME_NOT_STARTED
		result.ExitCode = startCode(exit.Err)
		result.Detail = exit.Err.Error()
	case exit.Cause == proc.ByTimeLimit:
		result.Outcome = pb.Outcome_OUTCOME_TIMED_OUT
		result.Detail = units.FormatTime(time.Duration(at.template.TimeLimit))
		tiers, _ := spec.TimeTiers(at.template.Sizing.GetTime())
		at.tellOfNextTier("--time", result.Detail, spec.NextTier(tiers, at.template.TimeLimit))
	case exit.Cause == proc.ByMemoryLimit:
		result.Outcome = pb.Outcome_OUTCOME_OUT_OF_MEMORY
		result.Detail = units.FormatSize(at.booking.Need.MemoryMiB)
		// With --mem auto there is one tier here. It overruns too often to say so each time.
		tiers, _ := spec.MemoryTiers(at.template.Sizing.GetMemory())
		if len(tiers) > 1 {
			at.tellOfNextTier("--mem", result.Detail, spec.NextTier(tiers, at.booking.Need.MemoryMiB))
		}
	case exit.Cause == proc.ByNodeMemory:
		result.Outcome = pb.Outcome_OUTCOME_OUT_OF_MEMORY
		result.Detail = units.FormatSize(exit.NodeLimitMiB) + " for all the node's tasks"
	case exit.Cause == proc.ByCaller && at.wasEnded():
		result.Outcome = at.endedAs
	case at.warned:
		at.judgeWarned(result)
	case exit.Signal != 0:
		result.Outcome = pb.Outcome_OUTCOME_SIGNALED
		result.Detail = unix.SignalName(exit.Signal)
	case exit.Code != 0:
		// The code says it all. The cases below concern only a success.
	case writeErr != nil:
		result.Outcome = pb.Outcome_OUTCOME_NOT_WRITTEN
		result.Detail = text.Valid(writeErr.Error())
	case exit.EndedIdle != nil:
		result.Detail = "it left idle processes, which were ended: " + listNames(exit.EndedIdle)
		at.tellUser(fmt.Sprintf("task %d.%d: %s", at.job.id, at.task.Index, result.Detail))
	}
	return result
}

// tellOfNextTier explains what a program may have said as it was killed.
func (at *attempt) tellOfNextTier(flag, outgrown string, next int64) {
	if next > 0 && !at.template.AtMostOnce {
		at.tellUser(fmt.Sprintf("task %d.%d has outgrown its %s of %s, and goes on to the next tier",
			at.job.id, at.task.Index, flag, outgrown))
	}
}

// judgeWarned changes the result of an attempt that has ended after its warning. It may have saved its work and exited
// with 0.
func (at *attempt) judgeWarned(result *pb.Result) {
	if at.template.Warning != nil && at.part != nil {
		// The other members may still be saving theirs, so this one must not stop them. The server knows of the warning.
		result.ExitCode = 0
	} else {
		result.Outcome = pb.Outcome_OUTCOME_EVICTED
	}
}
