package main

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// A finish is what a command has printed and cost. Its CPU time leaves out its children's.
type finish struct {
	out        string
	took       time.Duration
	cpuSeconds float64
}

func timed(command *exec.Cmd) (finish, error) {
	var out, messages bytes.Buffer
	command.Stdout, command.Stderr = &out, &messages
	began := time.Now()
	if err := command.Start(); err != nil {
		return finish{}, err
	}
	_ = unix.Waitid(unix.P_PID, command.Process.Pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
	f := finish{took: time.Since(began), cpuSeconds: cpuSeconds(command.Process.Pid)}
	if err := command.Wait(); err != nil {
		return f, fmt.Errorf("%s: %w: %s", command.Args[0], err, &messages)
	}
	f.out = strings.TrimSpace(out.String())
	return f, nil
}

func runAll(commands ...[]string) error {
	for _, words := range commands {
		if _, err := timed(exec.Command(words[0], words[1:]...)); err != nil {
			return err
		}
	}
	return nil
}

// cpuSeconds reads the process's own clock, which is finer than /proc's ticks.
func cpuSeconds(pid int) float64 {
	var used unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|2), &used) == nil {
		return time.Duration(used.Nano()).Seconds()
	}
	times, _ := (&process.Process{Pid: int32(pid)}).Times()
	return times.User + times.System
}

// peakMB is the most memory that a process has held.
func peakMB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, errScan := fmt.Sscan(rest, &kib)
	return kib * 1024 / 1e6, cmp.Or(err, errScan)
}

//go:embed c/*.c
var sources embed.FS

// compile returns the path of the program.
func (b *bench) compile(name string, flags ...string) (string, error) {
	source, err := sources.ReadFile("c/" + name + ".c")
	path := filepath.Join(b.scratch, name)
	compiler := exec.Command("cc", append(flags, "-O2", "-x", "c", "-o", path, "-")...)
	compiler.Stdin = bytes.NewReader(source)
	_, errRun := timed(compiler)
	return path, cmp.Or(err, errRun)
}
