package main

import (
	"bytes"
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

// A commandResult is what a command has printed and cost.
type commandResult struct {
	out  string
	took time.Duration
	// cpuSeconds leaves out the command's children.
	cpuSeconds float64
}

// timeCommand runs a command that must succeed.
func timeCommand(command *exec.Cmd) (commandResult, error) {
	var stdout, stderr bytes.Buffer
	command.Stdout = &stdout
	command.Stderr = &stderr
	began := time.Now()
	if err := command.Start(); err != nil {
		return commandResult{}, err
	}
	// WNOWAIT leaves the process a zombie, whose CPU time can still be read.
	_ = unix.Waitid(unix.P_PID, command.Process.Pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
	result := commandResult{took: time.Since(began), cpuSeconds: cpuSeconds(command.Process.Pid)}
	if err := command.Wait(); err != nil {
		return result, fmt.Errorf("%s: %w: %s", command.Args[0], err, &stderr)
	}
	result.out = strings.TrimSpace(stdout.String())
	return result, nil
}

func runCommand(name string, arguments ...string) error {
	_, err := timeCommand(exec.Command(name, arguments...))
	return err
}

// cpuSeconds reads the process's own clock, which is finer than /proc's ticks.
func cpuSeconds(pid int) float64 {
	// This is the id that clock_getcpuclockid(3) would return.
	clock := int32(^pid<<3 | 2)
	var used unix.Timespec
	if err := unix.ClockGettime(clock, &used); err == nil {
		return time.Duration(used.Nano()).Seconds()
	}
	times, _ := (&process.Process{Pid: int32(pid)}).Times()
	return times.User + times.System
}

// peakMB is the most memory that a process has held.
func peakMB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, err
	}
	return kib * 1024 / 1e6, nil
}

//go:embed c/*.c
var sources embed.FS

// compile builds a program of bench/c, and returns its path.
func (b *bench) compile(name string, flags ...string) (string, error) {
	source, err := sources.ReadFile("c/" + name + ".c")
	if err != nil {
		return "", err
	}
	path := filepath.Join(b.scratch, name)
	compiler := exec.Command("cc", append(flags, "-O2", "-x", "c", "-o", path, "-")...)
	compiler.Stdin = bytes.NewReader(source)
	_, err = timeCommand(compiler)
	return path, err
}

// runForPeak runs a command, and returns its peakMB as last seen. The kernel's figure for a child that has ended would
// start from this process's own peak.
func runForPeak(command *exec.Cmd) (peak float64, _ error) {
	if err := command.Start(); err != nil {
		return 0, err
	}
	for {
		latest, err := peakMB(command.Process.Pid)
		// A zombie has no memory.
		if err != nil {
			return peak, command.Wait()
		}
		peak = latest
		time.Sleep(2 * time.Millisecond)
	}
}
