package batchscript

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/node/proc"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

const (
	chunkBytes = 32 << 10
	// drainTime is how long a pipe may stay open and silent after its rank's end, as one that a daemon holds does.
	drainTime = time.Second
)

// A launch is the ranks of a step on one node.
type launch struct {
	Node      int
	Command   []string
	Dir       string
	Variables taskenv.Variables
	Ranks     []rank
}

type rank struct {
	Number    int
	Variables taskenv.Variables
	// GetsInput is set if it reads what srun passes on.
	GetsInput bool
	// files are its three streams, where it has them to itself. They do not travel.
	files [3]*os.File
}

// An order is for all ranks on a node.
type order struct {
	Signal    syscall.Signal
	Input     []byte
	InputEnds bool
}

// An event is a rank's output or its end, or says that a node's ranks have all taken the last input.
type event struct {
	Rank int
	// Stream is 1 or 2.
	Stream int
	Data   []byte

	HasEnded bool
	Code     int
	Problem  string

	HasTaken bool
}

// localRanks are those of one launch.
type localRanks struct {
	emit   func(event)
	inputs []*os.File
	// running has the process groups of those that have not exited.
	running sync.Map
	ended   sync.WaitGroup
}

// startRanks does not call emit itself. That is called from other goroutines, and may block.
func startRanks(l *launch, emit func(event)) *localRanks {
	ranks := &localRanks{emit: emit}
	for _, r := range l.Ranks {
		started := make(chan struct{})
		ranks.ended.Go(func() { ranks.run(l, r, started) })
		<-started
	}
	return ranks
}

func (l *localRanks) run(all *launch, r rank, started chan<- struct{}) {
	// The rank is to die with this process, and Linux ties that to the thread.
	runtime.LockOSThread()
	command, outputs, err := l.start(all, r)
	if err == nil {
		l.running.Store(command.Process.Pid, true)
	}
	close(started)
	if err != nil {
		code := 126
		if errors.Is(err, fs.ErrNotExist) {
			code = 127
		}
		l.emit(event{Rank: r.Number, HasEnded: true, Code: code, Problem: err.Error()})
		return
	}
	var passing sync.WaitGroup
	var hasExited atomic.Bool
	for stream, pipe := range outputs {
		passing.Go(func() { l.passOutput(pipe, event{Rank: r.Number, Stream: stream}, &hasExited) })
	}
	_ = command.Wait()
	l.running.Delete(command.Process.Pid)
	hasExited.Store(true)
	for _, pipe := range outputs {
		_ = pipe.SetReadDeadline(time.Now().Add(drainTime))
	}
	passing.Wait()
	l.emit(endOf(r.Number, command.ProcessState))
}

func endOf(rank int, state *os.ProcessState) event {
	end := event{Rank: rank, HasEnded: true, Code: proc.ExitCode(state)}
	end.Problem = fmt.Sprint("Exited with exit code ", end.Code)
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		end.Problem = status.Signal().String()
	}
	return end
}

// start returns the pipes of the streams that the rank has no file for.
func (l *localRanks) start(all *launch, r rank) (_ *exec.Cmd, outputs map[int]*os.File, err error) {
	variables := maps.Clone(all.Variables)
	maps.Copy(variables, r.Variables)
	variables["PWD"] = all.Dir
	command := &exec.Cmd{
		Path: findProgram(all.Command[0], variables["PATH"], all.Dir), Args: all.Command, Dir: all.Dir,
		Env: variables.List(), SysProcAttr: rankAttributes(),
	}
	outputs = map[int]*os.File{}
	for stream, file := range r.files {
		if file != nil || stream == 0 && !r.GetsInput {
			continue
		}
		reader, writer, err := os.Pipe()
		if err != nil {
			return nil, nil, err
		}
		if stream == 0 {
			r.files[stream], l.inputs = reader, append(l.inputs, writer)
		} else {
			r.files[stream], outputs[stream] = writer, reader
		}
		defer func() { _ = r.files[stream].Close() }()
	}
	if r.files[0] != nil {
		command.Stdin = r.files[0]
	}
	command.Stdout, command.Stderr = r.files[1], r.files[2]
	return command, outputs, command.Start()
}

// findProgram looks in the step's folder last, as Slurm does.
func findProgram(name, path, dir string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, folder := range filepath.SplitList(path) {
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		if found, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return found
		}
	}
	return name
}

func (l *localRanks) passOutput(pipe *os.File, e event, hasExited *atomic.Bool) {
	defer func() { _ = pipe.Close() }()
	buffer := make([]byte, chunkBytes)
	for {
		n, err := pipe.Read(buffer)
		if err != nil {
			return
		}
		e.Data = bytes.Clone(buffer[:n])
		l.emit(e)
		// The time that the step has taken to write does not count.
		if hasExited.Load() {
			_ = pipe.SetReadDeadline(time.Now().Add(drainTime))
		}
	}
}

// obey does not block. No more input comes until the last has been taken.
func (l *localRanks) obey(o order) {
	if o.Signal != 0 {
		for group := range l.running.Range {
			_ = syscall.Kill(-group.(int), o.Signal)
		}
		return
	}
	go func() {
		for _, pipe := range l.inputs {
			// A rank may have closed its end.
			_, _ = pipe.Write(o.Input)
			if o.InputEnds {
				_ = pipe.Close()
			}
		}
		l.emit(event{HasTaken: true})
	}()
}
