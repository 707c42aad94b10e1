package batchscript

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	// endingFile is in the Folder of a job whose processes have all been sent SIGTERM.
	endingFile = "ending"
	// earliestWarning is how often Slurm looks at the time. Scripts count on it to set their handlers.
	earliestWarning = 30 * time.Second
)

// attend passes signals on until the script has exited.
func (p *process) attend(command *exec.Cmd) {
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	signals := make(chan *pb.ScriptSignal)
	go p.readSignals(signals)
	warning := time.After(p.timeToWarning())
	for {
		select {
		case <-exited:
			// The same signal may have ended the script.
			if len(p.terms) > 0 {
				p.noteEnd(command.Stderr)
			}
			return
		case <-p.terms:
			p.noteEnd(command.Stderr)
		case <-warning:
			p.send(p.script.Warning, command.Process.Pid)
		case signal := <-signals:
			p.send(signal, command.Process.Pid)
		}
	}
}

func (p *process) readSignals(signals chan<- *pb.ScriptSignal) {
	for {
		notice := &pb.ScriptNotice{}
		if wire.Receive(p.agent, notice, forever) != nil {
			return
		}
		signals <- notice.Signal
	}
}

func (p *process) timeToWarning() time.Duration {
	limit := time.Duration(p.script.TimeLimit)
	if limit == 0 || p.script.Warning == nil {
		return forever
	}
	due := limit - time.Duration(p.script.Lead)
	if due <= 0 {
		due = min(earliestWarning, limit/2)
	}
	return time.Until(p.began.Add(due))
}

// send counts on each srun to pass a signal on to its ranks.
func (p *process) send(signal *pb.ScriptSignal, script int) {
	number := syscall.Signal(signal.GetNumber())
	switch signal.GetReceivers() {
	case pb.Receivers_RECEIVERS_SCRIPT:
		_ = syscall.Kill(script, number)
		return
	case pb.Receivers_RECEIVERS_ALL:
		_ = syscall.Kill(-script, number)
	}
	for _, srun := range p.folder.runningSteps() {
		group, _ := syscall.Getpgid(srun)
		hasHadIt := group == script && signal.GetReceivers() == pb.Receivers_RECEIVERS_ALL
		if !hasHadIt {
			_ = syscall.Kill(srun, number)
		}
	}
}

// noteEnd writes the line by which people, and their scripts, tell that a job was stopped.
func (p *process) noteEnd(to io.Writer) {
	_ = os.WriteFile(p.folder.File(endingFile), nil, 0o600)
	cause := ""
	// The agent's clock has started a moment before this process's.
	const slack = 250 * time.Millisecond
	if limit := time.Duration(p.script.TimeLimit); limit > 0 && time.Since(p.began) > limit-slack {
		cause = " DUE TO TIME LIMIT"
	}
	_, _ = fmt.Fprintf(to, "muster: error: *** JOB %d ON %s CANCELLED AT %s%s ***\n",
		p.job.ID, p.job.Nodes[0].Name, time.Now().Format(TimeLayout), cause)
}

// TimeLayout is how Slurm writes an instant.
const TimeLayout = "2006-01-02T15:04:05"

func (f Folder) isEnding() bool {
	_, err := os.Stat(f.File(endingFile))
	return err == nil
}
